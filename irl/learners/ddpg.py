"""Deep deterministic policy gradient (Lillicrap et al., 2016), for Box and discrete actions.

The critic is fitted to y = r + γ Q̄(s′, π̄(s′)). Then the actor ascends mean Q(s, π(s)).
"""

from dataclasses import dataclass

import numpy as np

from ...demos.spaces import width
from ..envs.task import Task
from ..models.policy import HeadedPolicy, Policy
from ..runtime import Runtime
from ..settings import check_positive, check_range
from .base import check_on_cpu
from .off_policy import CriticSettings, OffPolicyAgent, check_bounded, headed_policy
from .smooth_actions import Relaxed, Squashed


@dataclass(frozen=True, kw_only=True)
class DDPG(CriticSettings):
    action_noise: float = 0.2  # Box: of exploration, as a share of half the range
    ent_coef: float = 0.003  # discrete
    exploration_fraction: float = 0.2  # discrete: of the budget, until the logits count fully

    def __post_init__(self) -> None:
        check_positive(self, ["exploration_fraction"])
        check_range(self, ["action_noise", "ent_coef"], 0)
        super().__post_init__()

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "DeterministicAgent":
        return DDPGAgent(self, task, runtime, init)


class DeterministicAgent(OffPolicyAgent):
    """How all the DDPG learners act."""

    settings: DDPG

    def __init__(self, settings: DDPG, task: Task, runtime: Runtime, init: Policy | None) -> None:
        check_on_cpu(settings, runtime)
        check_bounded(settings, task, allow_discrete=True)
        super().__init__(settings, self._new_policy(settings, task, runtime), runtime, init)
        self.actions: Relaxed | Squashed
        if choices := self.policy.choices:
            self.actions = Relaxed(choices, settings.ent_coef, settings.exploration_fraction)
        else:
            assert isinstance(self.policy, HeadedPolicy)
            self.actions = Squashed(self.policy.head, settings.action_noise)

    def _new_policy(self, settings: DDPG, task: Task, runtime: Runtime) -> Policy:
        new = headed_policy(settings, task, runtime, width(task.action_space))
        if new.choices:  # the largest of logits + Gumbel noise is a categorical sample
            return Policy(new.observation_space, new.action_space, new.network, new.normalizer)
        return new

    def _explore(
        self, seen: np.ndarray, starts: np.ndarray, rng: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.actions.explore(self.policy.outputs(seen), rng, progress)

    def _code(self, actions: np.ndarray) -> np.ndarray:
        return self.actions.of_actions(actions)

    def _actor_slopes(
        self, states: np.ndarray, outputs: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Per row, of the actor's loss. It comes through the critic's action input alone."""
        critic, code = self.trainers["critic"], self.actions.of_outputs(outputs, rng)
        critic.forward(np.hstack([states, code]))[:] = 1
        critic.backward(weights=False)
        return self.actions.slopes(outputs, code, critic.input_slope()[:, -code.shape[1] :])


class DDPGAgent(DeterministicAgent):
    def __init__(self, settings: DDPG, task: Task, runtime: Runtime, init: Policy | None) -> None:
        super().__init__(settings, task, runtime, init)
        self.actor = self._add("actor", self.policy.network, with_target=True)
        critic = self._new_critic(width(task.action_space))
        self.critic = self._add("critic", critic, with_target=True)

    def _gradient_step(self, rng: np.random.Generator, rate: float) -> None:
        batch, limit = self._batch(rng), self.settings.max_grad_norm
        next_code = self.actions.of_outputs(self.targets["actor"](batch.next_observations), rng)
        next_values = self.targets["critic"](np.hstack([batch.next_observations, next_code]))
        values = self.critic.forward(np.hstack([batch.observations, batch.actions]))
        values[:] = self.settings.critic_slopes(values, self._backed_up(batch, next_values))
        self.critic.backward()
        self.critic.step(rate, limit)

        outputs = self.actor.forward(batch.observations)
        outputs[:] = self._actor_slopes(batch.observations, outputs, rng) / len(outputs)
        self.actor.backward()
        self.actor.step(rate, limit)
