"""DDPG with a GRU over observations and previous actions, trained on masked windows.

The GRU is part of a trunk that the critic shares. A critic of the bare observation could not tell
the actor which action its memory calls for.
"""

from dataclasses import dataclass

import numpy as np

from ...demos.spaces import width
from ..accel.network import network_for
from ..envs.task import Task
from ..models.normalizer import Normalizer
from ..models.policy import Head, Policy
from ..models.recurrent import RecurrentPolicy
from ..runtime import Runtime
from ..settings import check_positive
from .ddpg import DDPG
from .joint_ddpg import JointDDPG, JointDDPGAgent
from .replay_buffer import Batch


@dataclass(frozen=True, kw_only=True)
class RecurrentDDPG(JointDDPG):
    batch_size: int = 32  # windows
    gradient_steps: int = 8
    tau: float = 0.02
    window: int = 8  # steps; the memory learns to reach back this far
    memory_units: int = 32

    def __post_init__(self) -> None:
        check_positive(self, ["window", "memory_units"])
        super().__post_init__()

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "RecurrentDDPGAgent":
        return RecurrentDDPGAgent(self, task, runtime, init, self.batch_size * self.window)


class RecurrentDDPGAgent(JointDDPGAgent):
    settings: RecurrentDDPG
    policy: RecurrentPolicy
    _state: np.ndarray | None = None

    def _new_policy(self, settings: DDPG, task: Task, runtime: Runtime) -> Policy:
        assert isinstance(settings, RecurrentDDPG)
        seen, taken = task.observation_space, task.action_space
        sizes = (*settings.net_arch, width(taken))
        network = network_for(seen, sizes, settings.activation, 0, sizes[-1], settings.memory_units)
        network.initialize(np.random.default_rng(runtime.seed), output_gain=0.01)
        normalizer = Normalizer.for_space(seen)
        return RecurrentPolicy(seen, taken, network, normalizer, Head.squashing(taken))

    def _explore(
        self, seen: np.ndarray, starts: np.ndarray, rng: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        state = self.policy.blank_state(len(seen)) if self._state is None else self._state
        outputs, memory = self.policy.remember(seen, state, starts)
        actions, code = self.actions.explore(outputs, rng, progress)
        self._state = np.hstack([self.policy.encode(actions), memory])
        return actions, code

    def _examples(self, rng: np.random.Generator) -> tuple[Batch, np.ndarray, np.ndarray]:
        count, length = self.settings.batch_size, self.settings.window
        windows, counted = self.replay.windows(rng, count, length)
        batch, choices = self._scaled(windows), self.policy.choices
        codes = batch.actions.reshape(count * length, -1)
        taken = choices.one_hot(choices.best(codes)) if choices else codes
        previous = np.pad(taken.reshape(count, length, -1), [(0, 0), (1, 0), (0, 0)])
        seen = np.concatenate([batch.observations[:, :1], batch.next_observations], axis=1)
        inputs = np.concatenate([seen, previous], axis=2)
        features = self.targets["actor"].last_hidden(inputs).reshape(count, length + 1, -1)
        weights = (counted / counted.mean()).astype(np.float32).reshape(-1, 1)
        batch = batch._replace(observations=inputs[:, :-1], actions=codes)
        return batch, features[:, 1:].reshape(count * length, -1), weights
