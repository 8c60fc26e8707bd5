"""A reward on the logged steps, and on steps that are put together from several of them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ...demos.demos import Demos
from ...demos.layout import Layout
from ...demos.log import positions
from ...demos.states import with_any_actions
from ...features import Transitions
from ..models.reward import Reward, action_rows, logged_values
from .intervals import significant

_MOST_NUMBERS = 30_000_000  # of the observations in a sample
_FEWEST_STEPS = 256
_LEAST_RUNS = 32  # of a sample, so that one long episode is seen all along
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

        demos = self.demos
        rows = np.random.default_rng(0).permutation(with_terminations(demos, 50_000, 0))
        steps, targets = with_any_actions(demos.select(rows)).transitions(), self.values[rows]
        plain = Layout.of(demos.observation_space).plain
        columns = np.flatnonzero(plain) if plain.any() else np.arange(len(plain))
        columns = columns[:: -(-len(columns) // _MOST_REGRESSED)]
        training = np.arange(len(rows)) < max(len(rows) * 9 // 10, 1)

        def trees_for(inputs: np.ndarray, values: np.ndarray, chosen: np.ndarray) -> Callable:
            if not chosen.any():
                return lambda inputs: np.zeros(len(inputs))
            trees = HistGradientBoostingRegressor(learning_rate=0.2, max_iter=60, random_state=0)
            return trees.fit(inputs[chosen], values[chosen]).predict

        def fitted(side: str) -> tuple[Callable[[Transitions], np.ndarray], float]:
            def inputs(of: Transitions) -> np.ndarray:
                actions = [action_rows(demos.action_space, of.actions)] * demos.has_actions
                return np.column_stack([getattr(of, side)[:, columns], *actions])

            # Terminations are rare, and would be lost among the other steps.
            known = inputs(steps)
            usual = trees_for(known, targets, training & ~steps.terminated)
            ending = trees_for(known, targets - usual(known), training & steps.terminated)

            def predict(of: Transitions) -> np.ndarray:
                given = inputs(of)
                return usual(given) + (ending(given) * of.terminated if of.terminated.any() else 0)

            errors = (predict(steps) - targets)[-max((~training).sum(), 1) :]
            return predict, float(1 - np.square(errors).mean() / (targets.var() or 1))

        return max(map(fitted, ("observations", "next_observations")), key=lambda pair: pair[1])


def sample_rows(demos: Demos, steps: int, seed: int) -> np.ndarray:
    """So many rows, or fewer where images are large: in order, and in runs within episodes."""
    steps = min(steps, max(_MOST_NUMBERS // demos.observations.shape[1], _FEWEST_STEPS))
    episodes = np.unique(demos.episode, return_inverse=True)[1]
    part = positions(episodes) // -(-steps // _LEAST_RUNS)
    runs = np.unique(episodes * demos.steps + part, return_inverse=True)[1]
    turn = np.random.default_rng(seed).permutation(runs.max() + 1)[runs]
    return np.sort(np.argsort(turn, kind="stable")[:steps])


def with_terminations(demos: Demos, steps: int, seed: int) -> np.ndarray:
    """`sample_rows`, and terminating steps up to a twentieth as many."""
    rows, ends = sample_rows(demos, steps, seed), np.flatnonzero(demos.terminated)
    return np.union1d(rows, np.random.default_rng(seed).permutation(ends)[: len(rows) // 20 + 1])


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
