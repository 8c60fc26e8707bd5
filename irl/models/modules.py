"""Our networks as torch modules, and the optimiser that trains them."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..accel import kernels
from ..accel.network import Network


class Weights(NamedTuple):
    """Views of one flat vector. Passes that share them share one node of the autograd graph."""

    network: Network
    encoder: Tensor
    layers: list[tuple[Tensor, Tensor]]  # weight (inputs, outputs) and bias
    log_std: Tensor

    def __call__(self, inputs: Tensor) -> Tensor:
        return self.head(self.hidden(inputs))

    def hidden(self, inputs: Tensor) -> Tensor:
        """The last hidden layer."""
        inputs = self.network.encode(self.encoder, inputs)
        for weight, bias in self.layers[:-1]:
            if self.network.activation == "relu":
                inputs = torch.addmm(bias, inputs, weight).relu_()
            else:  # tanh x = 2σ(2x) − 1, and on a CPU torch's σ is several times as fast
                sigmoid = torch.addmm(bias, inputs, weight, beta=2, alpha=2).sigmoid_()
                inputs = torch.rsub(sigmoid, -1, alpha=-2)
        return inputs

    def head(self, hidden: Tensor) -> Tensor:
        """The outputs, from the last hidden layer."""
        weight, bias = self.layers[-1]
        return torch.addmm(bias, hidden, weight)


class FlatModule(nn.Module):
    """A `Network` with its whole vector as the one parameter `flat`.

    On the CPU the two share their memory. On another device, `sync` copies it.
    """

    def __init__(self, network: Network, device: str | torch.device = "cpu") -> None:
        super().__init__()
        self.network = network
        self.flat = nn.Parameter(torch.from_numpy(network.parameters).to(device))
        self._shapes = list(pairwise(network.sizes))
        layers = [size for rows, columns in self._shapes for size in (rows * columns, columns)]
        self._sizes = [network.reserved, *layers, len(network.extra)]

    def weights(self, frozen: bool = False) -> Weights:
        """They serve for one loss. No gradient reaches `frozen` ones."""
        flat = self.flat.detach() if frozen else self.flat
        encoder, *pieces, extra = flat.split_with_sizes(self._sizes)
        layers = [(pieces[2 * i].view(s), pieces[2 * i + 1]) for i, s in enumerate(self._shapes)]
        return Weights(self.network, encoder, layers, extra)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.weights()(inputs)

    def hidden(self, inputs: Tensor) -> Tensor:
        """The last hidden layer."""
        return self.weights().hidden(inputs)

    def frozen(self, inputs: Tensor) -> Tensor:
        """The outputs, with a gradient that reaches the inputs alone."""
        return self.weights(frozen=True)(inputs)

    @property
    def log_std(self) -> Tensor:
        return self.flat[len(self.flat) - len(self.network.extra) :]

    def sync(self) -> None:
        """From the device to the NumPy network, which acts and is stored."""
        if not self.flat.is_cpu:
            self.network.parameters[:] = self.flat.detach().cpu().numpy()


class FlatAdam:
    """Adam with ε = 1e-5 after a clip of the gradient's norm, in one pass over one vector.

    Several parameters, such as those of a user's module, are made views of a new vector. So move
    the module to its device first. Parameters that need no gradient are left out.
    """

    def __init__(self, parameters: Tensor | Iterable[Tensor]) -> None:
        given = [parameters] if isinstance(parameters, Tensor) else parameters
        self.parameters = [each for each in given if each.requires_grad]
        self.flat = _joined([each.detach() for each in self.parameters])
        if any(each.dtype != self.flat.dtype for each in self.parameters):
            self.flat = self.flat.float()  # one that was made from a NumPy array is float64
        if len(self.parameters) > 1 or not self.parameters[0].is_contiguous():
            nn.utils.vector_to_parameters(self.flat, self.parameters)
        self.moments = self.flat.new_zeros((2, len(self.flat)))
        self.steps = 0
        self._last: dict[str, Any] = {}  # tensors stay on their device until they are logged

    @property
    def grad_norm(self) -> float | None:
        """Of the last step, before its clip."""
        return self.metrics().get("grad_norm")

    def metrics(self, prefix: str = "") -> dict[str, float]:
        """The last step's grad_norm, and its loss if `minimize` took it."""
        return {prefix + name: float(value) for name, value in self._last.items()}

    def minimize(self, loss: Tensor, rate: float, max_norm: float = math.inf) -> None:
        """One step down `loss`. No gradient is computed for any other network."""
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        self._last["loss"] = loss.detach()
        self._descend(_joined(gradients), rate, max_norm)

    def step(self, rate: float, max_norm: float = math.inf) -> None:
        """One step down the gradient that `backward` left, which is then cleared."""
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters]
        self._descend(_joined(gradients), rate, max_norm)
        for each in self.parameters:
            each.grad = None

    def state(self, name: str) -> dict[str, np.ndarray]:
        return {
            name: self.flat.cpu().numpy(),
            f"{name}.moments": self.moments.cpu().numpy(),
            f"{name}.steps": np.array([self.steps]),
        }

    def restore(self, state: dict[str, np.ndarray], name: str) -> None:
        """Follow it with the module's `sync`."""
        self.flat.copy_(torch.tensor(state[name]))
        self.moments.copy_(torch.tensor(state[f"{name}.moments"]))
        self.steps = state[f"{name}.steps"].item()

    def _descend(self, gradient: Tensor, rate: float, max_norm: float) -> None:
        self.steps += 1
        if self.flat.is_cpu:
            arrays = self.flat.numpy(), gradient.numpy(), self.moments.numpy()
            norm = kernels.adam_step(*arrays, self.steps, float(rate), float(max_norm))
        else:
            norm = gradient.norm()
            adam_step(self.flat, gradient, self.moments, self.steps, rate, max_norm)
        self._last["grad_norm"] = norm


def adam_step(
    parameters: Tensor, gradient: Tensor, moments: Tensor, step: int, rate: float, max_norm: float
) -> None:
    """The twin of `kernels.adam_step`, for any device."""
    if max_norm < math.inf:
        gradient = gradient * (max_norm / (gradient.norm() + 1e-6)).clamp(max=1)
    first, second = moments
    first.lerp_(gradient, 0.1)
    second.lerp_(gradient.square(), 0.001)
    std = (second / (1 - 0.999**step)).sqrt()
    parameters.addcdiv_(first, std + 1e-5, value=-rate / (1 - 0.9**step))


def _joined(tensors: Iterable[Tensor]) -> Tensor:
    """As one vector. A single tensor is not copied."""
    pieces = [each.contiguous().view(-1) for each in tensors]
    return pieces[0] if len(pieces) == 1 else torch.cat(pieces)
