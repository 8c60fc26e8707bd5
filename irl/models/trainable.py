"""A network or a policy as autograd trains it, on any device."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..accel.network import Network
from .distributions import Categorical, Gaussian
from .modules import FlatAdam, FlatModule
from .normalizer import ScaledRows
from .policy import Policy
from .torch_policy import TorchPolicy


class Trainable:
    """A module on a device, with its optimiser. Calling it runs `forward` on network inputs."""

    def __init__(self, module: nn.Module, forward: Callable[[Tensor], Any], device: str) -> None:
        self.module, self._forward, self.device = module, forward, device
        self.optimizer = FlatAdam(module.parameters())

    @classmethod
    def of_network(cls, network: Network, device: str) -> "Trainable":
        module = FlatModule(network, device)
        return cls(module, module, device)

    @classmethod
    def of_policy(cls, policy: Policy, device: str) -> "Trainable":
        """It gives one of `distributions`, and training it changes `policy`."""
        if isinstance(policy, TorchPolicy):
            return cls(policy.module.to(device), policy.distribution, device)
        module = FlatModule(policy.network, device)

        def distribution(inputs: Tensor) -> Categorical | Gaussian:
            if policy.choices:
                return Categorical(module(inputs), policy.choices)
            weights = module.weights()
            return Gaussian(weights(inputs), weights.log_std)

        return cls(module, distribution, device)

    def __call__(self, inputs: Tensor) -> Any:
        return self._forward(inputs)

    @property
    def grad_norm(self) -> float | None:
        return self.optimizer.grad_norm

    def tensors(self, columns: Sequence[np.ndarray]) -> list[Tensor]:
        return [torch.as_tensor(column, device=self.device) for column in columns]

    def descend(
        self,
        loss: Callable[..., Tensor],
        columns: Sequence[np.ndarray],
        minibatches: list[np.ndarray],
        rate: float,
        max_norm: float,
    ) -> None:
        """One step for each minibatch, down `loss(self, *its rows of the columns)`."""
        for batch in self._batches(columns, minibatches):
            self.optimizer.minimize(loss(self, *batch), rate, max_norm)
        self.sync()

    def _batches(
        self, columns: Sequence[np.ndarray], minibatches: list[np.ndarray]
    ) -> Iterator[list[Tensor]]:
        if any(isinstance(column, ScaledRows) for column in columns):
            return (self.tensors([column[rows] for column in columns]) for rows in minibatches)
        *tensors, order = self.tensors([*columns, np.concatenate(minibatches)])
        parts = order.split([len(rows) for rows in minibatches])
        return ([column.index_select(0, rows) for column in tensors] for rows in parts)

    def sync(self) -> None:
        """Bring a built-in network, which acts in NumPy, up to date."""
        if isinstance(self.module, FlatModule):
            self.module.sync()

    def state(self, name: str) -> dict[str, np.ndarray]:
        return self.optimizer.state(name)

    def restore(self, state: dict[str, np.ndarray], name: str) -> None:
        self.optimizer.restore(state, name)
        self.sync()
