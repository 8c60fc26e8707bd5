"""Proximal policy optimisation (Schulman et al., 2017).

Maximises mean min(rA, clip(r, 1 ± ε) A), where r = π(a|s) / π_old(a|s) and A is the GAE advantage.

Departures from Stable-Baselines3: actor and critic have an optimiser and a gradient clip each, so
they can train in parallel and there is no `vf_coef`; the critic starts near zero; observation
statistics change between rollouts and not within one, so each rollout has one policy that acted.
"""

from dataclasses import dataclass

import numpy as np

from ..accel import ppo_fused
from ..accel.ppo_fused import Samples, StepSettings
from ..envs.rollout import Rollout
from ..envs.task import Task
from ..models.policy import Policy
from ..runtime import Runtime, limit_threads
from ..settings import check_positive, check_range
from .on_policy import OnPolicyAgent, OnPolicySettings, minibatches


@dataclass(frozen=True, kw_only=True)
class PPO(OnPolicySettings):
    batch_size: int = 256
    n_epochs: int = 10
    clip_range: float = 0.2
    decay_clip_range: bool = False
    gae_lambda: float = 0.95
    ent_coef: float = 0.0
    max_grad_norm: float = 0.5
    critic_warmup: int = 1  # updates that train only the critic, after a start from a policy
    fused: bool = True  # false computes the gradients with torch's autograd

    def __post_init__(self) -> None:
        check_positive(self, ["batch_size", "n_epochs", "clip_range", "max_grad_norm"])
        check_range(self, ["ent_coef", "critic_warmup"], 0)
        check_range(self, ["gae_lambda"], 0, 1)
        super().__post_init__()

    @property
    def steps_per_stage(self) -> int:
        return self.stage_steps or self.update_steps

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "PPOAgent":
        return PPOAgent(self, task, runtime, init)


class PPOAgent(OnPolicyAgent):
    settings: PPO

    def __init__(self, settings: PPO, task: Task, runtime: Runtime, init: Policy | None) -> None:
        super().__init__(settings, task, runtime, init)
        self._warmup = 0 if init is None else settings.critic_warmup
        batch_size = min(settings.batch_size, settings.update_steps)
        self.actor = self.policy.network.trainer(batch_size)
        self.critic = self._new_critic().trainer(batch_size)

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | self.actor.state("actor") | self.critic.state("critic")

    def restore(self, state: dict[str, np.ndarray]) -> None:
        super().restore(state)
        self.actor.restore(state, "actor")
        self.critic.restore(state, "critic")

    def _values(self, inputs: np.ndarray) -> np.ndarray:
        return self.critic.network(inputs)

    def _clip_ranges(self, rollout: Rollout, old: np.ndarray, remaining: float) -> np.ndarray:
        reach = self.settings.clip_range * (remaining if self.settings.decay_clip_range else 1.0)
        return np.tile([1 - reach, 1 + reach], (len(rollout), 1))

    def _figures(self, samples: Samples, log_ratio: np.ndarray) -> dict[str, float]:
        ratio, (low, high) = np.exp(log_ratio), samples.clip_ranges.T
        clipped = float(np.mean((ratio < low) | (ratio > high)))
        return {**super()._figures(samples, log_ratio), "clip_fraction": clipped}

    def _learn(self, samples: Samples, rng: np.random.Generator, rate: float) -> None:
        settings, threads, device = self.settings, self.runtime.threads, self.runtime.device
        step = StepSettings(rate, settings.ent_coef, settings.max_grad_norm, self.policy.edges)
        batches = minibatches(len(samples.inputs), settings.batch_size, settings.n_epochs, rng)
        actor = None if self._updates < self._warmup else self.actor
        if settings.fused and device == "cpu":
            ppo_fused.update(actor, self.critic, samples, batches, step, threads)
        else:
            from . import ppo_autograd

            with limit_threads(threads):
                ppo_autograd.update(actor, self.critic, samples, batches, step, device)
