"""What marks the way in which an agent's episodes mostly terminate, if the observations show it."""

import numpy as np

from ...demos.demos import Demos
from ..models.endings import Endings
from .endings import thinned

_FEWEST, _FEWEST_EXACT = 20, 3  # terminations
_MOSTLY = 0.8  # of them
_WIDTH = 8.0  # median absolute deviations to either side, which is over five standard ones
_TELLING = 0.5  # the greatest share of ordinary steps within a bound, over that of terminations
_ROOMY = 0.93  # the least share of terminations within a bound, over that of the roomiest


def usual_ending(steps: Demos) -> Endings | None:
    """A box with the value 1 about the median terminal state.

    It is bounded only along the observations that set terminations apart from ordinary steps. A
    landing at rest and a gentle crash lie close together, but only the one repeats exactly.
    """
    ends, others = (
        steps.next_observations[thinned(np.flatnonzero(rows), steps.observations.shape[1])]
        for rows in (steps.terminated, ~steps.terminated)
    )
    if min(len(ends), len(others)) < _FEWEST:
        return None
    ends, others = ends.astype(np.float32), others.astype(np.float32)
    middle = np.median(ends, axis=0)
    margin = _WIDTH * np.median(np.abs(ends - middle), axis=0)
    inside = [(np.abs(x - middle) <= margin).mean(axis=0) for x in (ends, others)]
    held = inside[0] * (inside[1] < _TELLING * inside[0])
    if not held.any():
        return None
    columns = np.flatnonzero(held >= _ROOMY * held.max())
    low, high = ((middle + sign * margin)[None, columns] for sign in (-1, 1))
    box = Endings(columns, low, high, np.ones(1))
    return box if box.at(ends).mean() > 0.5 else None


def exact_ending(steps: Demos) -> Endings | None:
    """A box with the value 1 about what a few different terminal states have exactly in common."""
    ends = steps.next_observations[steps.terminated & steps.has_next].astype(np.float32)
    if len(np.unique(ends, axis=0)) < _FEWEST_EXACT:
        return None
    middle = np.median(ends, axis=0)
    others = steps.observations[thinned(np.arange(steps.steps), len(middle))].astype(np.float32)
    shares = [(x == middle).mean(axis=0) for x in (ends, others)]
    columns = np.flatnonzero((shares[0] >= _MOSTLY) & (shares[1] < _TELLING * shares[0]))
    box = Endings(columns, middle[None, columns], middle[None, columns], np.ones(1))
    return box if len(columns) and box.at(ends).mean() >= _MOSTLY else None


def share_ending_in(box: Endings, steps: Demos) -> float:
    """Of the episodes that end in these steps."""
    return float(box(steps.transitions()).sum() / max(steps.ended.sum(), 1))


def bounds_in_words(box: Endings, demos: Demos) -> str:
    """The two narrowest."""
    low, high = box.low[0], box.high[0]
    return " and ".join(
        f"{demos.column_names[box.columns[i]]} "
        + (f"at {low[i]:.3g}" if low[i] == high[i] else f"from {low[i]:.3g} to {high[i]:.3g}")
        for i in np.argsort(high - low, kind="stable")[:2]
    )
