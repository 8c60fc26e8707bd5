"""Two actor-critics that learn from replay.

The replay keeps ln b(a|s) of the policy that acted. The actor ascends mean(ρ A ∇ ln π) with an
entropy bonus, where A is standardised and ρ = min(π/b, `max_ratio`).

    OffPolicyAC   Q(s, a) is fitted to r + γ Q̄(s′, mode of π), and A = Q(s, a) − Q(s, mode of π)
    ReplayA2C     V(s) is fitted to y = r + γ V̄(s′) with the weights ρ, and A = y − V(s)
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...demos.spaces import action_shape, clip_actions, flatten, width
from ..accel.ppo_fused import Samples, StepSettings, actor_gradient
from ..envs.task import Task
from ..models.policy import HeadedPolicy, Policy, cannot_train
from ..runtime import Runtime
from ..settings import check_range
from .base import check_on_cpu
from .off_policy import CriticSettings, OffPolicyAgent
from .replay_buffer import Batch


@dataclass(frozen=True, kw_only=True)
class _ActorCriticSettings(CriticSettings):
    starts_from_clone: ClassVar[bool] = True

    activation: str = "tanh"
    gradient_steps: int = 8
    buffer_size: int = 20_000
    tau: float = 0.05
    actor_rate: float = 0.3  # as a share of learning_rate
    max_ratio: float = 2.0
    ent_coef: float = 0.02
    log_std_init: float = -0.5

    def __post_init__(self) -> None:
        check_range(self, ["max_ratio"], 1)
        check_range(self, ["ent_coef", "actor_rate"], 0)
        check_range(self, ["log_std_init"], -20, 20)
        super().__post_init__()


@dataclass(frozen=True, kw_only=True)
class OffPolicyAC(_ActorCriticSettings):
    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "OffPolicyACAgent":
        return OffPolicyACAgent(self, task, runtime, init, width(task.action_space))


@dataclass(frozen=True, kw_only=True)
class ReplayA2C(_ActorCriticSettings):
    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "ReplayA2CAgent":
        return ReplayA2CAgent(self, task, runtime, init, 0)


class _ActorCriticAgent(OffPolicyAgent):
    settings: _ActorCriticSettings

    def __init__(
        self,
        settings: _ActorCriticSettings,
        task: Task,
        runtime: Runtime,
        init: Policy | None,
        critic_action_width: int,
    ) -> None:
        check_on_cpu(settings, runtime)
        if isinstance(init, HeadedPolicy):
            raise cannot_train()
        policy = init or Policy.create(
            task.observation_space,
            task.action_space,
            np.random.default_rng(runtime.seed),
            settings.net_arch,
            settings.activation,
            settings.log_std_init,
        )
        super().__init__(settings, policy, runtime, init)
        self.actor = self._add("actor", self.policy.network, with_target=False)
        self.critic = self._add("critic", self._new_critic(critic_action_width), with_target=True)

    def _act(
        self, seen: np.ndarray, starts: np.ndarray, rng: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The policy plays from the first step, so every stored probability is the true one."""
        actions = self.policy.act(seen, self.policy.noise(rng, len(seen)))
        behaviour = self.policy.log_probability(seen, actions)
        return actions, np.column_stack([actions, behaviour]).astype(np.float32)

    def _gradient_step(self, rng: np.random.Generator, rate: float) -> None:
        settings, policy = self.settings, self.policy
        raw = self.replay.sample(rng, settings.batch_size)
        actions = raw.actions[:, :-1].reshape(-1, *action_shape(policy.action_space))
        now = policy.log_probability(raw.observations, actions)
        behaviour = np.maximum(raw.actions[:, -1], now - math.log(settings.max_ratio))
        batch = self._scaled(raw)._replace(actions=actions)
        advantages = self._critic_gradient(batch, np.exp(now - behaviour)[:, None])[:, 0]
        self.critic.step(rate, settings.max_grad_norm)

        unclipped, rows = np.tile([0.0, np.inf], (len(now), 1)), np.arange(len(now))
        targets = np.ascontiguousarray(policy.targets(actions))
        samples = Samples(batch.observations, targets, behaviour, advantages, now, unclipped)
        step = StepSettings(rate, settings.ent_coef, settings.max_grad_norm, policy.edges)
        actor_gradient(self.actor, samples, rows, step)
        self.actor.step(rate * settings.actor_rate, settings.max_grad_norm)

    def _critic_gradient(self, batch: Batch, ratios: np.ndarray) -> np.ndarray:
        """Returns the advantages."""
        raise NotImplementedError


class OffPolicyACAgent(_ActorCriticAgent):
    def _critic_gradient(self, batch: Batch, ratios: np.ndarray) -> np.ndarray:
        next_values = self.targets["critic"](self._pairs(batch.next_observations))
        baseline = self.critic.network(self._pairs(batch.observations))
        values = self.critic.forward(self._pairs(batch.observations, batch.actions))
        advantages = values - baseline
        values[:] = self.settings.critic_slopes(values, self._backed_up(batch, next_values))
        self.critic.backward()
        return advantages

    def _pairs(self, inputs: np.ndarray, actions: np.ndarray | None = None) -> np.ndarray:
        """The critic's inputs, by default for the policy's likeliest actions."""
        space, choices = self.policy.action_space, self.policy.choices
        if actions is None:
            outputs = self.policy.network(inputs)
            actions = choices.best(outputs) if choices else outputs
        taken = flatten(space, actions) if choices else clip_actions(space, actions)
        return np.hstack([inputs, taken], dtype=np.float32)


class ReplayA2CAgent(_ActorCriticAgent):
    def _critic_gradient(self, batch: Batch, ratios: np.ndarray) -> np.ndarray:
        targets = self._backed_up(batch, self.targets["critic"](batch.next_observations))
        values = self.critic.forward(batch.observations)
        advantages = targets - values
        values[:] = ratios * self.settings.critic_slopes(values, targets)
        self.critic.backward()
        return advantages
