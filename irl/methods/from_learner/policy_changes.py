"""How the policy changed from one stage to the next, measured from the logged actions."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ....demos.demos import Demos
from ...accel.likelihood import gaussian_scores
from ...models.policy import log_softmax_by_choice
from ..cloning import Cloner, Examples
from .matching import GradientMatching

_MOST_VARIANCE = 10  # of a basis that was whitened to 1

Frame = tuple[np.ndarray, np.ndarray]  # a hidden layer's mean, and the matrix that whitens it


class Residuals(NamedTuple):
    """Logged actions relative to a clone."""

    basis: np.ndarray  # (N, B): 1, then whitened principal components of its last hidden layer
    scores: np.ndarray  # (N, outputs): E[ε], or one-hot action − π
    log_std_scores: np.ndarray  # (N, outputs): E[ε²] − 1; no columns if discrete


class Change(NamedTuple):
    """Coordinates of a policy step, each in units of its own sampling noise."""

    observed: np.ndarray  # (outputs · B + log_stds,)
    duals: np.ndarray  # (N, B): maps values on the earlier stage's steps to those coordinates
    scores: np.ndarray
    log_std_scores: np.ndarray

    def expected(self, advantages: np.ndarray) -> np.ndarray:
        """The step that each column of centred advantages calls for, shape (coordinates, terms).

        A natural-gradient step tilts the policy to π (1 + ηA), which moves the mean of any
        function f of state and action by η E[fA].
        """
        # Several outputs to a product are faster than one each, and all would take much memory.
        groups = np.array_split(self.scores, -(-self.scores.shape[1] // 8), axis=1)
        weighted = (scores[:, :, None] * self.duals[:, None] for scores in groups)
        rows = [each.reshape(len(advantages), -1).T @ advantages for each in weighted]
        return np.vstack([*rows, self.log_std_scores.T @ advantages])


def policy_changes(
    demos: Demos,
    stages: Iterable[Demos],
    basis_size: int,
    epochs: float,
    settings: GradientMatching,
    seed: int,
    horizon: int = 1,
) -> Iterator[Change]:
    """One change from each stage but the last, to the stage `horizon` later or else to the last.

    Two networks would differ by their fitting errors as much as by the step. So one network is
    fitted to both stages, and the step is the difference of two regressions of its residuals.
    """
    cloner = Cloner(demos, seed)
    for index, (before, after) in enumerate(_pairs(map(cloner.examples, stages), horizon)):
        both = Examples(*map(np.concatenate, zip(before, after, strict=True)))
        train_briefly(cloner, both, epochs * (2 if index == 0 else 1), settings)
        frame = principal_directions(cloner.network.last_hidden(both.inputs[::2]), basis_size)
        fitted = residuals(cloner, both, frame)
        # On a grid, every other step misses half the states, which then lie far from the rest.
        if np.vdot(fitted.basis, fitted.basis) > _MOST_VARIANCE * fitted.basis.size:
            frame = principal_directions(cloner.network.last_hidden(both.inputs), basis_size)
            fitted = residuals(cloner, both, frame)
        yield _change(fitted, len(before.inputs), settings.clone_ridge)


def _pairs(stages: Iterable[Examples], horizon: int) -> Iterator[tuple[Examples, Examples]]:
    waiting: deque[Examples] = deque()
    for stage in stages:
        waiting.append(stage)
        if len(waiting) > horizon:
            yield waiting.popleft(), stage
    while len(waiting) > 1:
        yield waiting.popleft(), waiting[-1]


def train_briefly(
    cloner: Cloner, examples: Examples, epochs: float, settings: GradientMatching
) -> None:
    updates = max(
        int(epochs * len(examples.inputs) / cloner.batch_size), settings.clone_min_updates
    )
    batches = cloner.batches(np.arange(len(examples.inputs)))
    for update in range(updates):
        cloner.step(examples, next(batches), settings.clone_learning_rate * (1 - update / updates))


def principal_directions(hidden: np.ndarray, basis_size: int) -> Frame:
    mean = hidden.mean(axis=0)
    centred = hidden - mean
    variances, directions = np.linalg.eigh((centred.T @ centred).astype(float) / len(hidden))
    whiten = (directions / np.sqrt(np.abs(variances) + 1e-7))[:, ::-1][:, : basis_size - 1]
    return mean, whiten.astype(np.float32)


def residuals(cloner: Cloner, examples: Examples, frame: Frame) -> Residuals:
    hidden = cloner.network.last_hidden(examples.inputs)
    weight, bias = cloner.network.layers[-1]
    outputs = hidden @ weight + bias
    if choices := cloner.choices:
        one_hot = choices.one_hot(choices.actions(examples.targets))
        scores = one_hot - np.exp(log_softmax_by_choice(outputs, choices))
        log_std_scores = np.empty((len(scores), 0), np.float32)
    else:
        scores, log_std_scores = examples.targets - outputs, np.empty_like(outputs)
        gaussian_scores(scores, examples.censored, cloner.network.extra, log_std_scores)
    mean, whiten = frame
    basis = np.hstack([np.ones((len(hidden), 1), np.float32), (hidden - mean) @ whiten])
    return Residuals(basis, scores, log_std_scores)


def regress(fitted: Residuals, ridge: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of the scores on the basis: the coefficients, their covariance, and the errors."""
    count, size = fitted.basis.shape
    gram = (fitted.basis.T @ fitted.basis).astype(float) + ridge * count * np.eye(size)
    covariance = np.linalg.inv(gram)
    coefficients = covariance @ (fitted.basis.T @ fitted.scores)
    return coefficients, covariance, fitted.scores - fitted.basis @ coefficients.astype(np.float32)


def _change(fitted: Residuals, count: int, ridge: float) -> Change:
    halves = [Residuals(*(c[rows] for c in fitted)) for rows in (slice(count), slice(count, None))]
    (first, first_noise, errors), (second, second_noise, errors_after) = (
        regress(half, ridge) for half in halves
    )
    # A triangular whitening keeps the coordinates in the order of the basis.
    whiten = np.linalg.cholesky(np.linalg.inv(first_noise + second_noise))
    # The part of ε² that only reflects a shifted mean is no change of `log_std`.
    before, after = (
        half.log_std_scores - (half.scores**2 - rest**2)[:, : half.log_std_scores.shape[1]]
        for half, rest in zip(halves, (errors, errors_after), strict=True)
    )
    noise = np.sqrt(before.var(axis=0) / len(before) + after.var(axis=0) / len(after)) + 1e-9
    unit = fitted.scores.std(axis=0) + np.float32(1e-6)
    log_std_change = (after.mean(axis=0) - before.mean(axis=0)) / noise
    return Change(
        np.concatenate([(whiten.T @ (second - first) / unit).T.ravel(), log_std_change]),
        halves[0].basis @ (first_noise @ whiten).astype(np.float32),
        errors / unit,
        (before - before.mean(axis=0)) / (noise * count),
    )
