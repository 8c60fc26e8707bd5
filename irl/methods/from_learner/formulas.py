"""Several formulas for one log. No one way of choosing terms suits every task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ....demos.demos import Demos
from ..base import Recovery
from .candidates import Candidates
from .growth import GrowthPath, goal_merits
from .linear_recovery import TermStatistics, describe_fit
from .matching import GradientMatching
from .progress import Progress
from .step_fit import Path, StepFit, Steps, fit_steps

_PLAIN = 1.5  # the greatest complexity of a term in the plain formula


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a log shows about each of its candidate terms."""

    demos: Demos
    candidates: Candidates
    statistics: TermStatistics
    steps: Steps
    progress: Progress
    settings: GradientMatching
    learner_kind: str
    sweeps: int

    def best(self) -> Recovery:
        return self.recovery(self.fits[0])

    def recovery(self, fit: StepFit) -> Recovery:
        found = describe_fit(self.demos, self.candidates, self.statistics, fit, self.settings)
        return replace(found, summary={**found.summary, "learner_kind": self.learner_kind})

    @cached_property
    def fits(self) -> list[StepFit]:
        """The one that the log alone speaks for comes first."""
        terms, basic = self.candidates.terms, list(range(self.candidates.basic))
        path = self.statistics.path(terms[: len(basic)], self.candidates.generic, self.settings)
        sparse = self._fit(basic, path)
        if not self.candidates.generic:
            return [sparse]
        grown = self.grown(range(len(terms)))
        gain = (grown.held_out_score or 0) - (sparse.held_out_score or 0)
        is_better = self.sweeps or gain > self.settings.min_score_gain
        return [grown, sparse] if is_better else [sparse, grown]

    def plain(self) -> StepFit:
        terms = self.candidates.terms
        return self.grown([i for i, term in enumerate(terms) if term.complexity <= _PLAIN])

    def goal(self, rank: int = 0) -> StepFit | None:
        """The term in which the learner gained most, with values for the endings."""
        terms = self.candidates.terms
        goals = self.progress.goals(goal_merits(terms, self.progress), rank + 1)[rank:]
        endings = [i for i, term in enumerate(terms) if term.kind in ("alive", "ending")]
        return self.grown(sorted({*goals, *endings})) if goals else None

    def grown(self, chosen: Sequence[int]) -> StepFit:
        chosen = list(chosen)
        terms, stds = [self.candidates.terms[i] for i in chosen], self.statistics.stds[chosen]
        path = GrowthPath(terms, stds, self.progress.select(chosen), self.settings)
        fit = self._fit(chosen, path)
        return self._affordable(fit) if self.sweeps else fit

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
