"""A log made ready for gradient matching: its stages, and the terms that its reward may have."""

from dataclasses import dataclass

import numpy as np

from ....demos.demos import Demos
from ....features.generic import Term, generic_terms, term_scales, term_values
from ...settings import warn_unused
from ..stages import comparable_stages, sample_of
from .matching import GENERIC_SETTINGS, GradientMatching
from .screening import narrowed, screen


@dataclass(frozen=True, eq=False)
class Candidates:
    terms: list[Term]
    scales: np.ndarray  # each term is fitted in units of its own, so that the log's do not matter
    columns: np.ndarray | None  # the observations that the screening kept, if there was one
    stages: list[Demos]  # with all their observations

    @classmethod
    def of(cls, demos: Demos, settings: GradientMatching) -> "Candidates":
        """The demos' features or generic terms, and `alive` unless a feature is it.

        Where no episode ends, `alive` is the reward's constant. That is no goal, but it moves a
        learner all the same: until its critic has caught up, the states just before the time limit
        look better or worse than the rest. Left out of the fit, other terms would get the credit.
        """
        columns = screen(demos, settings)
        stages = comparable_stages(demos, settings.min_stage_steps, settings.min_stages)
        if demos.features is None:
            warn_unused(settings, ["ridge_penalties"], "with generic features")
            terms = generic_terms(
                sample_of(demos, settings.sample_steps).transitions(),
                settings.knot_quantiles,
                settings.max_knot_columns,
                settings.max_unit_ratio,
                None if columns is None else columns.tolist(),
            )
        else:
            warn_unused(settings, GENERIC_SETTINGS, "unless the features are generic")
            terms = [Term("feature", i) for i in range(len(demos.feature_names))]
        if not _has_alive(demos):
            terms.append(Term("alive"))
        return cls(terms, term_scales(terms, demos.transitions(), demos.features), columns, stages)

    def values(self, stage: Demos) -> np.ndarray:
        """The terms in their own units, shape (N, terms)."""
        values = term_values(self.terms, stage.transitions(), stage.features)
        values /= self.scales
        return values

    def narrowed(self, demos: Demos) -> Demos:
        """As the clone and the critics see them."""
        return narrowed(demos, self.columns)


def _has_alive(demos: Demos) -> bool:
    if demos.features is None:
        return False
    alive = ~demos.terminated
    levels = demos.features[alive.argmax()]
    return any(
        level and np.array_equal(column, level * alive)
        for column, level in zip(demos.features.T, levels, strict=True)
    )
