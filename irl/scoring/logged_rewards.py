"""A reward on the logged steps, and on steps that are put together from several of them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ...demos.demos import Demos
from ...demos.layout import Layout
from ...demos.states import with_any_actions
from ...features import Transitions
from ..models.reward import Reward, action_rows, logged_values
from .intervals import significant

_MOST_NUMBERS = 30_000_000  # of the observations in a sample
_FEWEST_STEPS = 256
_MOST_REGRESSED = 512  # columns of an observation
_MOST_POINTS = 300  # of an episode's curve


class LoggedReward:
    """`demos` hold the features that `reward` reads. Without a reward, it is the demos' own."""

    def __init__(self, name: str, demos: Demos, reward: Reward | None) -> None:
        self.name, self.demos, self.reward = name, demos, reward
        stages = demos.by_stage()
        parts: list[Any] = [logged_values(reward, x) if reward else x.rewards for x in stages]
        self.values = np.concatenate(parts, dtype=float)

    @property
    def reads_log(self) -> bool:
        """Whether it needs more than the transition, and so is known on logged steps alone."""
        if self.reward is None:
            return True
        features = self.reward.feature_map
        return bool(self.reward.feature_names) and (features is None or features.needs_info)

    def __call__(self, steps: Transitions, sampled_actions: np.ndarray) -> np.ndarray:
        if self.reward is None or self.reads_log:
            return self.regression[0](steps)
        return self.reward.on_steps(steps, sampled_actions)

    @cached_property
    def regression(self) -> tuple[Callable[[Transitions], np.ndarray], float]:
        """Boosted trees that stand in for it, and their R² on held-out steps.

        They read the action and one of the two observations. Given both, they could use either for
        the other, and would be wrong where the two come from different steps.
        """
        from sklearn.ensemble import HistGradientBoostingRegressor  # slow to import

        rows = np.random.default_rng(0).permutation(sample_rows(self.demos, 50_000, 0))
        steps, targets = with_any_actions(self.demos.select(rows)).transitions(), self.values[rows]
        plain = Layout.of(self.demos.observation_space).plain
        columns = np.flatnonzero(plain) if plain.any() else np.arange(len(plain))
        columns, cut = columns[:: -(-len(columns) // _MOST_REGRESSED)], len(rows) * 9 // 10 or 1

        def fitted(side: str) -> tuple[Callable[[Transitions], np.ndarray], float]:
            def inputs(of: Transitions) -> np.ndarray:
                actions = action_rows(self.demos.action_space, of.actions)
                return np.column_stack([getattr(of, side)[:, columns], actions, of.terminated])

            known = inputs(steps)
            trees = HistGradientBoostingRegressor(learning_rate=0.2, max_iter=60, random_state=0)
            trees.fit(known[:cut], targets[:cut])
            error = np.square(trees.predict(known[cut - 1 :]) - targets[cut - 1 :]).mean()
            return lambda of: trees.predict(inputs(of)), float(1 - error / (targets.var() or 1))

        return max(map(fitted, ("observations", "next_observations")), key=lambda pair: pair[1])


def sample_rows(demos: Demos, steps: int, seed: int) -> np.ndarray:
    """About so many rows, in order and of whole episodes, or fewer where images are large."""
    steps = min(steps, max(_MOST_NUMBERS // demos.observations.shape[1], _FEWEST_STEPS))
    episodes = np.unique(demos.episode, return_inverse=True)[1]
    turn = np.random.default_rng(seed).permutation(episodes.max() + 1)[episodes]
    return np.sort(np.argsort(turn, kind="stable")[:steps])


def episode_returns(demos: Demos, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ids and the returns of the finished episodes, or of all if under two have finished."""
    ids, index = np.unique(demos.episode, return_inverse=True)
    finished = np.unique(index[demos.ended])
    kept = finished if len(finished) > 1 else np.arange(len(ids))
    return ids[kept], np.bincount(index, values)[kept]


def over_time(values: np.ndarray) -> dict[str, list]:
    """One episode's rewards, to plot. A long one has the means of runs of steps."""
    runs = np.array_split(np.arange(len(values)), min(len(values), _MOST_POINTS))
    means = np.array([values[run].mean() for run in runs])
    return {"steps": [int(run[0]) for run in runs], "rewards": significant(means)}
