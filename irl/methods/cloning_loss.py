"""The cloner's loss in torch: for images, graphs and a user's network, on any device."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Normal

from ..models.generative import LOG_STD_RANGE, GenerativePolicy
from ..models.modules import FlatModule
from ..models.policy import Policy
from ..models.trainable import Trainable
from ..models.user_networks import seeded, user_code

_CHUNK, _CHUNK_NUMBERS = 1024, 2**22  # in one pass over held-out data
_DRAWS = 4  # of a flow's noise and time, for each row


def cloning_loss(actor: Trainable, obs: Tensor, actions: Tensor, censored: Tensor) -> Tensor:
    """−mean ln π(a|s). An action that was clipped counts with the mass beyond its bound."""
    distribution = actor(obs)
    with user_code("The log_prob of the demos' actions"):
        return -distribution.log_prob(actions, censored).mean()


def mixture_loss(network: Trainable, obs: Tensor, actions: Tensor, _: Tensor) -> Tensor:
    """−mean ln Σ_k w_k(s) N(a; μ_k(s), σ_k(s))."""
    numbers = actions.shape[1]
    outputs = network(obs).view(len(obs), -1, 1 + 2 * numbers)
    logits, means, log_stds = outputs.split([1, numbers, numbers], dim=2)
    components = Normal(means, log_stds.clamp(*LOG_STD_RANGE).exp(), validate_args=False)
    each = components.log_prob(actions[:, None]).sum(2) + logits.squeeze(2).log_softmax(1)
    return -each.logsumexp(1).mean()


def flow_loss(network: Trainable, obs: Tensor, actions: Tensor, _: Tensor) -> Tensor:
    """mean ‖v(s, (1 − t) ε + t a, t) − (a − ε)‖² (Lipman et al., 2023)."""
    obs, actions = obs.repeat(_DRAWS, 1), actions.repeat(_DRAWS, 1)
    noise, time = torch.randn_like(actions), torch.rand_like(actions[:, :1])
    velocity = network(torch.cat([obs, noise.lerp(actions, time), time], dim=1))
    return (velocity - (actions - noise)).square().sum(1).mean()


class AutogradSteps:
    """The twin of `accel.likelihood.FusedSteps`. Dropout and batch norm train only in `step`."""

    def __init__(self, policy: Policy, device: str, seed: int, least_log_std: float) -> None:
        self._loss: Callable[..., Tensor] = cloning_loss
        if isinstance(policy, GenerativePolicy):
            self.actor = Trainable.of_network(policy.network, device)
            self._loss = flow_loss if policy.model == "flow" else mixture_loss
        else:
            self.actor = Trainable.of_policy(policy, device)
        self._rng, self._least_log_std = np.random.default_rng([seed, 1]), least_log_std

    def step(
        self,
        inputs: np.ndarray,
        targets: np.ndarray,
        censored: np.ndarray,
        rows: np.ndarray,
        rate: float,
    ) -> None:
        actor = self.actor
        batch = actor.tensors([inputs[rows], targets[rows], censored[rows]])
        actor.module.train()
        with seeded(int(self._rng.integers(2**62)), actor.device):
            actor.optimizer.minimize(self._loss(actor, *batch), rate)
        actor.module.eval()
        if isinstance(actor.module, FlatModule):
            actor.module.log_std.detach().clamp_(min=self._least_log_std)

    def loss(self, *columns: np.ndarray) -> float:
        total, count = 0.0, len(columns[0])
        size = min(_CHUNK, _CHUNK_NUMBERS // columns[0].shape[1] + 1)
        with torch.no_grad(), seeded(0, self.actor.device):
            for start in range(0, count, size):
                # Copies, since a user's forward may scale its input in place.
                batch = self.actor.tensors([c[start : start + size].copy() for c in columns])
                total += self._loss(self.actor, *batch).item() * len(batch[0])
        return total / count

    def weights(self) -> dict[str, Any]:
        return {name: each.clone() for name, each in self.actor.module.state_dict().items()}

    def restore(self, weights: dict[str, Any]) -> None:
        self.actor.module.load_state_dict(weights)
        self.actor.sync()
