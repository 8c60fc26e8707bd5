"""How the two Q-learners act: ε-greedily, over every combination of discrete choices."""

from dataclasses import dataclass

import numpy as np

from ...demos.spaces import Choices, describe
from ...errors import OnlookerError
from ..envs.actors import random_actor
from ..envs.task import Task
from ..models.policy import Policy
from ..runtime import Runtime
from ..settings import check_positive, check_range
from .off_policy import OffPolicyAgent, OffPolicySettings, headed_policy

MOST_ACTIONS = 4096


@dataclass(frozen=True, kw_only=True)
class QSettings(OffPolicySettings):
    exploration_fraction: float = 0.2  # of the budget, over which ε falls
    exploration_initial_eps: float = 1.0
    exploration_final_eps: float = 0.05

    def __post_init__(self) -> None:
        check_positive(self, ["exploration_fraction"])
        check_range(self, ["exploration_initial_eps", "exploration_final_eps"], 0, 1)
        super().__post_init__()

    def epsilon(self, progress: float) -> float:
        ends = self.exploration_initial_eps, self.exploration_final_eps
        return float(np.interp(progress, (0, self.exploration_fraction), ends))


class QAgent(OffPolicyAgent):
    settings: QSettings

    def __init__(
        self, settings: QSettings, task: Task, runtime: Runtime, init: Policy | None
    ) -> None:
        choices = Choices.of(task.action_space)
        if choices is None or choices.counts.prod(dtype=float) > MOST_ACTIONS:
            raise OnlookerError(
                f"{type(settings).__name__} needs discrete actions, at most {MOST_ACTIONS:,} in "
                f"all, but {task.name} has {describe(task.action_space)}. "
                "Use --learner ddpg or ppo."
            )
        self._choices = choices
        policy = headed_policy(settings, task, runtime, int(choices.counts.prod()))
        super().__init__(settings, policy, runtime, init)

    def _explore(
        self, seen: np.ndarray, starts: np.ndarray, rng: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        actions = self.policy.act(seen)
        aimless = rng.random(len(seen)) < self.settings.epsilon(progress)
        if aimless.any():
            actions[aimless] = random_actor(self.policy.action_space, rng)(seen, starts)[aimless]
        return actions, self._code(actions)

    def _code(self, actions: np.ndarray) -> np.ndarray:
        indices = tuple(self._choices.indices(actions).T)
        return np.ravel_multi_index(indices, tuple(self._choices.counts))[:, None]
