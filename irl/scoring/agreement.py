"""How well a recovered reward agrees with the true one on recorded steps."""

from typing import Any

import numpy as np

from ...demos.demos import Demos
from ..models.reward import Reward, logged_values
from .intervals import significant

SEGMENT = 64
_MOST_POINTS = 400
_ROUNDING = 1e-6  # of float32 rewards, as a share of their size


def reward_agreement(demos: Demos, reward: Reward) -> dict[str, Any]:
    """The segment correlation, and some (true, recovered) segment sums to plot."""
    if demos.rewards is None:
        return {}
    recovered = [logged_values(reward, stage) for stage in demos.by_stage()]
    both = np.stack([demos.rewards, np.concatenate(recovered)], axis=1)
    sums = segment_sums(demos, both)
    sums[:, np.abs(sums).max(axis=0, initial=0) <= _ROUNDING * np.abs(both).mean(axis=0)] = 0
    shown = np.random.default_rng(0).permutation(sums)[:_MOST_POINTS]
    points = [list(pair) for pair in zip(*map(significant, shown.T), strict=True)]
    return {"correlation": segment_correlation(sums), "segments": points}


def segment_sums(demos: Demos, values: np.ndarray) -> np.ndarray:
    """Sums of (N, k) values over 64 consecutive steps of one environment, centred in each stage.

    Segments cross episode ends, so that they measure the reward and not the episode's length.
    """
    starts = segment_starts(demos)
    sums = values[starts[:, None] + np.arange(SEGMENT)].sum(axis=1, dtype=np.float64)
    stages = demos.stage[starts]
    for stage in np.unique(stages):
        sums[stages == stage] -= sums[stages == stage].mean(axis=0)
    return sums


def segment_starts(demos: Demos) -> np.ndarray:
    follows = (demos.continues | demos.ended)[:-1] & (np.diff(demos.stage) == 0)
    edges = np.concatenate([[0], np.flatnonzero(~follows) + 1, [demos.steps]])
    return np.concatenate(
        [np.arange(edges[i], edges[i + 1] - SEGMENT + 1, SEGMENT) for i in range(len(edges) - 1)]
    )


def segment_correlation(sums: np.ndarray) -> float | None:
    """Pearson's r of the two columns of `segment_sums`; None where either is constant."""
    if len(sums) < 3 or not np.ptp(sums, axis=0).all():
        return None
    return float(np.corrcoef(sums.T)[0, 1])
