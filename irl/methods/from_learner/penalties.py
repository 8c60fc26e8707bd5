"""Penalised fits of a reward's weights, each for a range of penalties, strongest first.

Both penalise a weight by how much reward it adds, not only by how much it moves the policy. A
term that is nearly a potential difference hardly moves the policy, so without that it could take
a huge weight to explain a little noise. The terms come in units of their own, of about 1.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, lars_path_gram, ridge_regression

from ....features.generic import Term
from .matching import GradientMatching

_TINY = 1e-12


@dataclass(frozen=True)
class RidgePath:
    """For a user's own features, all of which are kept."""

    ranges: np.ndarray  # of each feature over the log
    sizes: np.ndarray  # which stand in for the range of a constant
    settings: GradientMatching

    @property
    def penalties(self) -> list[float]:
        return sorted(self.settings.ridge_penalties, reverse=True)

    def __call__(self, regressors: np.ndarray, targets: np.ndarray) -> np.ndarray:
        varies = self.ranges > 0
        units = np.select([varies, self.sizes > 0], [self.ranges, self.sizes], 1)
        scaled = regressors.astype(float) / units
        typical = float(np.mean((scaled**2).sum(axis=0)[varies | ~varies.any()])) + _TINY
        fits = [ridge_regression(scaled, targets, penalty * typical) for penalty in self.penalties]
        return np.array(fits) / units


@dataclass(frozen=True)
class SparsePath:
    """For generic terms: a lasso proposes a few, and least squares prunes and weighs them."""

    terms: Sequence[Term]
    stds: np.ndarray  # of each term within a stage
    settings: GradientMatching

    @property
    def penalties(self) -> list[float]:
        """A term is kept when the evidence for it exceeds about this many standard errors."""
        return sorted(self.settings.lasso_penalties, reverse=True)

    def __call__(self, regressors: np.ndarray, targets: np.ndarray) -> np.ndarray:
        norms = np.linalg.norm(regressors, axis=0) + _TINY
        unit = regressors.astype(float) / norms
        gram, correlations = unit.T @ unit, unit.T @ targets
        levels, proposals = self._lasso(gram, correlations, norms)
        weights = np.zeros((len(self.penalties), len(norms)))
        for row, penalty in zip(weights, self.penalties, strict=True):
            step = int(np.searchsorted(-levels, -penalty * self.settings.lasso_slack))
            picked = proposals[:, min(max(step, 1), len(levels) - 1)]
            proposed = self._completed(picked, correlations)
            if kept := self._prune(proposed, gram, correlations, penalty):
                refit = LinearRegression(fit_intercept=False).fit(unit[:, kept], targets)
                row[kept] = refit.coef_ / norms[kept]
        return weights

    def _lasso(
        self, gram: np.ndarray, correlations: np.ndarray, norms: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Falling penalties, and at each which terms are in, shape (terms, penalties)."""
        is_cost = np.array([term.is_cost for term in self.terms])
        # A term that moves the policy less, for its size, than most terms needs more evidence.
        effects = norms / (self.stds + _TINY)
        penalty_weights = np.maximum(1, np.median(effects) / effects)
        # A linear term can be chased without bound, so a false one does more harm than a cost.
        penalty_weights[~is_cost] *= self.settings.linear_penalty
        penalty_weights[[term.kind == "alive" for term in self.terms]] = self.settings.alive_penalty
        # Every term may enter negatively; all but the costs may also enter positively.
        index = np.concatenate([np.arange(len(norms)), np.flatnonzero(~is_cost)])
        factor = np.where(np.arange(len(index)) < len(norms), -1, 1) / penalty_weights[index]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # of knots that say the same
            levels, _, coefficients = lars_path_gram(
                correlations[index] * factor,
                gram[np.ix_(index, index)] * factor * factor[:, None],
                n_samples=1,
                alpha_min=self.penalties[-1] * self.settings.lasso_slack,
                method="lasso",
                positive=True,
            )
        picked = np.zeros((len(norms), len(levels)), bool)
        np.logical_or.at(picked, index, coefficients > 0)
        return levels, picked

    def _completed(self, picked: np.ndarray, correlations: np.ndarray) -> list[int]:
        """A main term with its knot at the edge of the data may be a line, so the line competes."""
        strengths = np.abs(correlations) * [term.kind != "alive" for term in self.terms]
        main = np.flatnonzero(picked & (strengths >= strengths.max() / 2)).tolist()
        knotted = {self.terms[i].at for i in main if self.terms[i].has_knot}
        return [
            i
            for i, term in enumerate(self.terms)
            if picked[i] or term.kind == "alive" or (term.kind == "linear" and term.at in knotted)
        ]

    def _prune(
        self, kept: list[int], gram: np.ndarray, correlations: np.ndarray, least: float
    ) -> list[int]:
        """Drop the weakest term until all are strong and no cost has a positive weight.

        `alive` always stays: its weight decides whether an agent ends its episodes on purpose.
        """
        while kept:
            terms = [self.terms[i] for i in kept]
            covariance = np.linalg.inv(gram[np.ix_(kept, kept)] + 1e-8 * np.eye(len(kept)))
            z_scores = covariance @ correlations[kept] / np.sqrt(np.diag(covariance))
            evidence = [
                np.inf if term.kind == "alive" else -z if term.is_cost else abs(z)
                for term, z in zip(terms, z_scores, strict=True)
            ]
            if min(evidence) >= (least if len(kept) > 1 else 0):
                break
            # A knot must show that it is more than its line, and not the line that it is more.
            lines = {term.at for term in terms if term.kind == "linear"}
            order = [
                (not (term.has_knot and term.at in lines and value < least), value)
                for term, value in zip(terms, evidence, strict=True)
            ]
            del kept[order.index(min(order))]
        return kept
