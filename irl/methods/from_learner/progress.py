"""How much the learner gained in each term over its log.

This needs no model of how it learned. It tells less than the steps do, since much changes along
with what a learner pursues, but it is measured far more exactly.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ....demos.demos import Demos

_SEGMENT = 64  # steps
_RIDGE = 0.02  # of a term's variance, so that no sum of terms can cancel all of its noise
_ALIKE = 0.8  # the correlation from which two terms count as one goal


@dataclass(frozen=True)
class Progress:
    gains: np.ndarray  # (terms,) a step, along a line through all the stages
    covariance: np.ndarray  # of the terms' means over segments of the log
    last: np.ndarray  # the terms' means in the last stage

    @classmethod
    def of(
        cls, stages: Sequence[Demos], values: Callable[[Demos], np.ndarray], gamma: float
    ) -> "Progress":
        """Where a share h of steps terminate, a term with mean m is worth m / (h + 1 − γ)."""
        worths, horizons, covariance = [], [], np.zeros(())
        for stage in stages:
            terms = values(stage)
            horizons.append(1 / (stage.terminated.mean() + max(1 - gamma, 1e-3)))
            worths.append(terms.mean(axis=0, dtype=float) * horizons[-1])
            terms[stage.terminated] -= worths[-1]
            length = min(_SEGMENT, max(len(terms) // 8, 1))
            whole = terms[: len(terms) // length * length]
            means = whole.reshape(-1, length, terms.shape[1]).mean(axis=1, dtype=float)
            covariance = covariance + np.atleast_2d(np.cov(means.T)) / len(stages)
        changes = np.diff(worths, axis=0) / np.convolve(horizons, [0.5, 0.5], "valid")[:, None]
        curves = np.cumsum([0 * changes[0], *changes], axis=0)
        curves -= curves.mean(axis=0)
        time = np.sqrt(np.linspace(0, 1, len(stages)))  # a learner gains most at first
        gains = (time - time.mean()) @ curves / (len(stages) * time.var())
        covariance = covariance + curves.T @ curves / len(stages)
        covariance = covariance + np.diag(_RIDGE * covariance.diagonal() + 1e-12)
        return cls(gains, covariance, worths[-1] / horizons[-1])

    @property
    def ratios(self) -> np.ndarray:
        """Each term's gain in its standard deviations."""
        return self.gains / np.sqrt(self.covariance.diagonal())

    def ratio(self, weights: np.ndarray) -> float:
        return float(weights @ self.gains / np.sqrt(weights @ self.covariance @ weights + 1e-30))

    def select(self, terms: Sequence[int]) -> "Progress":
        covariance = self.covariance[np.ix_(terms, terms)]
        return Progress(self.gains[terms], covariance, self.last[terms])

    def goals(self, merits: np.ndarray, count: int) -> list[int]:
        """Up to `count` terms of positive merit, the greatest first, and no two alike."""
        stds = np.sqrt(self.covariance.diagonal())
        chosen: list[int] = []
        for term in np.argsort(-merits, kind="stable").tolist():
            likeness = np.abs(self.covariance[term, chosen]) / (stds[term] * stds[chosen])
            if merits[term] > 0 and len(chosen) < count and not (likeness > _ALIKE).any():
                chosen.append(term)
        return chosen
