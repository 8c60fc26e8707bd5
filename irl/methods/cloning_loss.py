"""The cloner's loss in torch: for images, graphs and a user's network, on any device."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..models.modules import FlatModule
from ..models.policy import Policy
from ..models.trainable import Trainable
from ..models.user_networks import seeded, user_code

_CHUNK = 1024  # rows in one pass over held-out data


def cloning_loss(actor: Trainable, obs: Tensor, actions: Tensor, censored: Tensor) -> Tensor:
    """−mean ln π(a|s). An action that was clipped counts with the mass beyond its bound."""
    distribution = actor(obs)
    with user_code("The log_prob of the demos' actions"):
        return -distribution.log_prob(actions, censored).mean()


class AutogradSteps:
    """The twin of `accel.likelihood.FusedSteps`. Dropout and batch norm train only in `step`."""

    def __init__(self, policy: Policy, device: str, seed: int, least_log_std: float) -> None:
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
            actor.optimizer.minimize(cloning_loss(actor, *batch), rate)
        actor.module.eval()
        if isinstance(actor.module, FlatModule):
            actor.module.log_std.detach().clamp_(min=self._least_log_std)

    def loss(self, *columns: np.ndarray) -> float:
        total, count = 0.0, len(columns[0])
        with torch.no_grad():
            for start in range(0, count, _CHUNK):
                # Copies, since a user's forward may scale its input in place.
                batch = self.actor.tensors([c[start : start + _CHUNK].copy() for c in columns])
                total += cloning_loss(self.actor, *batch).item() * len(batch[0])
        return total / count

    def weights(self) -> dict[str, Any]:
        return {name: each.clone() for name, each in self.actor.module.state_dict().items()}

    def restore(self, weights: dict[str, Any]) -> None:
        self.actor.module.load_state_dict(weights)
        self.actor.sync()
