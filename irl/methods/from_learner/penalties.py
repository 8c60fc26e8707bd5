"""Penalised fits of a reward's weights, each for a range of penalties.

Both penalise a weight by how much reward it adds, not only by how much it moves the policy. A
term that is nearly a potential difference hardly moves the policy, so without that it could take
a huge weight to explain a little noise.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, lars_path_gram, ridge_regression

from ....features.generic import Term

_TINY = 1e-12
# A linear term can be chased without bound, so a false one does more harm than a false cost.
_LINEAR_PENALTY = 1.5
_GENEROSITY = 0.85  # the lasso's penalty, as a share of the evidence asked in the end


@dataclass(frozen=True)
class RidgePath:
    """For a user's own features, all of which are kept."""

    ranges: np.ndarray  # of each feature over the log
    penalties: tuple[float, ...] = (1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 1e-4, 1e-6)
    pilot: int = 2

    def __call__(self, regressors: np.ndarray, targets: np.ndarray) -> np.ndarray:
        varies = self.ranges > 0
        units = np.where(varies, self.ranges, 1)
        scaled = regressors / units
        typical = float(np.mean((scaled**2).sum(axis=0)[varies | ~varies.any()])) + _TINY
        fits = [ridge_regression(scaled, targets, penalty * typical) for penalty in self.penalties]
        return np.array(fits) / units


@dataclass(frozen=True)
class SparsePath:
    """For generic terms: a lasso proposes a few, and least squares prunes and weighs them."""

    terms: Sequence[Term]
    spreads: np.ndarray  # of each term within a stage
    # A term is kept when the evidence for it exceeds about this many standard errors.
    penalties: tuple[float, ...] = (6.0, 4.5, 3.5)
    pilot: int = 1

    def __call__(self, regressors: np.ndarray, targets: np.ndarray) -> np.ndarray:
        norms = np.linalg.norm(regressors, axis=0) + _TINY
        unit = regressors.astype(float) / norms
        gram, pulls = unit.T @ unit, unit.T @ targets
        levels, proposals = self._lasso(gram, pulls, norms)
        weights = np.zeros((len(self.penalties), len(norms)))
        for row, penalty in zip(weights, self.penalties, strict=True):
            step = (
                np.searchsorted(-levels, -penalty * _GENEROSITY).clip(1).clip(max=len(levels) - 1)
            )
            if kept := self._prune(
                self._completed(proposals[:, step], pulls), gram, pulls, penalty
            ):
                refit = LinearRegression(fit_intercept=False).fit(unit[:, kept], targets)
                row[kept] = refit.coef_ / norms[kept]
        return weights

    def _lasso(
        self, gram: np.ndarray, pulls: np.ndarray, norms: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Falling penalties, and at each which terms are in, shape (terms, penalties)."""
        is_cost = np.array([term.is_cost for term in self.terms])
        # A term that moves the policy less, for its size, than most terms needs more evidence.
        effects = norms / (self.spreads + _TINY)
        prices = np.maximum(1, np.median(effects) / effects) * np.where(is_cost, 1, _LINEAR_PENALTY)
        prices[[term.kind == "alive" for term in self.terms]] = 1e-2
        # Every term may enter negatively; all but the costs may also enter positively.
        index = np.concatenate([np.arange(len(norms)), np.flatnonzero(~is_cost)])
        factor = np.where(np.arange(len(index)) < len(norms), -1, 1) / prices[index]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # of knots that say the same
            levels, _, coefficients = lars_path_gram(
                pulls[index] * factor,
                gram[np.ix_(index, index)] * factor * factor[:, None],
                n_samples=1,
                alpha_min=self.penalties[-1] * _GENEROSITY,
                method="lasso",
                positive=True,
            )
        picked = np.zeros((len(norms), len(levels)), bool)
        np.logical_or.at(picked, index, coefficients > 0)
        return levels, picked

    def _completed(self, picked: np.ndarray, pulls: np.ndarray) -> list[int]:
        """A main term with its kink at the edge of the data may be a line, so the line competes."""
        strengths = np.abs(pulls) * [term.kind != "alive" for term in self.terms]
        main = picked & (strengths >= strengths.max() / 2)
        bent = {self.terms[i].at for i in np.flatnonzero(main).tolist() if self.terms[i].knot}
        return [
            i
            for i, term in enumerate(self.terms)
            if picked[i] or term.kind == "alive" or (term.kind == "linear" and term.at in bent)
        ]

    def _prune(
        self, kept: list[int], gram: np.ndarray, pulls: np.ndarray, least: float
    ) -> list[int]:
        """Drop the weakest term until all are strong and no cost pays.

        `alive` always stays: its worth decides whether an agent ends its episodes on purpose.
        """
        while kept:
            covariance = np.linalg.inv(gram[np.ix_(kept, kept)] + 1e-8 * np.eye(len(kept)))
            errors = covariance @ pulls[kept] / np.sqrt(np.diag(covariance))
            evidence = [
                np.inf if term.kind == "alive" else -error if term.is_cost else abs(error)
                for term, error in zip([self.terms[i] for i in kept], errors, strict=True)
            ]
            if min(evidence) >= (least if len(kept) > 1 else 0):
                break
            # A kink must show that it is more than its line, and not the line that it is more.
            lines = {self.terms[i].at for i in kept if self.terms[i].kind == "linear"}
            order = [
                (not (self.terms[i].knot and self.terms[i].at in lines and value < least), value)
                for i, value in zip(kept, evidence, strict=True)
            ]
            del kept[order.index(min(order))]
        return kept
