"""Double Q-learning (van Hasselt, Guez and Silver, 2016): y = r + γ Q̄(s′, argmax Q(s′, ·))."""

from dataclasses import dataclass

import numpy as np

from ..envs.task import Task
from ..models.policy import Policy
from ..runtime import Runtime
from ..settings import check_positive
from .base import check_on_cpu
from .off_policy import CriticSettings
from .q_learning import QAgent, QSettings


@dataclass(frozen=True, kw_only=True)
class DoubleDQN(QSettings, CriticSettings):
    target_update_interval: int | None = None  # steps between whole copies, in place of tau

    def __post_init__(self) -> None:
        check_positive(self, ["target_update_interval"])
        super().__post_init__()

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "DoubleDQNAgent":
        check_on_cpu(self, runtime)
        return DoubleDQNAgent(self, task, runtime, init)


class DoubleDQNAgent(QAgent):
    settings: DoubleDQN

    def __init__(
        self, settings: DoubleDQN, task: Task, runtime: Runtime, init: Policy | None
    ) -> None:
        super().__init__(settings, task, runtime, init)
        self.critic = self._add("critic", self.policy.network, with_target=True)

    def _learn(self, rng: np.random.Generator, rate: float) -> None:
        super()._learn(rng, rate)
        interval, stride = self.settings.target_update_interval, self.settings.update_steps
        if interval and self._updates * stride % interval < stride:
            self.targets["critic"].parameters[:] = self.critic.network.parameters

    def _move_targets(self) -> None:
        if not self.settings.target_update_interval:
            super()._move_targets()

    def _gradient_step(self, rng: np.random.Generator, rate: float) -> None:
        batch = self._batch(rng)
        best = self.critic.network(batch.next_observations).argmax(axis=1, keepdims=True)
        next_values = np.take_along_axis(self.targets["critic"](batch.next_observations), best, 1)
        values = self.critic.forward(batch.observations)
        taken = np.take_along_axis(values, batch.actions, 1)
        slopes = self.settings.critic_slopes(taken, self._backed_up(batch, next_values))
        values[:] = 0
        np.put_along_axis(values, batch.actions, slopes, 1)
        self.critic.backward()
        self.critic.step(rate, self.settings.max_grad_norm)
