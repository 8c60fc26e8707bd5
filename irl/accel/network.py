"""A multilayer perceptron on one flat parameter vector, with its backward pass written out."""

import copy
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from ...errors import unknown
from . import kernels

ACTIVATIONS = {"tanh": kernels.add_bias_tanh, "relu": kernels.add_bias_relu}
# Longer inputs go through in pieces that stay in the processor's cache.
_CHUNK, _CHUNK_NUMBERS = 2048, 2**22


class Network:
    """Layers of the given `sizes`, linear at the end, and `extra` free parameters after them."""

    reserved = 0  # parameters before the layers', which belong to an encoder
    memory = 0  # units of an encoder's GRU

    def __init__(self, sizes: Sequence[int], activation: str = "tanh", extra: int = 0) -> None:
        if activation not in ACTIVATIONS:
            raise unknown("activation", activation, ACTIVATIONS)
        self.sizes = tuple(sizes)
        self.activation = activation
        count = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
        self.parameters = np.zeros(self.reserved + count + extra, np.float32)
        self.layers, self.extra = self.split(self.parameters)

    def split(self, flat: Any) -> tuple[list[tuple[Any, Any]], Any]:
        """Views of an array or tensor: (weight (inputs, outputs), bias) per layer, and the rest."""
        layers, start = [], self.reserved
        for inputs, outputs in pairwise(self.sizes):
            end = start + inputs * outputs
            layers.append((flat[start:end].reshape(inputs, outputs), flat[end : end + outputs]))
            start = end + outputs
        return layers, flat[start:]

    def initialize(self, rng: np.random.Generator, output_gain: float) -> "Network":
        """Orthogonal weights, as in Stable-Baselines3."""
        for index, (weight, _) in enumerate(self.layers):
            q, r = np.linalg.qr(rng.standard_normal((max(weight.shape), min(weight.shape))))
            q *= np.sign(np.diag(r))
            gain = output_gain if index == len(self.layers) - 1 else math.sqrt(2)
            weight[:] = gain * (q if q.shape == weight.shape else q.T)
        return self

    def copy(self) -> "Network":
        return copy.copy(self)

    def rearranged(self, order: np.ndarray, space: spaces.Space) -> "Network":
        """A copy that takes `rows[:, order]`, which lie in `space`, in place of `rows`."""
        network = self.copy()
        network.layers[0][0][: len(order)] = self.layers[0][0][order]
        return network

    @property
    def layout(self) -> tuple[np.ndarray, np.ndarray, bool]:
        """The network as the compiled passes take it."""
        return self.parameters, np.array(self.sizes), self.activation == "relu"

    def trainer(self, batch_size: int) -> "Trainer":
        return Trainer(self, batch_size)

    def encode(self, parameters: Any, inputs: Any) -> Any:
        """The first layer's inputs, in torch, if the network had these `parameters`."""
        return inputs

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would turn the layers from views into copies.
        return Network, (self.sizes, self.activation, len(self.extra)), self.parameters

    def __setstate__(self, parameters: np.ndarray) -> None:
        self.parameters[:] = parameters

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Outputs for float32 rows."""
        if len(inputs) > (rows := min(_CHUNK, _CHUNK_NUMBERS // inputs.shape[1] + 1)):
            starts = range(0, len(inputs), rows)
            return np.concatenate([self(inputs[start : start + rows]) for start in starts])
        weight, bias = self.layers[-1]
        return self.last_hidden(inputs).dot(weight) + bias

    def last_hidden(self, inputs: np.ndarray) -> np.ndarray:
        activate = ACTIVATIONS[self.activation]
        for weight, bias in self.layers[:-1]:
            inputs = inputs.dot(weight)
            activate(inputs, bias)
        return inputs


class Trainer:
    """Backpropagation and Adam for one plain network, in buffers that are allocated once."""

    def __init__(self, network: Network, batch_size: int) -> None:
        self.network = network
        self.gradient = np.zeros_like(network.parameters)
        self.extra_gradient = network.split(self.gradient)[1]
        self.moments = np.zeros((2, len(self.gradient)), np.float32)
        self.steps = 0
        self.grad_norm: float | None = None  # of the last step, before its clip
        self._shape = network.layout[1:]
        room = batch_size * max(network.sizes)
        self._values = np.empty((len(network.sizes), room), np.float32)
        self._deltas = np.empty((2, room), np.float32)  # ∂loss/∂sums of two layers in turn

    def forward(self, inputs: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """The outputs for `inputs[rows]`. Overwrite them with ∂loss/∂output before `backward`."""
        rows = np.arange(len(inputs)) if rows is None else rows
        self._count = len(rows)
        return kernels.forward(self.network.parameters, *self._shape, inputs, rows, self._values)

    def backward(self) -> None:
        buffers = self._values, self._deltas, self.gradient
        kernels.backward(self.network.parameters, *self._shape, self._count, *buffers)

    def step(self, rate: float, max_norm: float = math.inf) -> None:
        self.steps += 1
        arrays = self.network.parameters, self.gradient, self.moments
        self.grad_norm = kernels.adam_step(*arrays, self.steps, rate, max_norm)

    def state(self, name: str) -> dict[str, np.ndarray]:
        return {
            name: self.network.parameters,
            f"{name}.moments": self.moments,
            f"{name}.steps": np.array([self.steps]),
        }

    def restore(self, state: dict[str, np.ndarray], name: str) -> None:
        self.network.parameters[:] = state[name]
        self.moments[:] = state[f"{name}.moments"]
        self.steps = state[f"{name}.steps"].item()
