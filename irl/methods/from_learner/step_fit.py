"""The weights w for which each stage's step y_k is η_k ρ G_k w.

η_k is the size of stage k's step. ρ is the relative step size along each group of coordinates: a
network follows some directions faster than others. Both are fitted in turn with w, and so is each
group's noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy import stats

_TINY = 1e-12  # steps and terms have no units here


class Path(Protocol):
    @property
    def penalties(self) -> list[float]: ...

    def __call__(self, regressors: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """From (rows, terms) and (rows,) to one row of weights per penalty, strongest first."""


class Steps(NamedTuple):
    observed: np.ndarray  # y, (pairs of stages, coordinates)
    expected: np.ndarray  # G, (pairs of stages, coordinates, terms)
    groups: np.ndarray  # (coordinates,) counted from 0

    def select(self, terms: Sequence[int]) -> "Steps":
        return self._replace(expected=self.expected.take(terms, axis=2))


@dataclass(frozen=True)
class StepFit:
    weights: np.ndarray
    margins: np.ndarray | None  # half-widths of 95% intervals, given the terms that were kept
    effects: np.ndarray  # how far each term moves the policy
    held_out_score: float | None  # correlation of predicted and observed steps
    evidence: float | None  # that it is positive, in standard errors

    def divided(self, units: np.ndarray | float) -> "StepFit":
        margins = None if self.margins is None else self.margins / units
        return replace(self, weights=self.weights / units, margins=margins)


def fit_steps(steps: Steps, path: Path, rounds: int, folds: int) -> StepFit:
    """A fairly strong penalty fits the step sizes. Held-out stages choose the final one."""
    pilot = len(path.penalties) // 3
    regressors, targets = _weighted(steps, path, pilot, rounds)
    pairs = len(targets)
    weights = path(_flat(regressors), targets.ravel())
    score = evidence = None
    chosen = pilot
    if pairs > 1:
        predicted = _held_out_predictions(regressors, targets, path, folds)
        chosen = int(((predicted - targets) ** 2).sum(axis=(1, 2)).argmin())
        score = float(np.mean(_projections(predicted[chosen], targets) / _norms(targets)))
        # The fitted step sizes depend on every stage, so the test for learning does without them.
        plain = _held_out_predictions(steps.expected, steps.observed, path, folds)[pilot]
        noise = _noise(steps.observed)
        evidence = float(_projections(plain, steps.observed).sum() / (noise * np.sqrt(pairs)))
    best = weights[chosen]
    effects = np.abs(best) * np.linalg.norm(_flat(regressors), axis=0)
    return StepFit(best, _margins(regressors, targets, best), effects, score, evidence)


def _weighted(steps: Steps, path: Path, pilot: int, rounds: int) -> tuple[np.ndarray, np.ndarray]:
    """Regressors and targets with η and ρ applied, in units of each group's misfit."""
    observed, expected, groups = steps
    sizes, group_sizes = np.ones(len(observed)), np.ones(groups.max() + 1)
    counts = np.maximum(np.bincount(groups), 1) * len(observed)
    precision = np.full(len(groups), 1 / max(observed.std(), _TINY))

    def regressors() -> np.ndarray:
        factors = sizes[:, None] * group_sizes[groups] * precision
        return expected * factors.astype(expected.dtype)[:, :, None]

    for _ in range(rounds):
        weights = path(_flat(regressors()), (observed * precision).ravel())[pilot]
        unit = (expected @ weights.astype(expected.dtype)).astype(float)
        if not unit.any():
            break
        predicted = unit * group_sizes[groups] * precision
        sizes = _rescaled(_projections(predicted, observed * precision) / _norms(predicted))
        sized = unit * sizes[:, None]
        gains = np.bincount(groups, (sized * observed).sum(axis=0))
        gains = np.maximum(gains, 0) / (np.bincount(groups, (sized**2).sum(axis=0)) + _TINY)
        misfit = np.bincount(groups, ((observed - sized * gains[groups]) ** 2).sum(axis=0)) / counts
        precision, group_sizes = 1 / np.sqrt(np.maximum(misfit, _TINY))[groups], _rescaled(gains)
    return regressors(), observed * precision


def _held_out_predictions(
    regressors: np.ndarray, targets: np.ndarray, path: Path, folds: int
) -> np.ndarray:
    """Shape (penalties, pairs, coordinates). Each run of stages is predicted from the others."""
    parts = []
    for fold in np.array_split(np.arange(len(targets)), min(folds, len(targets))):
        weights = path(_flat(np.delete(regressors, fold, 0)), np.delete(targets, fold, 0).ravel())
        parts.append(np.moveaxis(regressors[fold] @ weights.T, -1, 0))
    return np.concatenate(parts, axis=1)


def _margins(regressors: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """From the sandwich estimate with each stage as one observation."""
    pairs, kept = len(targets), weights != 0
    if pairs < 3:
        return None
    used = regressors[:, :, kept]
    scores = np.einsum("kct,kc->kt", used, targets - regressors @ weights)
    influences = (scores - scores.mean(axis=0)) @ np.linalg.pinv(_flat(used).T @ _flat(used))
    margins = np.zeros(len(weights))
    margins[kept] = np.sqrt((influences**2).sum(axis=0) * pairs / (pairs - 1))
    return margins * stats.t.ppf(0.975, pairs - 1)


def _noise(observed: np.ndarray) -> float:
    """The standard deviation of the many coordinates in which the policy did not move.

    With fewer states than basis functions, the spare coordinates hold only rounding errors.
    """
    sizes = np.linalg.norm(observed, axis=0)
    measured = observed[:, sizes >= np.sqrt(np.mean(sizes**2)) / 100]
    return max(float(np.median(np.abs(measured))) / stats.norm.ppf(0.75), _TINY)


def _rescaled(sizes: np.ndarray) -> np.ndarray:
    """Non-negative with mean 1: the scale belongs to w, which would otherwise drift to zero."""
    sizes = np.maximum(sizes, 0) + _TINY
    return sizes / sizes.mean()


def _projections(predicted: np.ndarray, observed: np.ndarray) -> np.ndarray:
    return (predicted * observed).sum(axis=1) / _norms(predicted)


def _norms(rows: np.ndarray) -> np.ndarray:
    return np.linalg.norm(rows, axis=1) + _TINY


def _flat(regressors: np.ndarray) -> np.ndarray:
    return regressors.reshape(regressors.shape[0] * regressors.shape[1], -1)
