"""The compiled passes of a network, and the loops between its matrix products.

NumPy's tanh alone takes longer than the product before it, so these loops fuse it with the bias.
A whole pass is one call without the interpreter lock, so that two networks train side by side.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  The passes' BLAS must be loaded before its threads are limited.
from numba import njit
from numpy.polynomial import Polynomial

# NaN and infinity keep their meaning, so that a diverging run can still be noticed.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}


def kernel(function: Callable) -> Callable:
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # no folder can take the cache, as in a read-only installation
        return njit(**options)(function)


def _tanh_fraction(terms: int) -> tuple[tuple[np.float32, ...], tuple[np.float32, ...]]:
    """P and Q in tanh x ≈ x P(x²) / Q(x²), from Lambert's x / (1 + x² / (3 + x² / (5 + …)))."""
    top, bottom = Polynomial([1.0]), Polynomial([2.0 * terms - 1])
    for odd in range(2 * terms - 3, 0, -2):
        top, bottom = bottom, odd * bottom + Polynomial([0, 1]) * top
    scale = bottom.coef[0]
    return tuple(np.float32(c / scale) for c in top.coef), tuple(
        np.float32(c / scale) for c in bottom.coef
    )


_P, _Q = _tanh_fraction(13)
_SATURATED = np.float32(8.0)
_ZERO, _ONE, _TINY = np.float32(0), np.float32(1), np.float32(1e-30)


@kernel
def _add_bias(values: np.ndarray, bias: np.ndarray) -> None:
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            values[row, column] += bias[column]


@kernel
def add_bias_tanh(values: np.ndarray, bias: np.ndarray) -> None:
    _add_bias(values, bias)
    flat = values.reshape(-1)
    for i in range(len(flat)):
        x = flat[i]
        x = _SATURATED if x > _SATURATED else x
        x = -_SATURATED if x < -_SATURATED else x
        s = x * x
        p = _P[0] + s * (_P[1] + s * (_P[2] + s * (_P[3] + s * (_P[4] + s * (_P[5] + s * _P[6])))))
        q = _Q[0] + s * (_Q[1] + s * (_Q[2] + s * (_Q[3] + s * (_Q[4] + s * (_Q[5] + s * _Q[6])))))
        flat[i] = x * p / q


@kernel
def add_bias_relu(values: np.ndarray, bias: np.ndarray) -> None:
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            x = values[row, column] + bias[column]
            values[row, column] = _ZERO if x < _ZERO else x


@kernel
def _through_tanh(gradient: np.ndarray, output: np.ndarray) -> None:
    flat, outputs = gradient.reshape(-1), output.reshape(-1)
    for i in range(len(flat)):
        flat[i] *= _ONE - outputs[i] * outputs[i]


@kernel
def _through_relu(gradient: np.ndarray, output: np.ndarray) -> None:
    flat, outputs = gradient.reshape(-1), output.reshape(-1)
    for i in range(len(flat)):
        flat[i] = flat[i] if outputs[i] > _ZERO else _ZERO


@kernel
def _matrix(flat: np.ndarray, start: int, rows: int, columns: int) -> np.ndarray:
    return flat[start : start + rows * columns].reshape(rows, columns)


@kernel
def forward(
    parameters: np.ndarray,
    sizes: np.ndarray,
    relu: bool,
    inputs: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """The outputs for `inputs[rows]`. Each row of `values` keeps one layer's, flattened."""
    count, start = len(rows), 0
    below = _matrix(values[0], 0, count, sizes[0])
    for row in range(count):
        for column in range(sizes[0]):
            below[row, column] = inputs[rows[row], column]
    for layer in range(1, len(sizes)):
        weight = _matrix(parameters, start, sizes[layer - 1], sizes[layer])
        start += weight.size + sizes[layer]
        bias = parameters[start - sizes[layer] : start]
        below = np.dot(below, weight, _matrix(values[layer], 0, count, sizes[layer]))
        if layer == len(sizes) - 1:
            _add_bias(below, bias)
        elif relu:
            add_bias_relu(below, bias)
        else:
            add_bias_tanh(below, bias)
    return below


@kernel
def backward(
    parameters: np.ndarray,
    sizes: np.ndarray,
    relu: bool,
    count: int,
    values: np.ndarray,
    deltas: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Fill `gradient`, after the outputs of `forward` were overwritten with ∂loss/∂output."""
    delta, end = _matrix(values[-1], 0, count, sizes[-1]), 0
    for layer in range(1, len(sizes)):
        end += (sizes[layer - 1] + 1) * sizes[layer]
    for layer in range(len(sizes) - 1, 0, -1):
        inputs, outputs = sizes[layer - 1], sizes[layer]
        below = _matrix(values[layer - 1], 0, count, inputs)
        _sum_rows(delta, gradient[end - outputs : end])
        end -= (inputs + 1) * outputs
        np.dot(below.T, delta, _matrix(gradient, end, inputs, outputs))
        if layer > 1:
            weight = _matrix(parameters, end, inputs, outputs)
            delta = np.dot(delta, weight.T, _matrix(deltas[layer % 2], 0, count, inputs))
            if relu:
                _through_relu(delta, below)
            else:
                _through_tanh(delta, below)


@kernel
def _sum_rows(values: np.ndarray, total: np.ndarray) -> None:
    total[:] = 0
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            total[column] += values[row, column]


@kernel
def standardize(rows: np.ndarray, mean: np.ndarray, scale: np.ndarray, limit: float) -> np.ndarray:
    result = np.empty(rows.shape, np.float32)
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            z = (np.float32(rows[row, column]) - mean[column]) * scale[column]
            result[row, column] = limit if z > limit else -limit if z < -limit else z
    return result


@kernel
def forward_raw(
    parameters: np.ndarray,
    sizes: np.ndarray,
    relu: bool,
    observations: np.ndarray,
    mean: np.ndarray,
    scale: np.ndarray,
    limit: float,
) -> np.ndarray:
    """`standardize` and `forward` in one call, which is what acting takes at every step."""
    inputs, count = standardize(observations, mean, scale, limit), len(observations)
    values = np.empty((len(sizes), count * sizes.max()), np.float32)
    return forward(parameters, sizes, relu, inputs, np.arange(count), values)


@kernel
def adam_step(
    parameters: np.ndarray,
    gradient: np.ndarray,
    moments: np.ndarray,
    step: int,
    rate: float,
    max_norm: float,
) -> float:
    """Clip the gradient's norm, then step as torch's Adam does with eps = 1e-5.

    Returns the norm before the clip.
    """
    squares = _ZERO
    for i in range(len(gradient)):
        squares += gradient[i] * gradient[i]
    scale = np.float32(min(1.0, max_norm / (np.sqrt(squares) + 1e-6)))
    size = np.float32(rate / (1 - 0.9**step))
    correction = np.float32(1 / np.sqrt(1 - 0.999**step))
    first, second = moments[0], moments[1]
    for i in range(len(gradient)):
        g = gradient[i] * scale
        first[i] += np.float32(0.1) * (g - first[i])
        second[i] += np.float32(0.001) * (g * g - second[i])
        # A dead unit's moments would decay into subnormal numbers, which are very slow.
        first[i] = _ZERO if abs(first[i]) < _TINY else first[i]
        second[i] = _ZERO if second[i] < _TINY else second[i]
        parameters[i] -= size * first[i] / (np.sqrt(second[i]) * correction + np.float32(1e-5))
    return np.sqrt(squares)


@kernel
def discount_backwards(values: np.ndarray, continues: np.ndarray, factor: float) -> np.ndarray:
    """x_t = values_t + factor · continues_t · x_{t+1}, for each column of an (N, k) array."""
    sums = values.copy()
    for row in range(len(values) - 2, -1, -1):
        if continues[row]:
            for column in range(values.shape[1]):
                sums[row, column] += factor * sums[row + 1, column]
    return sums
