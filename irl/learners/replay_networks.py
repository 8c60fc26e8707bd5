"""The networks of our own replay learners, with their targets, and the loss of their critics."""

from collections.abc import Callable
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from ..accel.network import Network
from ..models.modules import FlatAdam, FlatModule, Weights
from ..models.networks import network_for
from ..models.policy import Policy
from .off_policy import OffPolicySettings
from .replay_buffer import Batch


class Trained:
    """A network in training. Gradients reach the weights `live`, and not `frozen` or `target`."""

    def __init__(self, network: Network, device: str, with_target: bool = True) -> None:
        self.module = FlatModule(network, device)
        self.optimizer = FlatAdam(self.module.flat)
        self.frozen = self.module.weights(frozen=True)
        # Leaves whose values and gradients lie in the two vectors. To split the one and join the
        # other for each loss would take a fifth of a step.
        holder = FlatModule(network.copy(), device)
        self._gradient = holder.flat.detach().zero_()
        pairs = zip(_pieces(self.frozen), _pieces(holder.weights(frozen=True)), strict=True)
        encoder, log_std, *layers = (_leaf(*pair) for pair in pairs)
        self.live = Weights(
            network, encoder, list(zip(layers[::2], layers[1::2], strict=True)), log_std
        )
        self.target_flat: Tensor | None = None
        if with_target:
            target = FlatModule(network.copy(), device)
            self.target_flat, self.target = target.flat.detach(), target.weights(frozen=True)

    def step(self, rate: float, max_norm: float, optimizer: FlatAdam | None = None) -> None:
        """Down the gradient that `backward` left, which is then cleared."""
        self.module.flat.grad = self._gradient
        (optimizer or self.optimizer).step(rate, max_norm)
        self._gradient.zero_()

    def move_target(self, share: float) -> None:
        if self.target_flat is not None:
            self.target_flat.lerp_(self.optimizer.flat, share)


def _pieces(weights: Weights) -> list[Tensor]:
    return [weights.encoder, weights.log_std, *chain(*weights.layers)]


def _leaf(values: Tensor, gradient: Tensor) -> Tensor:
    leaf = values.detach().requires_grad_()
    leaf.grad = gradient.detach()
    return leaf


class TrainedNetworks:
    """Takes an agent's `gradient_step`, and moves the targets by `tau` after each.

    The step returns tensors for the log, which shows the means of the last step's.
    """

    def __init__(
        self,
        gradient_step: Callable[[np.random.Generator, float], dict[str, Tensor]],
        steps: int,
        tau: float,
        **networks: Trained,
    ) -> None:
        self._gradient_step, self._steps, self._tau = gradient_step, steps, tau
        self._networks = networks
        self.optimizers = {name: each.optimizer for name, each in networks.items()}
        self._targets = {
            f"{name}.target": each.target_flat
            for name, each in networks.items()
            if each.target_flat is not None
        }

    def train(self, rng: np.random.Generator, rate: float) -> dict[str, float]:
        for _ in range(self._steps):
            logged = self._gradient_step(rng, rate)
            for each in self._networks.values():
                each.move_target(self._tau)
        self._sync()
        metrics = {name: values.detach().mean().item() for name, values in logged.items()}
        for name, optimizer in self.optimizers.items():
            metrics |= optimizer.metrics(f"{name}_")
        return metrics

    def state(self) -> dict[str, np.ndarray]:
        state = {name: target.cpu().numpy() for name, target in self._targets.items()}
        for name, optimizer in self.optimizers.items():
            state |= optimizer.state(name)
        return state

    def restore(self, state: dict[str, np.ndarray]) -> None:
        for name, target in self._targets.items():
            target.copy_(torch.tensor(state[name]))
        for name, optimizer in self.optimizers.items():
            optimizer.restore(state, name)
        self._sync()

    def _sync(self) -> None:
        for each in self._networks.values():
            each.module.sync()


def new_critic(settings: OffPolicySettings, policy: Policy, actions: int, seed: int) -> Network:
    """It reads an observation and then `actions` numbers."""
    space, sizes = policy.observation_space, (*settings.net_arch, 1)
    critic = network_for(space, sizes, settings.activation, appended=actions)
    return critic.initialize(np.random.default_rng([seed, 0, 1]), output_gain=0.01)


def td_targets(batch: Batch[Tensor], next_values: Tensor, gamma: float) -> Tensor:
    """y = r + γ V(s′). Only a termination drops V(s′); a time limit does not."""
    return batch.rewards.add(next_values.masked_fill(batch.terminated, 0), alpha=gamma)


def critic_losses(values: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """Huber(Q − y) + penalty · Q², for each row."""
    return huber_loss(values, targets, reduction="none").addcmul(values, values, value=penalty)
