"""What the offline methods with networks share: an actor that starts as the clone."""

import numpy as np
import torch
from torch import Tensor

from ..models.action_units import ActionUnits
from ..models.modules import FlatAdam, FlatModule
from ..models.policy import Policy
from .actors import Outputs, as_tensor
from .base import Diverged, NetworkSettings
from .critics import Batch, Segments, check_values
from .problem import Problem

_WATCHED_STATES = 2048
_LEAST_STD = 0.25  # of the logged actions in the actor's units; they have under ten times that


class ActorCritic:
    """An `Improver`, once a subclass gives `step`, `values` and the rest of its `tensors`."""

    def __init__(self, settings: NetworkSettings, problem: Problem, steps: int, seed: int) -> None:
        self.settings, self.problem, self.steps, self.seed = settings, problem, steps, seed
        self.rng, device = np.random.default_rng(seed), problem.device
        self.clone = problem.clone(settings.net_arch, seed)
        scale = _action_scale(self.clone, problem.demos.actions)
        self.actor = FlatModule(_rescaled(self.clone.copy(), 1 / scale).network, device)
        self.optimizer, self._scale = FlatAdam(self.actor.flat), as_tensor(scale, device)
        self.data = Segments(problem, self.clone)
        self.actions = self.data.actions
        self.rows = problem.usable(problem.training)
        self.range = problem.value_range()
        self._arrays: dict[str, np.ndarray] = {}

    def watch(self) -> None:
        """Draw the states of the `metrics`. A subclass does so once its networks are drawn."""
        self._watched = self.rng.choice(self.rows, _WATCHED_STATES)

    def step(self, number: int) -> None:
        raise NotImplementedError

    def values(self, states: Tensor) -> Tensor:
        """V(s), in the problem's units."""
        raise NotImplementedError

    def critic_optimizers(self) -> dict[str, FlatAdam]:
        """By their names in the log."""
        raise NotImplementedError

    def kl_weights(self, states: Tensor) -> Tensor | None:
        return None

    def sample(self) -> Batch:
        return self.data.sample(self.rows, self.rng, self.settings.batch_size)

    def outputs(self, states: Tensor, actor: FlatModule | None = None) -> Outputs:
        """π(·|s), in the units of the logged actions."""
        weights = (actor or self.actor).weights()
        if self.clone.discrete:
            return Outputs(weights(states), weights.log_std)
        return Outputs(weights(states) * self._scale, weights.log_std + self._scale.log())

    @property
    def policy(self) -> Policy:
        arrays, policy = self.arrays(), self.clone.copy()
        policy.network.parameters[:] = arrays["actor"]
        return _rescaled(policy, arrays["action_scale"])

    def advance(self, first: int, last: int) -> dict[str, float | None]:
        self.rng = np.random.default_rng([self.seed, first])
        self._to_device()
        for number in range(first + 1, last + 1):
            self.step(number)
        self.to_host()
        metrics = self.metrics()
        for name, optimizer in {"actor": self.optimizer, **self.critic_optimizers()}.items():
            metrics |= optimizer.metrics(f"{name}_")
        rate = self.settings.actor_learning_rate * (1 - (last - 1) / self.steps)
        return metrics | {"actor_learning_rate": rate}

    @torch.no_grad()
    def survey(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        self._to_device()
        states = as_tensor(self.clone.normalizer(observations), self.problem.device)
        values = {"value": self.values(states).cpu().numpy().ravel() * self.problem.reward_unit}
        weights = self.kl_weights(states)
        return values if weights is None else {"kl_weight": weights.cpu().numpy(), **values}

    def tensors(self) -> dict[str, Tensor]:
        """What a checkpoint keeps."""
        moments = self.optimizer.moments
        return {"actor": self.actor.flat, "actor.moments": moments, "action_scale": self._scale}

    def arrays(self) -> dict[str, np.ndarray]:
        """The host's copies of `tensors`. Between calls, they are the ones that count."""
        if not self._arrays:
            self.to_host()
        return self._arrays

    @torch.no_grad()
    def metrics(self) -> dict[str, float | None]:
        batch = self.data.at(self._watched)
        values, weights = self.values(batch.states), self.kl_weights(batch.states)
        kl = self.actions.kl(self.outputs(batch.states), batch.behaviour).mean().item()
        check_values(values, self.problem)
        if not np.isfinite(kl):
            raise Diverged
        return {
            "kl_weight": None if weights is None else weights.mean().item(),
            "kl": kl,
            "value": values.mean().item() * self.problem.reward_unit,
        }

    def to_host(self) -> None:
        self._arrays = {name: each.detach().cpu().numpy() for name, each in self.tensors().items()}

    def _to_device(self) -> None:
        for name, tensor in self.tensors().items():
            tensor.detach().copy_(torch.from_numpy(self.arrays()[name]))


def _action_scale(clone: Policy, actions: np.ndarray) -> np.ndarray:
    """For each action, a power of ten in which to train the actor: Adam's steps have one size."""
    if clone.discrete:
        return np.ones(0)
    std = np.maximum(actions.std(axis=0, dtype=np.float64), np.exp(clone.log_std))
    return 10.0 ** np.floor(np.log10(std / _LEAST_STD))


def _rescaled(policy: Policy, scale: np.ndarray) -> Policy:
    return ActionUnits(np.zeros_like(scale), scale).policy(policy)
