"""95% intervals, and the share of the gap to the oracle that an observer closes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

_RESAMPLES = 5000
_LEAST_SEEDS = 3  # for a test over seeds


class Returns(NamedTuple):
    """An agent's episodes, one sequence a seed."""

    by_seed: Sequence[Sequence[float]]
    logged: bool = False  # they come from a log, and so do not share others' start states
    shared: bool = False  # every seed has the same log, which is one sample and not several

    @property
    def means(self) -> np.ndarray:
        return np.array([np.mean(episodes) for episodes in self.by_seed])

    @property
    def episodes(self) -> np.ndarray:
        return np.concatenate(self.by_seed[:1] if self.shared else self.by_seed, dtype=float)

    @property
    def sample(self) -> np.ndarray:
        """Seeds where there are enough of them, and else episodes."""
        return (
            self.means if len(self.by_seed) >= _LEAST_SEEDS and not self.shared else self.episodes
        )


def mean_interval(values: ArrayLike) -> list[float] | None:
    """Student's t interval of the mean; None for a single value."""
    sample = np.asarray(values, float)
    if len(sample) < 2:
        return None
    half = stats.t.ppf(0.975, len(sample) - 1) * sample.std(ddof=1) / np.sqrt(len(sample))
    return [float(sample.mean() - half), float(sample.mean() + half)]


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    return stats.trim_mean(values, 0.25, axis=-1)


def clearly_above(better: np.ndarray, worse: np.ndarray, paired: bool = True) -> bool:
    """A one-sided t test at 5% that the mean of `better` is the larger; unpaired, Welch's."""
    if min(len(better), len(worse)) < 2 or better.mean() <= worse.mean():
        return False
    samples = [better - worse] if paired else [better, worse]
    counts = np.array([len(each) for each in samples])
    variances = np.array([each.var(ddof=1) for each in samples]) / counts
    if not variances.any():
        return True
    freedom = 1 / ((variances / variances.sum()) ** 2 / (counts - 1)).sum()
    return bool(better.mean() - worse.mean() > stats.t.ppf(0.95, freedom) * variances.sum() ** 0.5)


def beats(one: Returns, other: Returns) -> bool:
    """Judged over seeds where there are three or more, else over episodes."""
    by_seed = len(one.by_seed) >= _LEAST_SEEDS and not (one.shared or other.shared)
    return clearly_above(one.sample, other.sample, by_seed or not (one.logged or other.logged))


def gap_closed(
    observer: Sequence[Sequence[float]],
    learner: Returns | Sequence[Sequence[float]],
    oracle: Sequence[Sequence[float]],
) -> dict[str, Any] | None:
    """(observer − learner) / (oracle − learner) from returns shaped (seeds, episodes).

    Each seed's gain is divided by the mean gap, since one seed's own gap can be near zero. The
    intervals are percentile bootstraps over seeds, and over the episodes of a log that all seeds
    share. None where the oracle does not clearly beat the learner, judged over all evaluation
    episodes and, from three seeds on, over seeds too.
    """
    ours, best = Returns(observer), Returns(oracle)
    start = learner if isinstance(learner, Returns) else Returns(learner)
    if not (clearly_above(best.episodes, start.episodes, not start.logged) and beats(best, start)):
        return None
    gains, gaps = ours.means - start.means, best.means - start.means
    per_seed = gains / gaps.mean()
    result = {
        "mean": float(per_seed.mean()),
        "iqm": float(interquartile_mean(per_seed)),
        "per_seed": per_seed.tolist(),
        "interval": None,
        "iqm_interval": None,
    }
    if len(gaps) > 1:
        rng = np.random.default_rng(0)
        draws = rng.integers(len(gaps), size=(_RESAMPLES, len(gaps)))
        error = np.zeros((_RESAMPLES, 1))
        if start.shared:
            logged = start.episodes
            error = rng.standard_t(len(logged) - 1, error.shape) * stats.sem(logged)
        drawn_gaps = (gaps[draws] - error).mean(axis=1, keepdims=True)
        kept = drawn_gaps[:, 0] > 0
        shares = (gains[draws] - error)[kept] / drawn_gaps[kept]
        result["interval"] = np.percentile(shares.mean(axis=1), [2.5, 97.5]).tolist()
        result["iqm_interval"] = np.percentile(interquartile_mean(shares), [2.5, 97.5]).tolist()
    return result


def significant(values: np.ndarray, digits: int = 5) -> list:
    """Rounded for storing, to so many digits of the largest, whatever their unit."""
    largest = np.abs(values).max(initial=0)
    return (values.round(digits - 1 - int(np.log10(largest) // 1)) if largest else values).tolist()
