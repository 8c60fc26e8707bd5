"""Stable-Baselines3's A2C (Mnih et al., 2016) and sb3-contrib's TRPO (Schulman et al., 2015)."""

from typing import Any

import numpy as np
import sb3_contrib
import stable_baselines3
import torch
from gymnasium import spaces

from ...errors import OnlookerError
from ..accel.ppo_fused import Samples
from ..envs.task import Task
from ..models.policy import Policy
from ..runtime import Runtime
from ..settings import Count, NonNegative, Positive, Share, settings_class
from .base import LogStd, SharedSettings
from .on_policy import OnPolicyAgent
from .sb3_bridge import Mirror, build_model, grad_norms, model_state, restore_model, train


@settings_class
class A2C(SharedSettings):
    n_steps: Count | None = 16  # per environment and update; with None one update fills a stage
    log_std_init: LogStd = -0.5
    gae_lambda: Share = 0.95
    ent_coef: NonNegative = 0.0
    vf_coef: NonNegative = 0.5
    max_grad_norm: Positive = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_update(self)

    @property
    def steps_per_env(self) -> int | None:
        return self.n_steps

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "SB3OnPolicyAgent":
        own = {name: getattr(self, name) for name in ("ent_coef", "vf_coef", "max_grad_norm")}
        return SB3OnPolicyAgent(self, task, runtime, init, stable_baselines3.A2C, own)


@settings_class
class TRPO(SharedSettings):
    n_steps: Count | None = 256
    log_std_init: LogStd = -0.5
    gae_lambda: Share = 0.95
    target_kl: Positive = 0.01
    cg_max_steps: Count = 10
    cg_damping: NonNegative = 0.1
    batch_size: Count = 256  # this, the learning rate and n_critic_updates are the critic's
    n_critic_updates: Count = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_update(self)

    @property
    def steps_per_env(self) -> int | None:
        return self.n_steps

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "SB3OnPolicyAgent":
        names = "target_kl", "cg_max_steps", "cg_damping", "batch_size", "n_critic_updates"
        own = {name: getattr(self, name) for name in names}
        return SB3OnPolicyAgent(self, task, runtime, init, sb3_contrib.TRPO, own)


def _check_update(settings: SharedSettings) -> None:
    if settings.update_steps < 2:
        raise OnlookerError("An update needs at least two steps. Raise n_steps.")


class SB3OnPolicyAgent(OnPolicyAgent):
    def __init__(
        self,
        settings: A2C | TRPO,
        task: Task,
        runtime: Runtime,
        init: Policy | None,
        algorithm: Any,
        arguments: dict[str, Any],
    ) -> None:
        super().__init__(settings, task, runtime, init)
        if not self.built_in:
            raise OnlookerError(
                f"{type(settings).__name__} cannot train a network of your own. "
                "Use --learner ppo, trgppo or pg."
            )
        network, choices = self._policy.network, self._policy.choices
        flat_actions: spaces.Space = (
            spaces.MultiDiscrete(choices.counts)
            if choices
            else spaces.Box(-1, 1, (network.sizes[-1],))
        )
        options = {
            "net_arch": {"pi": list(network.sizes[1:-1]), "vf": list(settings.net_arch)},
            "share_features_extractor": False,
        }
        self.model = build_model(
            algorithm,
            self._policy,
            flat_actions,
            runtime,
            options,
            n_steps=settings.update_steps,
            normalize_advantage=True,
            **arguments,
        )
        twin = self.model.policy
        twin.value_net.weight.detach().mul_(0.01)  # as our own critics start
        self._mirror = Mirror(
            network,
            twin.pi_features_extractor,
            twin.mlp_extractor.policy_net,
            [twin.action_net],
            None if choices else twin.log_std,
        )
        self._mirror.to_model()

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | model_state(self.model)

    def restore(self, state: dict[str, np.ndarray]) -> None:
        super().restore(state)
        restore_model(self.model, state)
        self._mirror.from_model()

    def _values(self, inputs: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            rows = torch.as_tensor(inputs, device=self.model.device)
            return self.model.policy.predict_values(rows).cpu().numpy()

    def _learn(self, samples: Samples, rng: np.random.Generator, rate: float) -> None:
        buffer = self.model.rollout_buffer
        buffer.reset()
        for name, column in (
            ("observations", samples.inputs),
            ("actions", samples.actions),
            # The observation statistics have moved since these actions were taken.
            ("log_probs", self._log_probabilities(samples)),
            ("advantages", samples.advantages),
            ("returns", samples.returns),
            ("values", samples.returns - samples.advantages),
        ):
            getattr(buffer, name)[:, 0] = column
        buffer.full = True
        train(self.model, rate)
        self._mirror.from_model()

    def _grad_norms(self) -> dict[str, float]:
        return grad_norms(actor_critic=self.model.policy)

    def _log_probabilities(self, samples: Samples) -> np.ndarray:
        inputs, actions = (torch.as_tensor(c, device=self.model.device) for c in samples[:2])
        with torch.no_grad():
            return self.model.policy.get_distribution(inputs).log_prob(actions).cpu().numpy()
