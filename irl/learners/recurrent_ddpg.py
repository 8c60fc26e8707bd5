"""DDPG with a GRU over observations and previous actions, trained on masked windows.

The GRU is part of a trunk that the critic shares. A critic of the bare observation could not tell
the actor which action its memory calls for. The losses are those of `joint_ddpg`.
"""

import numpy as np
import torch

from ...demos.spaces import action_width
from ..envs.task import Task
from ..models.networks import network_for
from ..models.normalizer import Normalizer
from ..models.policy import Head, Policy
from ..models.recurrent import RecurrentPolicy
from ..runtime import Runtime
from ..settings import Count, Tau, settings_class
from .base import fields_from, part_of
from .joint_ddpg import Examples, JointDDPG, SharedTrunk
from .off_policy import OffPolicySettings, ReplayAgent, check_bounded
from .replay_buffer import Batch
from .smooth_actions import Relaxed, Squashed


@settings_class
@fields_from(JointDDPG)
class RecurrentDDPG(OffPolicySettings):
    batch_size: Count = 32  # windows
    gradient_steps: Count = 8
    tau: Tau = 0.02
    window: Count = 8  # steps; the memory learns to reach back this far
    memory_units: Count = 32

    def __post_init__(self) -> None:
        part_of(self, JointDDPG)  # which checks the settings that they share

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "RecurrentDDPGAgent":
        return RecurrentDDPGAgent(self, task, runtime, init)


class _WithMemory:
    """Explores as `actions` does, and carries the policy's state from step to step."""

    def __init__(self, policy: RecurrentPolicy, actions: Relaxed | Squashed, n_envs: int) -> None:
        self._policy, self._actions, self._state = policy, actions, policy.blank_state(n_envs)
        self.encode, self.decode = actions.encode, actions.decode

    def explore(
        self, obs: np.ndarray, starts: np.ndarray, rng: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        outputs, memory = self._policy.remember(obs, self._state, starts)
        codes = self._actions.noisy_codes(outputs, rng, progress)
        actions = self.decode(codes)
        self._state = np.hstack([self.encode(actions), memory])
        return actions, codes


class RecurrentDDPGAgent(ReplayAgent):
    settings: RecurrentDDPG

    def __init__(
        self, settings: RecurrentDDPG, task: Task, runtime: Runtime, init: Policy | None
    ) -> None:
        super().__init__(settings, _new_actor(settings, task, runtime.seed), runtime, init)
        assert isinstance(self.policy, RecurrentPolicy)
        self.trunk = SharedTrunk(part_of(settings, JointDDPG), self.policy, runtime, self._examples)
        self.exploration = _WithMemory(self.policy, self.trunk.actions, settings.n_envs)
        self.networks = self.trunk.networks

    def _examples(self, rng: np.random.Generator) -> Examples:
        count, length = self.settings.batch_size, self.settings.window
        windows, counted = self.replay.windows(rng, count, length)
        rows = self.scaled(Batch(*(c.reshape(count * length, *c.shape[2:]) for c in windows)))
        choices = self.policy.choices
        actions = choices.one_hot(choices.best(rows.actions)) if choices else rows.actions
        previous = np.pad(actions.reshape(count, length, -1), [(0, 0), (1, 0), (0, 0)])
        first, later = rows.observations[::length, None], rows.next_observations
        obs = np.concatenate([first, later.reshape(count, length, -1)], axis=1)
        # A window's inputs with one step more, whose features are those of the next states.
        batch = self.on_device(rows._replace(observations=np.concatenate([obs, previous], axis=2)))
        features = self.trunk.actor.target.hidden(batch.observations).view(count, length + 1, -1)
        weights = torch.from_numpy(counted / counted.mean()).float().reshape(-1, 1)
        return Examples(
            batch._replace(observations=batch.observations[:, :-1]),
            features[:, 1:].flatten(0, 1),
            weights.to(self.runtime.device),
        )


def _new_actor(settings: RecurrentDDPG, task: Task, seed: int) -> RecurrentPolicy:
    check_bounded(settings, task, allow_discrete=True)
    both = task.observation_space, task.action_space
    sizes = (*settings.net_arch, action_width(both[1]))
    network = network_for(both[0], sizes, settings.activation, 0, sizes[-1], settings.memory_units)
    network.initialize(np.random.default_rng(seed), output_gain=0.01)
    return RecurrentPolicy(*both, network, Normalizer.for_space(both[0]), Head.squashing(both[1]))
