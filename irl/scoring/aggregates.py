"""Scores over tasks and seeds, as Agarwal et al. (2021) advise to report them.

Each function takes one array of seeds' scores for each task. The 95% intervals are percentiles of
a stratified bootstrap, which draws seeds anew within each task.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .intervals import interquartile_mean

RESAMPLES = 2000

Scores = Sequence[np.ndarray]  # by task; the last axis counts seeds
Statistic = Callable[..., np.ndarray]


def _task_means(scores: Scores) -> np.ndarray:
    return np.stack([each.mean(axis=-1) for each in scores])


AGGREGATES: dict[str, Statistic] = {
    "iqm": lambda scores: interquartile_mean(np.concatenate(scores, axis=-1)),
    "mean": lambda scores: _task_means(scores).mean(axis=0),
    "median": lambda scores: np.median(_task_means(scores), axis=0),
}


def aggregates(scores: Scores, resamples: int = RESAMPLES) -> dict[str, Any]:
    """The interquartile mean of all runs, and the mean and median of the tasks' means."""
    return {name: _estimate(each, resamples, scores) for name, each in AGGREGATES.items()}


def performance_profile(
    scores: Scores, thresholds: np.ndarray, resamples: int = RESAMPLES
) -> dict[str, Any]:
    """The fraction of runs that score above each threshold."""

    def fractions(drawn: Scores) -> np.ndarray:
        return _task_means([each[..., None, :] > thresholds[:, None] for each in drawn]).mean(
            axis=0
        )

    return _estimate(fractions, resamples, scores)


def probability_of_improvement(
    ours: Scores, theirs: Scores, resamples: int = RESAMPLES
) -> dict[str, Any]:
    """That a run of ours beats one of theirs on a task drawn at random. A tie counts half."""

    def probability(first: Scores, second: Scores) -> np.ndarray:
        pairs = zip(first, second, strict=True)
        signs = [np.sign(x[..., None] - y[..., None, :]).mean(axis=-1) for x, y in pairs]
        return (1 + _task_means(signs).mean(axis=0)) / 2

    return _estimate(probability, resamples, ours, theirs)


def _estimate(statistic: Statistic, resamples: int, *samples: Scores) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    drawn = ([rng.choice(each, (resamples, len(each))) for each in tasks] for tasks in samples)
    interval = np.percentile(statistic(*drawn), [2.5, 97.5], axis=0)
    return {"value": statistic(*samples).tolist(), "interval": interval.tolist()}
