"""A formula grown term by term: add, drop or swap one, for as long as that raises its merit.

merit = χ² of the steps that it explains + a bonus for the learner's progress under it
        − a threshold for each term, which is higher for terms that are easier to find by chance
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from ....features.generic import Term
from .progress import Progress

if TYPE_CHECKING:
    from .natgrad import NatGrad

_MOST_MOVES = 40
_FEWEST_TERMS = 8  # the threshold leaves room for about this many, however weak the evidence
_SIZE_PENALTY = 0.003  # on a term that adds much reward and moves the policy little
_ENOUGH_PROGRESS = 0.9  # of the best single term's


def goal_merits(terms: Sequence[Term], progress: Progress) -> np.ndarray:
    """How well each term alone could be the goal. Any learner's actions grow calmer."""
    ratios = progress.ratios
    possible = [
        ratio * term.sign >= 0 and not term.is_action_cost and term.shape != "final"
        for term, ratio in zip(terms, ratios, strict=True)
    ]
    return np.abs(ratios) * possible / np.sqrt([term.complexity for term in terms])


@dataclass(frozen=True)
class GrowthPath:
    terms: Sequence[Term]
    stds: np.ndarray  # of each term within a stage
    progress: Progress
    settings: "NatGrad"

    @property
    def penalties(self) -> list[float]:
        return [self.settings.growth_threshold]

    def __call__(self, regressors: np.ndarray, targets: np.ndarray) -> np.ndarray:
        growth, least = _Growth(self, regressors, targets), self.settings.growth_threshold
        # A product, say, cannot take the place of its two factors in a single move.
        starts = [growth.constants, growth.best_addition(growth.constants, 0)[1]]
        found = [growth.search(start, least / 2) for start in starts]
        kept = max(found, key=lambda kept: growth.merit(kept, least / 2))
        explained = growth.solve(kept)[1]
        threshold = max(least, self.settings.growth_share * explained)
        kept = growth.search(kept, min(threshold, max(explained / _FEWEST_TERMS, least / 2)))
        weights = np.zeros((1, len(self.terms)))
        weights[0, kept] = growth.solve(kept)[0] / growth.norms[kept]
        return weights


class _Growth:
    """Least squares on the Gram matrix of regressors of length 1, a row at a time."""

    def __init__(self, path: GrowthPath, regressors: np.ndarray, targets: np.ndarray) -> None:
        terms, progress = path.terms, path.progress
        self.norms = np.sqrt(np.einsum("ij,ij->j", regressors, regressors), dtype=float) + 1e-12
        self.correlations = targets.astype(regressors.dtype) @ regressors / self.norms
        effects = self.norms / (path.stds + 1e-12)
        sized = np.array([not (term.values_ending or term.is_action_cost) for term in terms])
        typical = np.percentile(effects[sized], 75) if sized.any() else 0
        self.ridge = 1e-5 + sized * _SIZE_PENALTY * np.square(typical / effects)
        self.signs = np.array([term.sign for term in terms])
        self.complexities = np.array([term.complexity for term in terms])
        self.constants = [i for i, term in enumerate(terms) if term.kind == "alive"]
        best = goal_merits(terms, progress).max() * _ENOUGH_PROGRESS or np.inf
        counted = np.array([not term.is_action_cost for term in terms]) / self.norms
        self.gains = progress.gains * counted / best
        self.covariance = progress.covariance * np.outer(counted, counted)
        self.bonus = path.settings.progress_bonus
        self._solved: dict[tuple[int, ...], tuple[np.ndarray, float]] = {}

        @cache
        def row(term: int) -> np.ndarray:
            products = regressors[:, term] @ regressors / (self.norms * self.norms[term])
            products[term] = 1 + self.ridge[term]
            return products

        self.rows = lambda kept: np.reshape([row(term) for term in kept], (-1, len(terms)))

    def solve(self, kept: list[int]) -> tuple[np.ndarray, float]:
        """The weights, and the χ² that they explain."""
        if (key := tuple(kept)) not in self._solved:
            weights = np.linalg.solve(self.rows(kept)[:, kept], self.correlations[kept])
            self._solved[key] = weights, float(weights @ self.correlations[kept])
        return self._solved[key]

    def search(self, kept: list[int], threshold: float) -> list[int]:
        for _ in range(_MOST_MOVES):
            fewer = [[i for i in kept if i != out] for out in kept if out not in self.constants]
            moves = [(self.merit(each, threshold), each) for each in fewer]
            moves += [self.best_addition(each, threshold) for each in (kept, *fewer)]
            merit, changed = max(moves)
            if merit <= self.merit(kept, threshold) + 1e-6:
                break
            kept = changed
        return kept

    def merit(self, kept: list[int], threshold: float) -> float:
        weights, explained = self.solve(kept)
        if (weights * self.signs[kept] < 0).any():
            return -np.inf
        variance = weights @ self.covariance[np.ix_(kept, kept)] @ weights
        bonus = self._bonus(weights @ self.gains[kept], variance)
        return float(explained + bonus - threshold * self.complexities[kept].sum())

    def best_addition(self, kept: list[int], threshold: float) -> tuple[float, list[int]]:
        """Every term is tried at once, by the formula for one more regressor."""
        rows, (weights, explained) = self.rows(kept), self.solve(kept)
        overlaps = np.linalg.solve(rows[:, kept], rows)
        unexplained = self.correlations - weights @ rows
        own = unexplained / np.maximum(1 + self.ridge - (rows * overlaps).sum(axis=0), 1e-6)
        others = weights[:, None] - overlaps * own
        crossed = self.covariance[kept]
        variances = (others * (crossed[:, kept] @ others + 2 * crossed * own)).sum(axis=0)
        variances += own**2 * self.covariance.diagonal()
        merits = explained + own * unexplained
        merits += self._bonus(self.gains[kept] @ others + self.gains * own, variances)
        merits -= threshold * (self.complexities + self.complexities[kept].sum())
        merits[(own * self.signs < 0) | (others.T * self.signs[kept] < 0).any(axis=1)] = -np.inf
        merits[kept] = -np.inf
        best = int(merits.argmax())
        return float(merits[best]), [*kept, best] if merits[best] > -np.inf else kept

    def _bonus(self, gain: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Capped, since a sum of many terms can be made to rise over any log."""
        return self.bonus * np.clip(gain / np.sqrt(np.maximum(variance, 1e-30)), -1, 1)
