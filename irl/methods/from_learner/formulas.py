"""Several formulas for one log. No one way of choosing terms suits every task."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ....demos.demos import Demos
from ...models.reward import Reward
from ..base import Recovery
from .candidates import Candidates
from .growth import GrowthPath, goal_merits
from .linear_recovery import TermStatistics, describe_fit, doubts_of_fit
from .progress import Progress
from .step_fit import Path, StepFit, Steps, fit_steps

if TYPE_CHECKING:
    from .natgrad import NatGrad

_PLAIN = 1.5  # the greatest complexity of a term in the plain formula
_MISTAKE = 1000.0  # the χ² of misjudging an agent by the whole of the learner's gain


@dataclass(frozen=True)
class Constrained:
    """A path for which each of the `rows`, times the weights, should be zero too."""

    path: Path
    rows: np.ndarray

    @property
    def penalties(self) -> list[float]:
        return self.path.penalties

    def __call__(self, regressors: np.ndarray, targets: np.ndarray) -> np.ndarray:
        regressors = np.vstack([regressors, self.rows], dtype=regressors.dtype)
        return self.path(regressors, np.append(targets, np.zeros(len(self.rows))))


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a log shows about each of its candidate terms."""

    demos: Demos
    candidates: Candidates
    statistics: TermStatistics
    steps: Steps
    progress: Progress
    settings: "NatGrad"
    learner_kind: str
    many_updates: bool  # in each stage

    def best(self) -> Recovery:
        return self.recovery(self.fits[0])

    def recovery(self, fit: StepFit, settle_endings: bool = True) -> Recovery:
        parts = self.demos, self.candidates, self.statistics, fit, self.settings
        found = describe_fit(*parts, settle_endings)
        return replace(found, summary={**found.summary, "learner_kind": self.learner_kind})

    @property
    def doubts(self) -> list[str]:
        return doubts_of_fit(self.fits[0], self.settings.min_evidence)

    @cached_property
    def fits(self) -> list[StepFit]:
        """The lasso's and the grown formula. The one that the log speaks for comes first."""
        basic = list(range(self.candidates.basic))
        sparse = self._fit(basic, self._basic_path())
        if not self.candidates.generic:
            return [sparse]
        grown = self._grown(range(len(self.candidates.terms)))
        gain = (grown.held_out_score or 0) - (sparse.held_out_score or 0)
        # Costs of actions alone are no goal, so any gain then speaks for the grown formula.
        kept = [self.candidates.terms[i] for i in np.flatnonzero(sparse.effects)]
        can_end = self.demos.terminated.any()
        has_goal = any(not x.is_action_cost and (can_end or not x.values_ending) for x in kept)
        is_better = self.many_updates or gain > has_goal * self.settings.min_score_gain
        return [grown, sparse] if is_better and grown.effects.any() else [sparse, grown]

    @cached_property
    def plain(self) -> StepFit:
        """Without bonuses, steps and products."""
        terms = self.candidates.terms
        return self._grown([i for i, term in enumerate(terms) if term.complexity <= _PLAIN])

    @cached_property
    def without_endings(self) -> Recovery:
        """Every termination then earns the same, and ends what `alive` earns."""
        if not self.candidates.generic:
            return self.recovery(self.fits[0], settle_endings=False)
        terms = enumerate(self.candidates.terms)
        ongoing = [i for i, term in terms if term.kind == "alive" or not term.values_ending]
        return self.recovery(self._grown(ongoing), settle_endings=False)

    def plausible_rewards(self) -> list[Reward]:
        """Those by which an agent's progress can be measured."""
        fits = [self.fits[0], self.plain] if self.candidates.generic else self.fits
        found = [self.recovery(fit) for fit in fits]
        return [each.reward for each in found if each.reward and not each.summary["warnings"]]

    def alternatives(self) -> Iterator[tuple[str, StepFit]]:
        if not self.candidates.generic:
            return
        terms = self.candidates.terms
        yield "plain terms alone", self.plain
        yield "another choice of terms", self.fits[1]
        free = [i for i, term in enumerate(terms) if not term.is_action_cost]
        yield "no cost of actions", self._grown(free)
        endings = [i for i, term in enumerate(terms) if term.kind in ("alive", "ending")]
        for goal in self.progress.goals(goal_merits(terms, self.progress), 2):
            yield "a term that the learner raised", self._grown(sorted({goal, *endings}))

    def refit(self, gain: np.ndarray, excesses: np.ndarray) -> StepFit | None:
        """So that no row of `excesses` earns anything. `gain` is the learner's."""
        first = self.fits[0].weights
        violated, earned = excesses[excesses @ first > 0], gain @ first
        if earned <= 0 or not len(violated):
            return None
        rows = violated * np.sqrt(_MISTAKE) / earned
        every = list(range(len(first)))
        if self.candidates.generic:
            return self._grown(every, rows)
        return self._fit(every, Constrained(self._basic_path(), rows))

    def _basic_path(self) -> Path:
        terms = self.candidates.terms[: self.candidates.basic]
        return self.statistics.path(terms, self.candidates.generic, self.settings)

    def _grown(self, among: Sequence[int], rows: np.ndarray | None = None) -> StepFit:
        chosen = list(among)
        terms, stds = [self.candidates.terms[i] for i in chosen], self.statistics.stds[chosen]
        path = GrowthPath(terms, stds, self.progress.select(chosen), self.settings)
        if rows is not None:
            return self._fit(chosen, Constrained(path, rows))
        fit = self._fit(chosen, path)
        return self._affordable(fit) if self.many_updates else fit

    def _affordable(self, fit: StepFit) -> StepFit:
        """With action costs that the learner's gains were worth.

        A critic's errors blur the terms of the state and shrink their weights, but not these.
        """
        is_cost = np.array([term.is_action_cost for term in self.candidates.terms])
        spent = -(fit.weights * is_cost) @ self.progress.last
        allowed = self.settings.max_action_share * (fit.weights * ~is_cost) @ self.progress.gains
        if not 0 < allowed < spent:
            return fit
        factors = np.where(is_cost, allowed / spent, 1)
        return replace(fit.divided(1 / factors), effects=fit.effects * factors)

    def _fit(self, chosen: list[int], path: Path) -> StepFit:
        count, settings = len(self.candidates.terms), self.settings
        steps = self.steps if len(chosen) == count else self.steps.select(chosen)
        fit = fit_steps(steps, path, settings.fit_rounds, settings.folds)

        def among_all(values: np.ndarray) -> np.ndarray:
            return np.bincount(chosen, values, count)

        margins = None if fit.margins is None else among_all(fit.margins)
        return replace(
            fit, weights=among_all(fit.weights), effects=among_all(fit.effects), margins=margins
        )
