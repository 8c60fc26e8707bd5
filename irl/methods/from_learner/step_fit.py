"""The weights w for which each stage's step y_k is η_k ρ G_k w.

η_k is the size of stage k's step. ρ is how readily the learner moves along each group of
coordinates: a network follows some directions faster than others. Both are fitted in turn with w,
and so is each group's noise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

# From the regressors (rows, terms) and targets to one row of weights per penalty, strongest first.
Path = Callable[[np.ndarray, np.ndarray], np.ndarray]

_ROUNDS = 8
_FOLDS = 5
_TINY = 1e-12


class Steps(NamedTuple):
    observed: np.ndarray  # y, (pairs of stages, coordinates)
    expected: np.ndarray  # G, (pairs of stages, coordinates, terms)
    groups: np.ndarray  # (coordinates,) counted from 0


@dataclass(frozen=True)
class StepFit:
    weights: np.ndarray
    margins: np.ndarray | None  # half-widths of 95% intervals, given the terms that were kept
    effects: np.ndarray  # how far each term moves the policy
    held_out_score: float | None  # correlation of predicted and observed steps
    evidence: float | None  # that it is positive, in standard errors


def fit_steps(steps: Steps, path: Path, pilot: int) -> StepFit:
    """`pilot` is the row of `path` that fits the step sizes. Held-out stages choose the last."""
    regressors, targets = _weighted(steps, path, pilot)
    pairs = len(targets)
    weights = path(_flat(regressors), targets.ravel())
    score = evidence = None
    chosen = pilot
    if pairs > 1:
        predicted = _held_out_predictions(regressors, targets, path)
        chosen = int(((predicted - targets) ** 2).sum(axis=(1, 2)).argmin())
        score = float(np.mean(_projections(predicted[chosen], targets) / _norms(targets)))
        # The fitted step sizes have seen every stage, so the test for learning does without them.
        plain = _held_out_predictions(steps.expected, steps.observed, path)[pilot]
        noise = max(float(np.median(np.abs(steps.observed))) / stats.norm.ppf(0.75), _TINY)
        evidence = float(_projections(plain, steps.observed).sum() / (noise * np.sqrt(pairs)))
    best = weights[chosen]
    effects = np.abs(best) * np.linalg.norm(_flat(regressors), axis=0)
    return StepFit(best, _margins(regressors, targets, best), effects, score, evidence)


def _weighted(steps: Steps, path: Path, pilot: int) -> tuple[np.ndarray, np.ndarray]:
    """Regressors and targets with η and ρ applied, in units of each group's misfit."""
    observed, expected, groups = steps
    sizes, paces = np.ones(len(observed)), np.ones(groups.max() + 1)
    counts = np.maximum(np.bincount(groups), 1) * len(observed)
    precision = np.full(len(groups), 1 / max(observed.std(), _TINY))
    for _ in range(_ROUNDS):
        regressors = expected * (sizes[:, None] * paces[groups] * precision)[:, :, None]
        unit = expected @ path(_flat(regressors), (observed * precision).ravel())[pilot]
        if not unit.any():
            break
        paced = unit * paces[groups] * precision
        sizes = _rescaled(_projections(paced, observed * precision) / _norms(paced))
        sized = unit * sizes[:, None]
        slopes = np.bincount(groups, (sized * observed).sum(axis=0))
        slopes = np.maximum(slopes, 0) / (np.bincount(groups, (sized**2).sum(axis=0)) + _TINY)
        misfit = (
            np.bincount(groups, ((observed - sized * slopes[groups]) ** 2).sum(axis=0)) / counts
        )
        precision, paces = 1 / np.sqrt(np.maximum(misfit, _TINY))[groups], _rescaled(slopes)
    return expected * (sizes[:, None] * paces[groups] * precision)[:, :, None], observed * precision


def _held_out_predictions(regressors: np.ndarray, targets: np.ndarray, path: Path) -> np.ndarray:
    """Shape (penalties, pairs, coordinates). Each run of stages is predicted from the others."""
    parts = []
    for fold in np.array_split(np.arange(len(targets)), min(_FOLDS, len(targets))):
        weights = path(_flat(np.delete(regressors, fold, 0)), np.delete(targets, fold, 0).ravel())
        parts.append(np.moveaxis(regressors[fold] @ weights.T, -1, 0))
    return np.concatenate(parts, axis=1)


def _margins(regressors: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """From the sandwich estimate with each stage as one observation."""
    pairs, kept = len(targets), weights != 0
    if pairs < 3:
        return None
    used = regressors[:, :, kept]
    pulls = np.einsum("kct,kc->kt", used, targets - regressors @ weights)
    shifts = (pulls - pulls.mean(axis=0)) @ np.linalg.pinv(_flat(used).T @ _flat(used))
    margins = np.zeros(len(weights))
    margins[kept] = np.sqrt((shifts**2).sum(axis=0) * pairs / (pairs - 1))
    return margins * stats.t.ppf(0.975, pairs - 1)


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
