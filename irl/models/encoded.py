"""A network behind an encoder. It keeps one flat parameter vector, so it trains as any other."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from ...demos.layout import Layout
from ..accel.network import Network, Trainer
from .encoders import Encoder, RecurrentEncoder


class EncodedNetwork(Network):
    """The encoder's parameters come first. `sizes[0]` is the width of its code."""

    def __init__(
        self,
        space: spaces.Space,
        later_sizes: Sequence[int],
        activation: str,
        extra: int = 0,
        appended: int = 0,
        memory: int = 0,
    ) -> None:
        self._arguments = space, tuple(later_sizes), activation, extra, appended, memory
        self.memory = memory
        present = Encoder(Layout.of(space), appended)
        self.encoder = RecurrentEncoder(present, memory) if memory else present
        self.reserved = sum(each.numel() for each in self.encoder.parameters())
        super().__init__((self.encoder.width, *later_sizes), activation, extra)
        # The module's parameters become views of the vector.
        own = torch.from_numpy(self.parameters[: self.reserved])
        torch.nn.utils.vector_to_parameters(own, self.encoder.parameters())

    def initialize(self, rng: np.random.Generator, output_gain: float) -> Network:
        for name, parameter in self.encoder.named_parameters():
            if parameter.ndim > 1:
                gain = 1 if name.startswith("memory") else 2
                std = math.sqrt(gain / parameter[0].numel())
                parameter.detach().numpy()[:] = rng.normal(0, std, parameter.shape)
        return super().initialize(rng, output_gain)

    def __reduce__(self) -> tuple[Any, ...]:
        return EncodedNetwork, self._arguments, self.parameters

    def rearranged(self, order: np.ndarray, space: spaces.Space) -> Network:
        network = EncodedNetwork(space, *self._arguments[1:])
        network.parameters[:] = self.parameters
        ours, theirs = (getattr(each.encoder, "present", each.encoder) for each in (self, network))
        code = theirs.take_over(ours, order)
        network.layers[0][0][: len(code)] = self.layers[0][0][code]
        if self.memory:
            weights = self.encoder.get_parameter("memory.weight_ih_l0").detach()
            network.encoder.get_parameter("memory.weight_ih_l0").detach().copy_(weights[:, code])
        return network

    def last_hidden(self, inputs: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return super().last_hidden(self.encoder(torch.from_numpy(inputs)).numpy())

    def step(self, inputs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With a memory: the outputs for one more step of each episode, and the new state."""
        with torch.no_grad():
            code = self.encoder(torch.from_numpy(inputs)[:, None], torch.from_numpy(state)[None])
        weight, bias = self.layers[-1]
        return super().last_hidden(code.numpy()) @ weight + bias, code.numpy()[:, -self.memory :]

    def encode(self, parameters: Any, inputs: Any) -> Any:
        named = dict(self.encoder.named_parameters())
        pieces = parameters[: self.reserved].split([each.numel() for each in named.values()])
        given = {
            name: piece.reshape(each.shape)
            for (name, each), piece in zip(named.items(), pieces, strict=True)
        }
        return torch.func.functional_call(self.encoder, given, inputs)

    def trainer(self, batch_size: int) -> Trainer:
        return EncodedTrainer(self, batch_size)


class EncodedTrainer(Trainer):
    network: EncodedNetwork

    def forward(self, inputs: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        self._code = self.network.encoder(
            torch.from_numpy(inputs if rows is None else inputs[rows])
        )
        return super().forward(self._code.detach().numpy())

    def backward(self, hidden_slope: np.ndarray | None = None, weights: bool = True) -> None:
        super().backward(hidden_slope, weights)
        if weights:
            slope, own = (
                torch.from_numpy(self.input_slope()),
                list(self.network.encoder.parameters()),
            )
            pieces = torch.autograd.grad(self._code, own, slope)
            self.gradient[: self.network.reserved] = torch.cat(
                [p.flatten() for p in pieces]
            ).numpy()
