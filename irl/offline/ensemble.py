"""Several ReLU networks of one shape as one batched torch module."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from ..accel.network import Network


class Ensemble(nn.Module):
    """`offset` + `scale` · network(x) for each member, so that large values need no large weights.

    The one parameter, `flat`, holds for each layer the weights (members, inputs, outputs) and
    then the biases (members, outputs).
    """

    def __init__(
        self,
        members: int,
        sizes: Sequence[int],
        rng: np.random.Generator,
        scale: float = 1.0,
        offset: float = 0.0,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        self.members, self.scale, self.offset, self.layer_norm = members, scale, offset, layer_norm
        self._shapes = [
            (members, rows, outputs) for inputs, outputs in pairwise(sizes) for rows in (inputs, 1)
        ]
        networks = [Network(sizes, "relu").initialize(rng, 0.01) for _ in range(members)]
        layers = zip(*(network.layers for network in networks), strict=True)
        pieces = [np.ravel(piece) for layer in layers for piece in zip(*layer, strict=True)]
        self._sizes = [len(piece) for piece in pieces]
        self.flat = nn.Parameter(torch.from_numpy(np.concatenate(pieces)))

    def forward(self, inputs: Tensor, frozen: bool = False) -> Tensor:
        """From (N, inputs), or rows for each member, to (members, N, outputs).

        If `frozen`, the gradient reaches the inputs alone.
        """
        pieces = (self.flat.detach() if frozen else self.flat).split_with_sizes(self._sizes)
        *hidden, weights, biases = map(Tensor.view, pieces, self._shapes)
        inputs = inputs.expand(self.members, -1, -1)
        for index in range(0, len(hidden), 2):
            inputs = torch.baddbmm(hidden[index + 1], inputs, hidden[index])
            inputs = (layer_norm(inputs, inputs.shape[2:]) if self.layer_norm else inputs).relu_()
        outputs = torch.baddbmm(biases, inputs, weights, beta=self.scale, alpha=self.scale)
        return outputs + self.offset if self.offset else outputs
