"""The likelihood of logged actions under a policy, with its gradient written out.

An action logged at a bound after clipping says only that the sample lay beyond the bound. Its
likelihood is that tail's mass, and its residual ε = (a − μ) / σ is known only in expectation.
"""

import math

import numpy as np
from gymnasium import spaces

from ...demos.demos import Demos
from .kernels import kernel

_HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)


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
    residuals: np.ndarray, censored: np.ndarray, log_std: np.ndarray, spreads: np.ndarray
) -> float:
    """Turn a − μ into E[ε], fill `spreads` with E[ε²] − 1, and return the summed −ln likelihood."""
    precision = np.exp(-log_std)
    loss = 0.0
    for i in range(residuals.shape[0]):
        for j in range(residuals.shape[1]):
            z, side = residuals[i, j] * precision[j], censored[i, j]
            if side == 0:
                loss += 0.5 * z * z + log_std[j] + _HALF_LOG_TAU
                residuals[i, j], spreads[i, j] = z, z * z - 1
            else:
                log_mass, mean = _tail(np.float64(side * z))
                loss -= log_mass
                residuals[i, j], spreads[i, j] = side * mean, side * z * mean
    return loss


@kernel
def gaussian_slopes(
    means: np.ndarray,
    actions: np.ndarray,
    censored: np.ndarray,
    log_std: np.ndarray,
    log_std_gradient: np.ndarray,
) -> float:
    """The mean −ln likelihood. `means` is overwritten with its gradient."""
    count, width = means.shape
    residuals, spreads = actions - means, np.empty_like(means)
    loss = gaussian_scores(residuals, censored, log_std, spreads)
    factor = -np.exp(-log_std) / count
    log_std_gradient[:] = 0
    for i in range(count):
        for j in range(width):
            means[i, j] = residuals[i, j] * factor[j]
            log_std_gradient[j] -= spreads[i, j] / count
    return loss / count


@kernel
def categorical_slopes(logits: np.ndarray, actions: np.ndarray, edges: np.ndarray) -> float:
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
