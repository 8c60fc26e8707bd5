"""The likelihood of logged actions under a policy, with its gradient written out.

An action logged at a bound after clipping says only that the sample lay beyond the bound. Its
likelihood is that tail's mass, and its residual ε = (a − μ) / σ is known only in expectation.
"""

import math

import numpy as np
from gymnasium import spaces

from ...demos.demos import Demos
from .kernels import kernel
from .network import Network

_HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)


class FusedSteps:
    """The cloner's steps for a plain network. `methods.cloning_loss` is their twin in torch."""

    def __init__(
        self, network: Network, edges: np.ndarray, batch_size: int, least_log_std: float
    ) -> None:
        self.network, self.trainer = network, network.trainer(batch_size)
        self._edges, self._least_log_std = edges, least_log_std

    def step(
        self,
        inputs: np.ndarray,
        targets: np.ndarray,
        censored: np.ndarray,
        rows: np.ndarray,
        rate: float,
    ) -> None:
        self._gradient(self.trainer.forward(inputs, rows), targets[rows], censored[rows])
        self.trainer.backward()
        self.trainer.step(rate)
        np.maximum(self.network.extra, self._least_log_std, out=self.network.extra)

    def loss(self, inputs: np.ndarray, targets: np.ndarray, censored: np.ndarray) -> float:
        return self._gradient(self.network(inputs), targets, censored)

    def weights(self) -> np.ndarray:
        return self.network.parameters.copy()

    def restore(self, weights: np.ndarray) -> None:
        self.network.parameters[:] = weights

    def _gradient(self, outputs: np.ndarray, targets: np.ndarray, censored: np.ndarray) -> float:
        if len(self._edges):
            return categorical_gradient(outputs, targets, self._edges)
        log_std = self.network.extra
        return gaussian_gradient(outputs, targets, censored, log_std, self.trainer.extra_gradient)


def censoring(demos: Demos) -> np.ndarray:
    """Shaped as the actions: +1 where one was clipped at its upper bound, −1 at its lower, or 0."""
    space = demos.action_space
    if not (demos.clipped and isinstance(space, spaces.Box)):
        return np.zeros(demos.actions.shape, np.int8)
    low, high = space.low.ravel(), space.high.ravel()
    return ((demos.actions >= high).astype(np.int8) - (demos.actions <= low)) * (low < high)


@kernel
def _tail(bound: float) -> tuple[float, float]:
    """ln P(ε > bound) and E[ε | ε > bound] for a standard normal ε."""
    log_density = -0.5 * bound * bound - _HALF_LOG_TAU
    if bound > 25:
        return log_density - math.log(bound), bound + 1 / bound
    log_mass = math.log(0.5 * math.erfc(bound / math.sqrt(2)))
    return log_mass, math.exp(log_density - log_mass)


@kernel
def gaussian_scores(
    residuals: np.ndarray, censored: np.ndarray, log_std: np.ndarray, std_scores: np.ndarray
) -> float:
    """The summed −ln likelihood. Turns a − μ into E[ε], and fills `std_scores` with E[ε²] − 1."""
    precision = np.exp(-log_std)
    loss = 0.0
    for i in range(residuals.shape[0]):
        for j in range(residuals.shape[1]):
            z, side = residuals[i, j] * precision[j], censored[i, j]
            if side == 0:
                loss += 0.5 * z * z + log_std[j] + _HALF_LOG_TAU
                residuals[i, j], std_scores[i, j] = z, z * z - 1
            else:
                log_mass, mean = _tail(np.float64(side * z))
                loss -= log_mass
                residuals[i, j], std_scores[i, j] = side * mean, side * z * mean
    return loss


@kernel
def gaussian_gradient(
    means: np.ndarray,
    actions: np.ndarray,
    censored: np.ndarray,
    log_std: np.ndarray,
    log_std_gradient: np.ndarray,
) -> float:
    """The mean −ln likelihood. `means` is overwritten with its gradient."""
    count, width = means.shape
    residuals, std_scores = actions - means, np.empty_like(means)
    loss = gaussian_scores(residuals, censored, log_std, std_scores)
    factor = -np.exp(-log_std) / count
    log_std_gradient[:] = 0
    for i in range(count):
        for j in range(width):
            means[i, j] = residuals[i, j] * factor[j]
            log_std_gradient[j] -= std_scores[i, j] / count
    return loss / count


@kernel
def categorical_gradient(logits: np.ndarray, actions: np.ndarray, edges: np.ndarray) -> float:
    """The mean −ln likelihood of (N, choices) actions. `logits` becomes its gradient."""
    count, loss = len(logits), 0.0
    for i in range(count):
        for choice in range(len(edges) - 1):
            row, action = logits[i, edges[choice] : edges[choice + 1]], actions[i, choice]
            largest, total = row.max(), 0.0
            for j in range(len(row)):
                total += math.exp(row[j] - largest)
            normalizer = largest + math.log(total)
            loss += normalizer - row[action]
            for j in range(len(row)):
                row[j] = (math.exp(row[j] - normalizer) - (j == action)) / count
    return loss / count
