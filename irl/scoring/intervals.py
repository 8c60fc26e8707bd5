"""95% intervals, and the share of the gap to the oracle that an observer closes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

_RESAMPLES = 5000


def mean_interval(values: ArrayLike) -> list[float] | None:
    """Student's t interval of the mean; None for a single value."""
    sample = np.asarray(values, float)
    if len(sample) < 2:
        return None
    half = stats.t.ppf(0.975, len(sample) - 1) * sample.std(ddof=1) / np.sqrt(len(sample))
    return [float(sample.mean() - half), float(sample.mean() + half)]


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    return stats.trim_mean(values, 0.25, axis=-1)


def clearly_above(better: np.ndarray, worse: np.ndarray) -> bool:
    """A one-sided paired t test at 5% that the mean of `better` is the larger."""
    gains = better - worse
    if len(gains) < 2 or gains.mean() <= 0:
        return False
    error = gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(gains.mean() > stats.t.ppf(0.95, len(gains) - 1) * error)


def gap_closed(
    observer: Sequence[Sequence[float]],
    learner: Sequence[Sequence[float]],
    oracle: Sequence[Sequence[float]],
) -> dict[str, Any] | None:
    """(observer − learner) / (oracle − learner) from returns shaped (seeds, episodes).

    Each seed's gain is divided by the mean gap, since one seed's own gap can be near zero. The
    intervals are percentile bootstraps over seeds. None where the oracle does not clearly beat
    the learner, judged over all evaluation episodes and, from three seeds on, over seeds too.
    """
    ours, start, best = (np.asarray(returns, float) for returns in (observer, learner, oracle))
    gains, gaps = (ours - start).mean(axis=1), (best - start).mean(axis=1)
    if not clearly_above(best.ravel(), start.ravel()):
        return None
    if len(gaps) >= 3 and not clearly_above(best.mean(axis=1), start.mean(axis=1)):
        return None
    per_seed = gains / gaps.mean()
    result = {
        "mean": float(per_seed.mean()),
        "iqm": float(interquartile_mean(per_seed)),
        "per_seed": per_seed.tolist(),
        "interval": None,
        "iqm_interval": None,
    }
    if len(gaps) > 1:
        draws = np.random.default_rng(0).integers(len(gaps), size=(_RESAMPLES, len(gaps)))
        draws = draws[gaps[draws].mean(axis=1) > 0]
        shares = gains[draws] / gaps[draws].mean(axis=1, keepdims=True)
        result["interval"] = np.percentile(shares.mean(axis=1), [2.5, 97.5]).tolist()
        result["iqm_interval"] = np.percentile(interquartile_mean(shares), [2.5, 97.5]).tolist()
    return result
