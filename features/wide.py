"""Terms beyond the basic ones, proposed where a log gives reason to try them.

There are far too many distances, thresholds and products to try them all. So those are proposed
whose value changed most between a learner's early steps and its late ones.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations, product

import numpy as np

from .base import Transitions, as_floats
from .generic import Term, term_values

_ROWS = 2048  # of each sample, on which the many proposals are ranked
_MOST_PAIRED = 64  # observations, of which every pair is tried
_BLOCK_SIZES = (1, 2, 3)
_BROUGHT_TOGETHER = 0.85  # a late distance over an early one
_RADIUS_QUANTILES = (0.15, 0.4, 0.65, 0.9)
_THRESHOLD_QUANTILES = (0.02, 0.06, 0.15, 0.3, 0.5, 0.7, 0.85, 0.94, 0.98)


def wide_terms(
    early: Transitions, late: Transitions, basic: Sequence[Term], count: int, can_end: bool
) -> list[Term]:
    """About `count` terms, in the observations that the `basic` ones use."""
    if not count:
        return []
    columns = [term.at for term in basic if term.kind == "linear"]
    seen = np.vstack([early.next_observations, late.next_observations])
    smooth = [i for i in columns if len(np.unique(seen[::4, i])) > 2]
    early, late = _thinned(early), _thinned(late)
    share = max(count // 24, 1)

    def changed(terms: Sequence[Term], most: int) -> list[Term]:
        return [terms[i] for i in np.argsort(-_shifts(terms, early, late), kind="stable")[:most]]

    paired = [term.at for term in changed([Term("square", i) for i in smooth], _MOST_PAIRED)]
    distances = shortened_distances(early, late, paired, share // 2)
    triples = [Term("length", i, size=3) for i in smooth if {i + 1, i + 2} <= set(smooth)]
    distances += _shrunk(triples, early, late, share // 2)
    distances += _shrunk([_about_its_end(i, late) for i in smooth], early, late, share)
    distances += [Term("distance", i) for i in smooth if Term("distance", i) not in basic][:share]
    known = [term for term in basic if term.is_distance and not term.knot]
    goals = _shrunk([*distances, *known], early, late, share)
    bonuses = [each for goal in goals for each in _bonuses(goal, late)]
    excesses = [
        Term("excess", i, other=j)
        for i, j in permutations(paired, 2)
        if 0.02 < np.mean(seen[:, i] > seen[:, j]) < 0.98
    ]
    thresholds = [
        Term(kind, i, knot)
        for i in paired
        for knot, side in _thresholds(seen[:, i])
        for kind in ("step", side)
    ]
    products = [Term("product", i, other=j) for i, j in combinations(sorted(paired), 2)]
    lagged = [Term("change_product", i, other=j) for i, j in permutations(paired, 2)]
    outputs = range(late.actions.shape[1] if late.actions.dtype.kind == "f" else 0)
    priced = [Term("action_product", i, other=j) for i, j in product(paired, outputs)]
    finals = [term._replace(shape="final") for term in known] if can_end else []
    found = [
        *distances,
        *bonuses,
        *changed(excesses, share),
        *changed(thresholds, 7 * share),
        *changed(products, share),
        *changed(lagged, share),
        *changed(priced, share // 2),
        *changed(finals, 2 * share),
    ]
    return [term for term in dict.fromkeys(found) if term not in basic]


def shortened_distances(
    early: Transitions, late: Transitions, columns: Sequence[int], count: int
) -> list[Term]:
    """For each size of block, up to `count` pairs of blocks that the learner brought together.

    A block starts at one of the `columns`, or at a constant, such as the place of a fixed target.
    """
    early, late = _thinned(early), _thinned(late)
    width = early.next_observations.shape[1]
    is_fixed = np.ptp(np.vstack([early.next_observations, late.next_observations]), axis=0) == 0
    fixed = np.flatnonzero(is_fixed).tolist() if width <= _MOST_PAIRED else []
    found = []
    for size in _BLOCK_SIZES:
        gaps = _gaps(sorted({*columns, *fixed * (size > 1)}), size, width)
        found += _shrunk(list(gaps), early, late, count)
    return found


def _gaps(starts: Sequence[int], size: int, width: int) -> Iterator[Term]:
    for first, second in combinations(starts, 2):
        if first + size <= second and second + size <= width:
            yield Term("gap", first, other=second, size=size)


def _about_its_end(column: int, late: Transitions) -> Term:
    return Term("distance", column, float(np.median(late.next_observations[:, column])))


def _bonuses(distance: Term, late: Transitions) -> list[Term]:
    radii = np.unique(np.quantile(distance.values(late, None), _RADIUS_QUANTILES))
    return [
        distance._replace(shape=shape, radius=float(radius * factor))
        for radius in radii[radii > 0]
        for shape, factor in (("within", 1), ("near", 2))
    ]


def _thresholds(column: np.ndarray) -> list[tuple[float, str]]:
    """Each with the side of it that holds fewer steps."""
    knots = np.unique(np.quantile(as_floats(column), _THRESHOLD_QUANTILES))
    middle = np.median(column)
    inside = knots[(column.min() < knots) & (knots < column.max())]
    return [(float(knot), "above" if knot >= middle else "below") for knot in inside]


def _shrunk(terms: Sequence[Term], early: Transitions, late: Transitions, most: int) -> list[Term]:
    before, after = (_moments(terms, steps)[0] for steps in (early, late))
    ratios = after / np.where(before > 0, before, np.nan)
    order = np.argsort(ratios, kind="stable")[: max(most, 1)]
    return [terms[i] for i in order if ratios[i] < _BROUGHT_TOGETHER]


def _shifts(terms: Sequence[Term], early: Transitions, late: Transitions) -> np.ndarray:
    """How far each term's mean moved, in its standard deviations."""
    (before, first), (after, second) = (_moments(terms, steps) for steps in (early, late))
    return np.abs(after - before) / np.where(first + second > 0, np.sqrt(first + second), np.inf)


def _moments(terms: Sequence[Term], steps: Transitions) -> np.ndarray:
    """Means and variances, shape (2, terms)."""
    parts = [np.zeros((2, 0))]
    for start in range(0, len(terms), 256):
        values = term_values(terms[start : start + 256], steps, None)
        parts.append(np.stack([values.mean(axis=0, dtype=float), values.var(axis=0, dtype=float)]))
    return np.hstack(parts)


def _thinned(steps: Transitions) -> Transitions:
    every = slice(None, None, -(-len(steps.terminated) // _ROWS))
    obs, actions, next_obs, terminated = (column[every] for column in steps[:4])
    return Transitions(obs, actions, next_obs, terminated, {})
