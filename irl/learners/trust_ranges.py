"""The least and greatest ratio π_new(a|s) / π_old(a|s) within a KL divergence of δ.

As in Wang et al.'s solvers, that is KL(old ‖ new) for choices and KL(new ‖ old) for Gaussians.
Each bound is the root of a function that is monotone on a known interval, found by bisection.
"""

import math

import numpy as np

from ..accel.kernels import kernel

_HALVINGS = 30
_MOST_ACTIONS = 18
_LEAST_LOG_RATIO = -40.0


@kernel
def categorical_ranges(log_probabilities: np.ndarray, delta: float) -> np.ndarray:
    """(N, 2) the roots r of −p ln r + (1 − p) ln((1 − p) / (1 − pr)) = δ."""
    ranges = np.empty((len(log_probabilities), 2))
    for i in range(len(ranges)):
        log_p = min(np.float64(log_probabilities[i]), 0.0)
        p, rest = math.exp(log_p), -math.expm1(log_p)
        if rest < 1e-12:
            ranges[i, 0], ranges[i, 1] = math.exp(-delta), 1.0
            continue
        for side, limit in enumerate((max(-1 - delta / p, _LEAST_LOG_RATIO), -log_p)):
            inside, outside = 0.0, limit
            for _ in range(_HALVINGS):
                log_r = (inside + outside) / 2
                if -p * log_r - rest * math.log((1 - p * math.exp(log_r)) / rest) < delta:
                    inside = log_r
                else:
                    outside = log_r
            ranges[i, side] = math.exp(inside)
    return ranges


@kernel
def gaussian_ranges(residuals: np.ndarray, delta: float) -> np.ndarray:
    """(N, 2) for standardised actions (N, D), where all D standard deviations change by one factor.

    That is the problem in one dimension at x = ‖z‖ / √D with a budget of δ / D, to the power D.
    Its candidates N(wx, v) have v = (1 − w)(1 + w(1 − w)x²).
    """
    count, dimensions = residuals.shape
    ranges = np.empty((count, 2))
    for i in range(count):
        square = np.square(residuals[i].astype(np.float64)).mean()
        lowest = max((1 - math.sqrt(1 + 4 / (square + 1e-300))) / 2, -1000.0)
        for side, limit in enumerate((lowest, 1.0)):
            inside, outside, kept = 0.0, limit, 1.0
            for _ in range(_HALVINGS + 10 * (limit < -1)):
                w = (inside + outside) / 2
                v = (1 - w) * (1 + w * (1 - w) * square)
                if v + w * w * square - 1 - math.log(v) < 2 * delta / dimensions:
                    inside, kept = w, v
                else:
                    outside = w
            log_ratio = (square - math.log(kept) - square * (1 - inside) ** 2 / kept) / 2
            ranges[i, side] = math.exp(min(dimensions * log_ratio, 50.0))
    return ranges


def gaussian_delta(clip_range: float, dimensions: int) -> float:
    """The δ at which the narrowest upper bound, that of the mean action, is 1 + `clip_range`."""
    variance = (1 + clip_range) ** (-2 / dimensions)
    return dimensions / 2 * (variance - 1 - math.log(variance))


def categorical_delta(clip_range: float, actions: float) -> float:
    """The δ at which an action of a uniform policy has the upper bound 1 + `clip_range`.

    With more actions than `_MOST_ACTIONS` that δ would leave likely actions no room to move.
    """
    p = 1 / min(max(actions, 2), _MOST_ACTIONS)
    ratio = min(1 + clip_range, 0.99 / p)
    return -p * math.log(ratio) + (1 - p) * math.log((1 - p) / (1 - p * ratio))
