"""A log made ready for gradient matching: its stages, and the terms that its reward may have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from gymnasium import spaces

from ....demos.demos import Demos
from ....features.generic import Term, generic_terms, term_scales, term_values
from ....features.wide import wide_terms
from ...models.endings import Endings
from ...models.linear_reward import LinearReward
from ...models.reward import RewardInputs
from ...settings import warn_unused
from ..stages import comparable_stages, sample_of
from .ending_terms import ending_kinds
from .matching import GENERIC_SETTINGS, GradientMatching
from .screening import narrowed, screen

_SAMPLE_STEPS = 8192  # early and late, from which the wide terms are made


@dataclass(frozen=True, eq=False)
class Candidates:
    terms: list[Term]  # the basic ones, then the wide ones, then the endings
    scales: np.ndarray  # each term is fitted in units of its own, so that the log's do not matter
    columns: np.ndarray | None  # the observations that the screening kept, if there was one
    stages: list[Demos]  # with all their observations
    generic: bool  # whether a few terms are to be chosen, or all kept
    basic: int  # how many terms are
    kinds: Endings | None = None  # Term("ending", k) is 1 for a termination of kind k or later

    @classmethod
    def of(cls, demos: Demos, settings: GradientMatching) -> "Candidates":
        """The demos' features or generic terms, and `alive` unless a feature is it.

        Where no episode ends, `alive` is the reward's constant. That is no goal, but it moves a
        learner all the same: until its critic has caught up, the states just before the time limit
        look better or worse than the rest. Left out of the fit, other terms would get the credit.
        """
        columns = screen(demos, settings)
        stages = comparable_stages(demos, settings.min_stage_steps, settings.min_stages)
        terms = [Term("feature", i) for i in range(len(demos.feature_names))]
        if generic := demos.features is None or settings.add_generic:
            if demos.features is None:
                warn_unused(settings, ["add_generic"], "without features of your own")
            warn_unused(settings, ["ridge_penalties"], "with generic features")
            terms += generic_terms(
                sample_of(demos, settings.sample_steps).transitions(),
                settings.knot_quantiles,
                settings.max_knot_columns,
                settings.max_unit_ratio,
                None if columns is None else columns.tolist(),
            )
        else:
            warn_unused(settings, GENERIC_SETTINGS, "unless the features are generic")
        if not _has_alive(demos):
            terms.append(Term("alive"))
        scales = term_scales(terms, demos.transitions(), demos.features)
        return cls(terms, scales, columns, stages, generic, len(terms))

    def widened(self, demos: Demos, count: int, most_endings: int) -> "Candidates":
        """With about `count` wide terms, and a term for each way of terminating but the first."""
        if not self.generic or isinstance(demos.observation_space, spaces.Discrete):
            return self
        last = self.stages[-max(len(self.stages) // 10, 1) :]
        rows = _SAMPLE_STEPS // len(last)
        late = reduce(Demos.followed_by, [sample_of(stage, rows) for stage in last])
        early = sample_of(self.stages[0], _SAMPLE_STEPS)
        can_end = bool(demos.terminated.any())
        terms = wide_terms(early.transitions(), late.transitions(), self.terms, count, can_end)
        plain = [term._replace(shape="") if term.shape == "final" else term for term in terms]
        largest = np.abs(term_values(plain, early.followed_by(late).transitions(), None)).max(
            axis=0
        )
        scales = np.exp2(np.log2(np.where(largest > 0, largest, 1)).round())
        moving = [term.at for term in self.terms if term.kind == "linear"]
        kinds = ending_kinds(self.stages, moving, most_endings)
        later = 0 if kinds is None else int(kinds.values.max())
        endings = [Term("ending", kind + 1) for kind in range(later)]
        return replace(
            self,
            terms=[*self.terms, *terms, *endings],
            scales=np.concatenate([self.scales, scales, np.ones(len(endings))], dtype=np.float32),
            kinds=kinds,
        )

    def values(self, stage: Demos) -> np.ndarray:
        """The terms in their own units, shape (N, terms)."""
        steps = stage.transitions()
        kinds = None if self.kinds is None else self.kinds(steps)
        values = term_values(self.terms, steps, stage.features, kinds)
        values /= self.scales
        return values

    def reward(self, demos: Demos, order: Sequence[int], weights: np.ndarray) -> LinearReward:
        """Of the terms in `order`. There is a weight for every term, in the log's units."""
        formula = [i for i in order if self.terms[i].kind != "ending"]
        terms = [self.terms[i] for i in formula]
        reward = LinearReward(RewardInputs.of(demos), terms, weights[formula])
        if self.kinds is not None and len(formula) < len(order):
            values = np.cumsum(weights[[term.kind == "ending" for term in self.terms]])
            reward.endings = replace(self.kinds, values=values[self.kinds.values.astype(int) - 1])
        return reward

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
