"""DDPG with one trunk: the actor's hidden layers, whose last the critic's head reads too.

The actor's loss never reaches the trunk through the critic's state input, where features could
inflate Q, and never moves the critic's head.
"""

from dataclasses import dataclass

import numpy as np

from ...demos.spaces import width
from ...errors import OnlookerError
from ..accel.network import Network
from ..envs.task import Task
from ..models.policy import Policy
from ..runtime import Runtime
from ..settings import check_positive
from .ddpg import DDPG, DeterministicAgent
from .replay_buffer import Batch


@dataclass(frozen=True, kw_only=True)
class JointDDPG(DDPG):
    alternate: bool = False  # an actor's step and then a critic's, in place of one on their sum
    critic_weight: float = 10.0  # of the critic's loss in that sum

    def __post_init__(self) -> None:
        check_positive(self, ["critic_weight"])
        if not self.net_arch:
            raise OnlookerError("A shared trunk needs a hidden layer. Give net_arch one.")
        super().__post_init__()

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "JointDDPGAgent":
        return JointDDPGAgent(self, task, runtime, init, self.batch_size)


class JointDDPGAgent(DeterministicAgent):
    settings: JointDDPG

    def __init__(
        self, settings: JointDDPG, task: Task, runtime: Runtime, init: Policy | None, rows: int
    ) -> None:
        super().__init__(settings, task, runtime, init)
        network, units = self.policy.network, settings.net_arch[-1]
        head = Network((units + width(task.action_space), units, 1), settings.activation)
        head.initialize(np.random.default_rng([runtime.seed, 0, 1]), output_gain=0.01)
        self.actor = self._add("actor", network, with_target=True, rows=rows)
        self.critic = self._add("critic", head, with_target=True, rows=rows)
        # With an optimiser of its own, the critic's step cannot move the actor's head by momentum.
        self.trunk = self._add("trunk", network, False, rows) if settings.alternate else self.actor

    def _gradient_step(self, rng: np.random.Generator, rate: float) -> None:
        settings = self.settings
        batch, next_features, weights = self._examples(rng)
        weight, bias = self.targets["actor"].layers[-1]
        next_code = self.actions.of_outputs(next_features @ weight + bias, rng)
        next_values = self.targets["critic"](np.hstack([next_features, next_code]))

        outputs = self.actor.forward(batch.observations)
        slopes = self._actor_slopes(self.actor.last_hidden, outputs, rng)
        outputs[:] = weights * slopes / len(outputs)
        if settings.alternate:
            self.actor.backward()
            self.actor.step(rate, settings.max_grad_norm)
            self.trunk.forward(batch.observations)[:] = 0

        features = self.trunk.last_hidden
        values = self.critic.forward(np.hstack([features, batch.actions]))
        values[:] = weights * settings.critic_slopes(values, self._backed_up(batch, next_values))
        self.critic.backward()
        self.trunk.backward(
            settings.critic_weight * self.critic.input_slope()[:, : features.shape[1]]
        )
        self.critic.step(rate, settings.max_grad_norm)
        self.trunk.step(rate, settings.max_grad_norm)

    def _examples(self, rng: np.random.Generator) -> tuple[Batch, np.ndarray, np.ndarray | float]:
        """A batch, the target trunk's features of its next states, and each row's weight."""
        batch = self._batch(rng)
        return batch, self.targets["actor"].last_hidden(batch.next_observations), 1.0
