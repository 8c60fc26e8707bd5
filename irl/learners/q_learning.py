"""How the two Q-learners act: ε-greedily, over every combination of discrete choices."""

import numpy as np

from ...demos.spaces import Choices, describe
from ...errors import OnlookerError
from ..envs.actors import random_actor
from ..envs.task import Task
from ..models.policy import Policy
from ..settings import Positive, Share, settings_class, warn_unused
from .base import part_of
from .off_policy import OffPolicySettings, headed_policy

MOST_ACTIONS = 4096


@settings_class
class EpsilonSchedule:
    exploration_fraction: Positive = 0.2  # of the budget, over which ε falls
    exploration_initial_eps: Share = 1.0
    exploration_final_eps: Share = 0.05

    def epsilon(self, progress: float) -> float:
        ends = self.exploration_initial_eps, self.exploration_final_eps
        return float(np.interp(progress, (0, self.exploration_fraction), ends))


class EpsilonGreedy:
    """An action's code is the number of its combination, shape (N, 1)."""

    def __init__(self, settings: OffPolicySettings, policy: Policy) -> None:
        assert policy.choices is not None
        self._policy, self._choices = policy, policy.choices
        self._schedule = schedule = part_of(settings, EpsilonSchedule)
        if schedule.exploration_initial_eps == schedule.exploration_final_eps:
            warn_unused(schedule, ["exploration_fraction"], "while ε is constant")

    def explore(
        self, obs: np.ndarray, starts: np.ndarray, rng: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        actions = self._policy.act(obs)
        random = rng.random(len(obs)) < self._schedule.epsilon(progress)
        if random.any():
            actions[random] = random_actor(self._policy.action_space, rng)(obs, starts)[random]
        return actions, self.encode(actions)

    def encode(self, actions: np.ndarray) -> np.ndarray:
        indices = tuple(self._choices.indices(actions).T)
        return np.ravel_multi_index(indices, tuple(self._choices.counts))[:, None]

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return self._choices.actions(
            np.hstack(np.unravel_index(codes, tuple(self._choices.counts)))
        )


def new_q_policy(settings: OffPolicySettings, task: Task, seed: int) -> Policy:
    choices = Choices.of(task.action_space)
    if choices is None or choices.counts.prod(dtype=float) > MOST_ACTIONS:
        raise OnlookerError(
            f"{type(settings).__name__} needs discrete actions, at most {MOST_ACTIONS:,} in "
            f"all, but {task.name} has {describe(task.action_space)}. "
            "Use --learner ddpg or ppo."
        )
    return headed_policy(settings, task, seed, int(choices.counts.prod()))


def check_target_interval(settings: OffPolicySettings, interval: int) -> None:
    if interval < (least := settings.update_steps):
        reason = f"below {least}, since the target moves only between updates"
        warn_unused(settings, ["target_update_interval"], reason)
