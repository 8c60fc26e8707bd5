"""Stable-Baselines3's DQN (Mnih et al., 2015), SAC (Haarnoja et al., 2018) and TD3 (Fujimoto et
al., 2018)."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.utils import polyak_update

from ...demos.spaces import width
from ..envs.task import Task
from ..models.policy import HeadedPolicy, Policy
from ..runtime import Runtime
from ..settings import check_positive, check_range
from .off_policy import OffPolicyAgent, OffPolicySettings, check_bounded, headed_policy
from .q_learning import QAgent, QSettings
from .sb3_bridge import Mirror, build_model, model_state, restore_model, train
from .smooth_actions import Squashed


@dataclass(frozen=True, kw_only=True)
class DQN(QSettings):
    gradient_steps: int = 8
    tau: float = 1.0  # applied at each update of the target
    target_update_interval: int = 256  # steps
    max_grad_norm: float = 10.0

    def __post_init__(self) -> None:
        check_positive(self, ["target_update_interval", "max_grad_norm"])
        super().__post_init__()

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "DQNAgent":
        return DQNAgent(self, task, runtime, init)


@dataclass(frozen=True, kw_only=True)
class SAC(OffPolicySettings):
    gradient_steps: int = 8
    learning_rate: float = 3e-3
    tau: float = 0.02
    ent_coef: float | None = None  # by default it is learned

    def __post_init__(self) -> None:
        check_range(self, ["ent_coef"], 0)
        super().__post_init__()

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "SACAgent":
        return SACAgent(self, task, runtime, init)


@dataclass(frozen=True, kw_only=True)
class TD3(OffPolicySettings):
    gradient_steps: int = 12
    learning_rate: float = 2e-3
    tau: float = 0.04
    action_noise: float = 0.2  # of exploration, as a share of half the range
    policy_delay: int = 2
    target_policy_noise: float = 0.2

    def __post_init__(self) -> None:
        check_positive(self, ["policy_delay"])
        check_range(self, ["action_noise", "target_policy_noise"], 0)
        super().__post_init__()

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "TD3Agent":
        return TD3Agent(self, task, runtime, init)


class _SB3Agent(OffPolicyAgent):
    _mirror: Mirror

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | model_state(self.model)

    def restore(self, state: dict[str, np.ndarray]) -> None:
        super().restore(state)
        restore_model(self.model, state)
        self._mirror.from_model()

    def _build(self, algorithm: Any, action_space: spaces.Space, **arguments: Any) -> None:
        settings = self.settings
        self.model = build_model(
            algorithm,
            self.policy,
            action_space,
            self.runtime,
            {"net_arch": list(settings.net_arch)},
            buffer_size=1,
            gamma=settings.gamma,
            tau=settings.tau,
            **arguments,
        )

    def _learn(self, rng: np.random.Generator, rate: float) -> None:
        def sample(*_: Any, **__: Any) -> ReplayBufferSamples:
            seen, taken, rewards, reached, terminated = self._batch(rng)
            columns = seen, taken, reached, terminated.astype(np.float32), rewards
            return ReplayBufferSamples(*(torch.as_tensor(c).to(self.model.device) for c in columns))

        self.model.replay_buffer = SimpleNamespace(sample=sample)
        train(self.model, rate, self.settings.gradient_steps, self.settings.batch_size)
        self._mirror.from_model()


class DQNAgent(QAgent, _SB3Agent):
    settings: DQN

    def __init__(self, settings: DQN, task: Task, runtime: Runtime, init: Policy | None) -> None:
        super().__init__(settings, task, runtime, init)
        network = self.policy.network
        actions: spaces.Space = spaces.Discrete(network.sizes[-1])
        self._build(stable_baselines3.DQN, actions, max_grad_norm=settings.max_grad_norm)
        twin = self.model.q_net
        self._mirror = Mirror(network, twin.features_extractor, twin.q_net[:-1], [twin.q_net[-1]])
        self._mirror.to_model()
        self.model.q_net_target.load_state_dict(twin.state_dict())

    def _learn(self, rng: np.random.Generator, rate: float) -> None:
        super()._learn(rng, rate)
        model, stride = self.model, self.settings.update_steps
        if self._updates * stride % self.settings.target_update_interval < stride:
            polyak_update(model.q_net.parameters(), model.q_net_target.parameters(), model.tau)


class _SquashingAgent(_SB3Agent):
    policy: HeadedPolicy

    def __init__(
        self, settings: SAC | TD3, task: Task, runtime: Runtime, init: Policy | None, spread: bool
    ) -> None:
        check_bounded(settings, task, allow_discrete=False)
        count = width(task.action_space)
        self._unit_actions = spaces.Box(-1, 1, (count,))
        policy = headed_policy(settings, task, runtime, count * (1 + spread), spread)
        super().__init__(settings, policy, runtime, init)

    def _code(self, actions: np.ndarray) -> np.ndarray:
        return self.policy.head.unit(actions)


class SACAgent(_SquashingAgent):
    def __init__(self, settings: SAC, task: Task, runtime: Runtime, init: Policy | None) -> None:
        super().__init__(settings, task, runtime, init, spread=True)
        # Scaled rewards are small, so the learned weight starts small too.
        weight = "auto_0.01" if settings.ent_coef is None else settings.ent_coef
        entropy = -width(task.action_space)  # SB3's default, which it would ask an environment for
        self._build(
            stable_baselines3.SAC, self._unit_actions, ent_coef=weight, target_entropy=entropy
        )
        twin = self.model.actor
        heads = [twin.mu, twin.log_std]
        self._mirror = Mirror(self.policy.network, twin.features_extractor, twin.latent_pi, heads)
        self._mirror.to_model()

    def _explore(
        self, seen: np.ndarray, starts: np.ndarray, rng: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        actions = self.policy.act(seen, self.policy.noise(rng, len(seen)))
        return actions, self._code(actions)


class TD3Agent(_SquashingAgent):
    def __init__(self, settings: TD3, task: Task, runtime: Runtime, init: Policy | None) -> None:
        super().__init__(settings, task, runtime, init, spread=False)
        own = {name: getattr(settings, name) for name in ("policy_delay", "target_policy_noise")}
        self._build(stable_baselines3.TD3, self._unit_actions, **own)
        twin = self.model.actor
        *hidden, last, _ = twin.mu
        self._mirror = Mirror(self.policy.network, twin.features_extractor, hidden, [last])
        self._mirror.to_model()
        self.model.actor_target.load_state_dict(twin.state_dict())
        self._actions = Squashed(self.policy.head, settings.action_noise)

    def _explore(
        self, seen: np.ndarray, starts: np.ndarray, rng: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._actions.explore(self.policy.outputs(seen), rng, progress)
