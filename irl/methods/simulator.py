"""What a method that needs the environment is handed. It never gives the task's reward."""

import copy
import csv
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ...demos.demos import Demos
from ...demos.files import reading
from ...demos.spaces import check_spaces
from ...errors import OnlookerError
from ...features import FeatureMap
from ..envs.actors import random_actor
from ..envs.rollout import Rollout, as_demos, play, sample_steps
from ..envs.task import Task
from ..interop.sb3_live import is_sb3_model, policy_of
from ..learners import find_learner
from ..learners.training import CHECKPOINT_FILE, LOG_FILE, Training, write_log
from ..live_log import log_row
from ..models.function_policy import FunctionPolicy
from ..models.function_reward import FunctionReward
from ..models.policy import Policy
from ..models.reward import Reward
from ..models.torch_reward import TorchReward
from ..models.user_networks import is_module
from ..runtime import Runtime
from ..settings import check_count, configure


@dataclass(frozen=True, kw_only=True, repr=False)
class Simulator:
    """The task without its rewards, for a method whose `needs` has `simulator=True`.

    Each call of `rollout` or `train` takes new random numbers, which follow from the seed that
    `recover` was given.

    Attributes:
        task: Its spaces and time limit. Any environment that it makes has rewards of zero.
        features: What computes the demos' features, if the method needs them and they have any.
        expert: The policy to ask, if the method needs one.
        log: `log(row, policy)` adds a row, which has "steps" and any other numbers, to log.csv.
            With the setting `eval_freq`, that policy's true return is written beside it.
        runtime: The seed, threads and device.
    """

    task: Task
    features: FeatureMap | None
    expert: Policy | None
    log: Callable[[dict[str, Any], Policy], None]
    runtime: Runtime = field(default_factory=Runtime)
    _folder: Path | None = None  # where our own methods keep what they resume from
    _calls: Iterator[int] = field(default_factory=count, init=False)

    def __repr__(self) -> str:
        return f"Simulator({self.task.name!r})"

    def rollout(self, policy: Any = None, *, episodes: int = 10, stochastic: bool = True) -> Demos:
        """Whole episodes, as demos with no rewards.

        `policy` is a `Policy`, a torch module, a function of one observation, or anything with
        Stable-Baselines3's `predict`. With None the actions are random.
        """
        runtime, task = self._next_runtime(), self.task
        if policy is None:
            actor = random_actor(task.action_space, runtime.seed)
        else:
            actor = self._policy(policy).actor(stochastic, runtime.seed)
        parts = play(task, actor, check_count("episodes", episodes), runtime, "Rolling out")
        demos = as_demos(Rollout.joined([each for each, _ in parts]), task, self.features)
        order = np.argsort(demos.episode, kind="stable")
        return replace(demos, rewards=None).select(order[demos.episode[order] < episodes])

    def train(
        self,
        reward: Reward | Callable[..., np.ndarray],
        *,
        steps: int,
        learner: Any = "ppo",
        init: Policy | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Policy:
        """The policy of a `learner` after `steps` on `reward`, rounded up to whole stages.

        The arguments are those of `onlooker.train`. A function has the signature of `true_reward`.
        """
        (chosen,) = configure(settings, find_learner(learner)[1])
        checked = self._reward(reward)

        def objective(rollout: Rollout) -> np.ndarray:
            return checked.on_steps(rollout.transitions, rollout.sampled_actions)

        objective(sample_steps(self.task))
        start = None if init is None else self._policy(init)
        budget = check_count("steps", steps)
        training = Training(self.task, chosen, self._next_runtime(), objective, budget, start)
        for _ in training.stages("Training"):
            pass
        return training.agent.policy

    def _policy(self, given: Any) -> Policy:
        both = self.task.observation_space, self.task.action_space
        if is_sb3_model(given):
            given = policy_of(given)
        elif is_module(given) and not hasattr(given, "predict"):
            from ..models.torch_policy import TorchPolicy

            given = TorchPolicy(given, self.task)
        elif not isinstance(given, Policy):
            return FunctionPolicy(given, *both)
        check_spaces("The policy", given, self.task.name, self.task)
        return given.for_spaces(*both)

    def _reward(self, given: Any) -> Reward:
        both = self.task.observation_space, self.task.action_space
        if is_module(given):
            given = TorchReward(given, as_demos(sample_steps(self.task), self.task))
        if isinstance(given, Reward):
            check_spaces("The reward", given, self.task.name, self.task)
            reward = copy.copy(given)
            reward.feature_map = reward.feature_map or self.features
            return reward.for_spaces(*both)
        if not callable(given):
            raise OnlookerError(
                f"A method trains on a Reward or a function of its own, not on {given!r}. "
                "It cannot have the task's reward."
            )
        return FunctionReward(given, *both)

    def _next_runtime(self) -> Runtime:
        # Three keys set these start states apart from those of any evaluation.
        seeds = np.random.SeedSequence(self.runtime.seed, spawn_key=(1, 1, next(self._calls)))
        return replace(self.runtime, seed=int(seeds.generate_state(1)[0]))


@dataclass
class SimulationLog:
    """Writes a method's rows. The true return is added here, where the method cannot see it."""

    folder: Path
    eval_freq: int | None
    evaluate: Callable[[Policy], float]
    rows: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        """A resumed training goes on with its log."""
        self._earlier = all((self.folder / name).exists() for name in (CHECKPOINT_FILE, LOG_FILE))
        if self._earlier:
            with reading(self.folder / LOG_FILE):
                rows = csv.DictReader((self.folder / LOG_FILE).read_text("utf-8").splitlines())
                self.rows = [row | {"steps": int(row["steps"])} for row in rows]

    def __call__(self, row: dict[str, Any], policy: Policy) -> None:
        if "steps" not in row:
            raise OnlookerError(f'A row of the log needs "steps", and {row} has none. Add it.')
        while self._earlier and self.rows and self.rows[-1]["steps"] >= row["steps"]:
            self.rows.pop()  # it was logged after the checkpoint
        self._earlier = False
        if self.eval_freq:
            before = self.rows[-1]["steps"] if self.rows else 0
            due = row["steps"] // self.eval_freq > before // self.eval_freq
            row = {**row, "eval_return": self.evaluate(policy) if due else None}
        # The last row names the file's columns.
        self.rows.append(dict.fromkeys(self.rows[-1] if self.rows else ()) | row)
        log_row(row)
        write_log(self.folder, self.rows)
