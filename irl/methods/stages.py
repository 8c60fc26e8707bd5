"""A log as the methods that compare stages need it."""

import numpy as np

from ...demos.demos import Demos
from ...errors import OnlookerError
from ...features.generic import Term, generic_terms

_ENOUGH_STEPS = 8192
_LEAST_STEPS = 16
_SAMPLE = 50_000


def comparable_stages(demos: Demos) -> list[Demos]:
    """The stages, with small ones joined to their successors and unusable rows left out."""
    usable = demos.has_next | demos.terminated
    counts = np.bincount(np.unique(demos.stage, return_inverse=True)[1], usable)
    ends = np.append(np.flatnonzero(np.diff(demos.stage)) + 1, demos.steps)
    enough = max(min(_ENOUGH_STEPS, counts.sum() // 8), _LEAST_STEPS)
    edges, gathered = [0], 0
    for end, count in zip(ends, counts, strict=True):
        gathered += count
        if gathered >= enough:
            edges, gathered = [*edges, end], 0
    if len(edges) < 3:
        raise OnlookerError(
            f"The demos hold under two stages of {enough:.0f} steps with a next observation. "
            "Record more, or clone them with --method bc."
        )
    spans = map(slice, edges[:-1], [*edges[1:-1], demos.steps])
    # A slice shares the log's memory; a mask copies it.
    return [
        demos.select(span if usable[span].all() else span.start + np.flatnonzero(usable[span]))
        for span in spans
    ]


def sample_of(demos: Demos) -> Demos:
    rng = np.random.default_rng(0)
    return demos.select(np.sort(rng.choice(demos.steps, min(_SAMPLE, demos.steps), replace=False)))


def candidate_terms(demos: Demos) -> list[Term]:
    """The demos' features or generic terms, and `alive` unless a feature is it.

    Where no episode ends, `alive` is the reward's constant. That is no goal, but it moves a learner
    all the same: until its critic has caught up, the states just before the time limit look better
    or worse than the rest. Left out of the fit, that pull would be credited to other terms.
    """
    if demos.features is None:
        terms, has_alive = generic_terms(sample_of(demos).transitions()), False
    else:
        terms = [Term("feature", i) for i in range(len(demos.feature_names))]
        has_alive = any(np.array_equal(column, ~demos.terminated) for column in demos.features.T)
    return terms if has_alive else [*terms, Term("alive")]
