"""Telling a reset from an ordinary step by how far the observation moves, in any units."""

from collections.abc import Callable

import numpy as np

from .log import Log, successors

# In ordinary steps: the least that a reset moves, and that unrelated rows of a smooth log differ.
JUMP = 2.5
_LEAST_STEPS = 16
_SAMPLE = 2000
_BLOCK = 2**20  # numbers at a time, so that images are never held as floats


class Motion:
    """Distances between flat observations, with each column in units of its mean step."""

    def __init__(self, log: Log, groups: np.ndarray | None = None) -> None:
        self.observations = observations = log.observations
        following = successors(log.groups if groups is None else groups)
        rows = np.flatnonzero((following >= 0) & ~log.flagged)
        rng = np.random.default_rng(0)
        count = max(_LEAST_STEPS, min(_SAMPLE, _BLOCK // observations.shape[1]))
        sample = rng.permutation(rows)[:count]
        steps = np.abs(observations[following[sample]].astype(float) - observations[sample])
        scale = steps.sum(axis=0) / max(len(sample), 1)
        moving = scale > 0
        self._weights = np.divide(1, scale * moving.sum(), np.zeros_like(scale), where=moving)
        self.unrelated = self.typical(sample, np.roll(sample, 1))
        # Where steps go as far as resets do, distances say nothing.
        self.is_smooth = len(sample) >= _LEAST_STEPS and self.unrelated > JUMP

    def between(
        self, rows: np.ndarray, others: np.ndarray, among: np.ndarray | None = None
    ) -> np.ndarray:
        """From the observations at `rows` to those at `others`, of `among` if that is given."""
        second = self.observations if among is None else among
        return _compare(
            lambda a, b: np.abs(a.astype(float) - b) @ self._weights,
            (self.observations, rows),
            (second, others),
        )

    def typical(
        self, rows: np.ndarray, others: np.ndarray, among: np.ndarray | None = None
    ) -> float:
        """The median distance, over the pairs in which neither row is −1."""
        pairs = np.flatnonzero((rows >= 0) & (others >= 0))
        pairs = pairs[:: len(pairs) // _SAMPLE + 1]
        return (
            float(np.median(self.between(rows[pairs], others[pairs], among))) if pairs.size else 0
        )

    def is_reset(self, move: float, neighbour: float = 1.0) -> bool:
        """Whether a move is a jump, beside both ordinary steps and a neighbouring move."""
        return self.is_smooth and move > max(JUMP, 2 * neighbour)


def leads_to(log: Log, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether the next observations of `rows` are the observations of `others`."""
    assert log.next_observations is not None
    pairs = (log.next_observations, rows), (log.observations, others)
    return _compare(lambda a, b: (a == b).all(axis=1), *pairs).astype(bool)


def jumps(log: Log, following: np.ndarray) -> np.ndarray:
    """(N,) where no flag is set, and yet the next observation is not the `following` row's."""
    found = np.zeros(log.steps, bool)
    if log.next_observations is not None and len(log.observations) == log.steps:
        known = True if log.has_next is None else log.has_next
        rows = np.flatnonzero((following >= 0) & ~log.flagged & known)
        found[rows] = ~leads_to(log, rows, following[rows])
    return found


def _compare(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray],
    first: tuple[np.ndarray, np.ndarray],
    second: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    (values, rows), (others, other_rows) = first, second
    results, block = np.empty(len(rows)), _BLOCK // values.shape[1] + 1
    for start in range(0, len(rows), block):
        part = slice(start, start + block)
        results[part] = function(values[rows[part]], others[other_rows[part]])
    return results
