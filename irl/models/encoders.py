"""Torch layers that read images, graphs and a history, and the network that has them in front."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from ...demos.layout import Graph, Image, Layout
from ..accel.network import Network

_CHANNELS = (16, 32)  # of the first convolution, and of the others
_LAST_SIDE = 6
_GRAPH_UNITS = 32


class ImageEncoder(nn.Module):
    """Halves the picture until it is small. Channels are the shorter of its two outer axes.

    The `context` columns, such as a goal, scale each channel of the result, so that they choose
    what to look at (Chaplot et al., 2018).
    """

    def __init__(self, image: Image, context: list[int]) -> None:
        super().__init__()
        self.columns, self.context = image.columns, context
        self.shape = image.shape if len(image.shape) == 3 else (*image.shape, 1)
        self.channels_last = image.channels_last
        channels, *sides = (self.shape[2], *self.shape[:2]) if self.channels_last else self.shape
        self.layers = nn.Sequential()
        while not len(self.layers) or max(sides) > _LAST_SIDE:
            outputs = _CHANNELS[bool(len(self.layers))]
            convolution = nn.Conv2d(channels, outputs, 3, stride=2, padding=1)
            self.layers.extend([convolution, nn.ReLU(inplace=True)])
            channels, sides = outputs, [(side + 1) // 2 for side in sides]
        self.gate = nn.Linear(len(context), channels) if context else None
        self.width = channels * math.prod(sides)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        images = rows[:, self.columns].reshape(-1, *self.shape)
        if not self.channels_last:  # torch convolves faster with the channels last in memory
            images = images.permute(0, 2, 3, 1).contiguous()
        maps = self.layers(images.permute(0, 3, 1, 2))
        if self.gate:
            maps = maps * 2 * self.gate(rows[:, self.context]).sigmoid()[:, :, None, None]
        return maps.flatten(1)


class GraphEncoder(nn.Module):
    """Two layers ReLU(Δ^−½ (A + I) Δ^−½ H W), then the mean over the nodes that are present."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph, self.columns, self.width = graph, graph.nodes, _GRAPH_UNITS
        self.layers = nn.ModuleList(
            nn.Linear(inputs, _GRAPH_UNITS) for inputs in (graph.node_width, _GRAPH_UNITS)
        )

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        present = rows[:, self.graph.mask, None] != 0
        count = present.shape[1]
        links = rows[:, self.graph.adjacency].reshape(-1, count, count)
        links = links * (present & present.mT) + torch.eye(count, device=rows.device)
        scale = links.abs().sum(2, keepdim=True).clamp(min=1e-6).rsqrt()
        links = scale * links * scale.mT
        values = rows[:, self.graph.nodes].reshape(len(rows), count, -1)
        for layer in self.layers:
            values = layer(links @ values).relu()
        return (values * present).sum(1) / present.sum(1).clamp(min=1)


class Encoder(nn.Module):
    """Codes of the images and graphs, then the other columns as they are.

    A row may carry `appended` numbers after its observation, such as a critic's action.
    """

    def __init__(self, layout: Layout, appended: int = 0) -> None:
        super().__init__()
        size, plain = len(layout.plain), layout.plain.nonzero()[0].tolist()
        parts: list[ImageEncoder | GraphEncoder] = [ImageEncoder(i, plain) for i in layout.images]
        parts += map(GraphEncoder, layout.graphs)
        self.parts = nn.ModuleList(parts)
        self.plain = [*plain, *range(size, size + appended)]
        self.width = sum(part.width for part in parts) + len(self.plain)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.cat([*(part(rows) for part in self.parts), rows[:, self.plain]], dim=1)

    def take_over(self, other: "Encoder", order: np.ndarray) -> np.ndarray:
        """Copy the weights of `other`, whose `rows[:, order]` are this encoder's rows.

        Returns the index that turns its code into this one's.
        """
        theirs: list[Any] = list(other.parts)
        ours: list[Any] = list(self.parts)
        edges = np.cumsum([0, *(part.width for part in theirs)])
        sources = [order[column] if column < len(order) else column for column in self.plain]
        plain = np.searchsorted(other.plain, sources)
        code = []
        for part in ours:
            index = [each.columns.start for each in theirs].index(order[part.columns.start])
            weights = theirs[index].state_dict()
            if "gate.weight" in weights:
                weights["gate.weight"] = weights["gate.weight"][:, plain[: len(part.context)]]
            part.load_state_dict(weights)
            code.append(np.arange(edges[index], edges[index + 1]))
        return np.concatenate([*code, edges[-1] + plain])


class RecurrentEncoder(nn.Module):
    """Each step's code, and beside it the state of a GRU that has read the codes so far."""

    def __init__(self, present: Encoder, units: int) -> None:
        super().__init__()
        self.present = present
        self.memory = nn.GRU(present.width, units, batch_first=True)
        self.width = present.width + units

    def forward(self, windows: torch.Tensor, state: torch.Tensor | None = None) -> torch.Tensor:
        """From (windows, steps, inputs) to one row for each step of each window."""
        codes = self.present(windows.flatten(0, 1)).unflatten(0, windows.shape[:2])
        return torch.cat([codes, self.memory(codes, state)[0]], dim=2).flatten(0, 1)

    def step(self, rows: torch.Tensor, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The codes of one more step of each episode, and the new states."""
        codes = self(rows[:, None], states[None])
        return codes, codes[:, -self.memory.hidden_size :]


class EncodedNetwork(Network):
    """It keeps one flat vector, in which the encoder's parameters come first.

    `sizes[0]` is the width of the encoder's code. Only autograd can train it.
    """

    def __init__(
        self,
        space: spaces.Space,
        later_sizes: Sequence[int],
        activation: str,
        extra: int = 0,
        appended: int = 0,
        memory: int = 0,
        recurrent: Any = RecurrentEncoder,
    ) -> None:
        self._arguments: tuple[Any, ...] = (
            space,
            tuple(later_sizes),
            activation,
            extra,
            appended,
            memory,
            recurrent,
        )
        self.memory = memory
        self._present = Encoder(Layout.of(space), appended)
        self.encoder: Any = recurrent(self._present, memory) if memory else self._present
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
        return type(self), self._arguments, self.parameters

    def rearranged(self, order: np.ndarray, space: spaces.Space) -> Network:
        network = type(self)(space, *self._arguments[1:])
        network.parameters[:] = self.parameters
        code = network._present.take_over(self._present, order)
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
            code, after = self.encoder.step(torch.from_numpy(inputs), torch.from_numpy(state))
        return self.head(code.numpy()), after.numpy()

    def head(self, code: np.ndarray) -> np.ndarray:
        """The outputs, from the encoder's code."""
        weight, bias = self.layers[-1]
        return super().last_hidden(code) @ weight + bias

    def encode(self, parameters: Any, inputs: Any) -> Any:
        named = dict(self.encoder.named_parameters())
        pieces = parameters[: self.reserved].split([each.numel() for each in named.values()])
        given = {
            name: piece.reshape(each.shape)
            for (name, each), piece in zip(named.items(), pieces, strict=True)
        }
        return torch.func.functional_call(self.encoder, given, inputs)
