"""Several ReLU networks of one shape as one batched network, with the backward pass written out."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ..accel import kernels
from ..accel.network import Network


class Ensemble:
    """`offset` + `scale` · network(x) for each member, so that large values need no large weights.

    All members see the same (N, inputs) rows. Outputs and slopes are (members, N, outputs).
    """

    def __init__(
        self,
        members: int,
        sizes: Sequence[int],
        rng: np.random.Generator,
        scale: float = 1.0,
        offset: float = 0.0,
    ) -> None:
        self.members, self.sizes = members, tuple(sizes)
        self.scale, self.offset = np.float32(scale), np.float32(offset)
        count = members * sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
        self.parameters, self.gradient = np.zeros((2, count), np.float32)
        self.moments = np.zeros((2, count), np.float32)
        self.layers, self._gradients = self.split(self.parameters), self.split(self.gradient)
        for member in range(members):
            first = Network(sizes, "relu").initialize(rng, output_gain=0.01)
            for (weights, _), (weight, _) in zip(self.layers, first.layers, strict=True):
                weights[member] = weight

    def split(self, flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views per layer: weights (members, inputs, outputs) and biases (members, outputs)."""
        layers, start = [], 0
        for inputs, outputs in pairwise(self.sizes):
            middle = start + self.members * inputs * outputs
            end = middle + self.members * outputs
            weights = flat[start:middle].reshape(self.members, inputs, outputs)
            layers.append((weights, flat[middle:end].reshape(self.members, outputs)))
            start = end
        return layers

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """The outputs. The other methods refer to the rows of the last call."""
        self._values = [inputs]
        for weights, biases in self.layers[:-1]:
            self._values.append(self._values[-1] @ weights)
            _add_biases_relu(self._values[-1], biases)
        weights, biases = self.layers[-1]
        return (self._values[-1] @ weights + biases[:, None]) * self.scale + self.offset

    def input_slope(self, slope: np.ndarray) -> np.ndarray:
        """∂loss/∂inputs of each member, from ∂loss/∂outputs."""
        return self._slopes(slope)[0] @ self.layers[0][0].mT

    def backward(self, slope: np.ndarray) -> None:
        """Set the gradient from ∂loss/∂outputs."""
        for below, above, (weights, biases) in zip(
            self._values, self._slopes(slope), self._gradients, strict=True
        ):
            np.matmul(below.mT, above, out=weights)
            _sum_rows(above, biases)

    def add_smoothness(self, lipschitz: float, weight: float) -> None:
        """Add the gradient of weight · mean max(0, ‖∇ₓ Σ outputs‖ − lipschitz · √inputs)²."""
        slopes, steepness = self._steepness()
        norms = np.sqrt(np.einsum("mni,mni->mn", steepness, steepness))[..., None]
        excess = np.maximum(norms - lipschitz * self.sizes[0] ** 0.5, 0)
        if excess.any():
            self._penalise(slopes, steepness * (2 * weight * excess / np.maximum(norms, 1e-12)))

    def add_sparsity(self, weight: float) -> None:
        """Add the gradient of weight · (Σᵢ rms ∂ Σ outputs/∂xᵢ)², which favours few inputs."""
        slopes, steepness = self._steepness()
        each = np.sqrt(np.square(steepness).mean(axis=1, keepdims=True))
        total = each.sum(axis=2, keepdims=True)
        self._penalise(slopes, steepness * (2 * weight * total / np.maximum(each, 1e-12)))

    def step(self, number: int, rate: float) -> None:
        """Adam's step, counted from 1."""
        kernels.adam_step(self.parameters, self.gradient, self.moments, number, rate, np.inf)

    def networks(self) -> list[Network]:
        """Copies of the members, without the scale and the offset."""
        networks = [Network(self.sizes, "relu") for _ in range(self.members)]
        for member, network in enumerate(networks):
            for (weight, bias), (weights, biases) in zip(network.layers, self.layers, strict=True):
                weight[:], bias[:] = weights[member], biases[member]
        return networks

    def _steepness(self) -> tuple[list[np.ndarray], np.ndarray]:
        """The slopes of Σ outputs, by each layer's sums and by the inputs."""
        shape = self.members, len(self._values[0]), self.sizes[-1]
        slopes = self._slopes(np.ones(shape, np.float32))
        return slopes, slopes[0] @ self.layers[0][0].mT

    def _penalise(self, slopes: list[np.ndarray], tangent: np.ndarray) -> None:
        """Add the gradient of a mean over the rows, given each term's slope by its steepness."""
        # With the ReLUs held fixed, ∇ₓ is a product of the weights, and no bias enters it.
        tangent = tangent / tangent.shape[1]
        for index, slope in enumerate(slopes):
            self._gradients[index][0][:] += tangent.mT @ slope
            if index + 1 < len(slopes):
                tangent = tangent @ self.layers[index][0]
                kernels.through_relu(tangent, self._values[index + 1])

    def _slopes(self, slope: np.ndarray) -> list[np.ndarray]:
        """∂loss/∂(each layer's sums), first layer first."""
        slopes = [slope * self.scale]
        for (weights, _), values in zip(self.layers[:0:-1], self._values[:0:-1], strict=True):
            # NumPy has no fast matrix product over an axis of length one.
            multiply = np.multiply if weights.shape[-1] == 1 else np.matmul
            slopes.append(multiply(slopes[-1], weights.mT, order="C"))
            kernels.through_relu(slopes[-1], values)
        return slopes[::-1]


@kernels.kernel
def _add_biases_relu(values: np.ndarray, biases: np.ndarray) -> None:
    for member in range(len(values)):
        kernels.add_bias_relu(values[member], biases[member])


@kernels.kernel
def _sum_rows(values: np.ndarray, totals: np.ndarray) -> None:
    for member in range(len(values)):
        kernels.sum_rows(values[member], totals[member])
