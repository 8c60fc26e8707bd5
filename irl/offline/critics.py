"""A critic block: V, its slowly following target, and an ensemble for the advantage A = Q − V.

An action's effect is tiny beside the range of the values, so a network for all of Q would miss it.
"""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..models.modules import FlatAdam, FlatModule
from ..models.policy import Policy
from .actors import actions_for, as_tensor
from .base import BaselineSettings, CriticSettings, Diverged
from .ensemble import Ensemble
from .problem import Problem

_ADVANTAGE_SCALE = 0.1  # of the values' standard deviation
_SMOOTHNESS = 0.02
# The penalty costs a backward pass, so it is taken this many times less often and more strongly.
_SMOOTH_EVERY = 4
# No true value exceeds the largest reward earned for ever. One this many times more has diverged.
_RUNAWAY = 3.0


class Batch(NamedTuple):
    """N n-step segments, as critics see them."""

    rows: Tensor  # where in the log each begins
    states: Tensor
    behaviour: Tensor  # μ's outputs
    actions: Tensor  # encoded
    rewards: Tensor  # (N, 1)
    next_states: Tensor
    discounts: Tensor  # (N, 1) γⁿ, or 0 after a terminating step


class Segments:
    """The segment that begins at each step of the log, on the problem's device."""

    def __init__(self, problem: Problem, clone: Policy) -> None:
        demos, self.device = problem.demos, problem.device
        rewards, last, discounts = problem.looking_ahead()
        states, next_states = map(clone.normalizer, (demos.observations, demos.next_observations))
        self.states, self.behaviour, self._rewards, self._next_states, self._discounts = (
            as_tensor(each, self.device)
            for each in (states, clone.network(states), rewards, next_states, discounts)
        )
        self._last = torch.from_numpy(last).to(self.device)
        self.actions = actions_for(clone, problem)
        self.clone = FlatModule(clone.network, self.device).requires_grad_(False)
        self._logged = self.actions.encode(demos.actions, self.behaviour)

    def at(self, rows: np.ndarray) -> Batch:
        index = torch.from_numpy(rows).to(self.device)
        return Batch(
            index,
            self.states.index_select(0, index),
            self.behaviour.index_select(0, index),
            self._logged.index_select(0, index),
            self._rewards.take(index)[:, None],
            self._next_states.index_select(0, self._last.take(index)),
            self._discounts.take(index)[:, None],
        )

    def sample(self, rows: np.ndarray, rng: np.random.Generator, count: int) -> Batch:
        return self.at(rows[rng.integers(len(rows), size=count)])


class Critic:
    """An ensemble for Q with its target, or one network for V."""

    def __init__(
        self,
        settings: BaselineSettings,
        data: Segments,
        rng: np.random.Generator,
        steps: int,
        value_range: tuple[float, float],
        of_actions: bool,
    ) -> None:
        self._settings, self._steps = settings, steps
        sizes = data.states.shape[1] + of_actions * data.behaviour.shape[1], *settings.net_arch, 1
        members = settings.n_critics if of_actions else 1
        self.live = Ensemble(members, sizes, rng, *value_range, settings.layer_norm).to(data.device)
        self.target = deepcopy(self.live).requires_grad_(False)
        self.optimizer = FlatAdam(self.live.flat)

    def minimize(self, loss: Tensor, number: int) -> None:
        take_step(self.optimizer, loss, self._settings.learning_rate, number, self._steps)
        self.target.flat.lerp_(self.live.flat.detach(), self._settings.tau)

    def tensors(self, name: str) -> dict[str, Tensor]:
        kept = self.live.flat, self.optimizer.moments, self.target.flat
        return dict(zip((name, f"{name}.moments", f"{name}.target"), kept, strict=True))


class Block:
    """Each A weights each of the `rows` by how often its own bootstrap sample drew it."""

    def __init__(
        self,
        settings: CriticSettings,
        data: Segments,
        rows: np.ndarray,
        rng: np.random.Generator,
        steps: int,
        outputs: int = 1,
        scale: float = 1.0,
        offset: float = 0.0,
    ) -> None:
        self.settings, self._steps = settings, steps
        members, later = settings.n_critics, (*settings.net_arch, outputs)
        count, state_width = data.states.shape
        pair_width = state_width + data.behaviour.shape[1]
        self.advantage = Ensemble(members, (pair_width, *later), rng, scale * _ADVANTAGE_SCALE)
        self.v, self.target = (
            Ensemble(1, (state_width, *later), rng, scale, offset) for _ in range(2)
        )
        self.target.load_state_dict(self.v.state_dict())
        for network in (self.advantage, self.v, self.target.requires_grad_(False)):
            network.to(data.device)
        self._optimizers = {each: FlatAdam(each.flat) for each in (self.advantage, self.v)}
        counts = [np.bincount(rng.choice(rows, len(rows)), minlength=count) for _ in range(members)]
        self._counts = torch.from_numpy(np.array(counts, np.uint8)).to(data.device)

    def update(
        self,
        number: int,
        batch: Batch,
        policy_pairs: Tensor,
        rewards: Tensor | float = 0.0,
        costs: Tensor | float = 0.0,
    ) -> Tensor:
        """One step towards A = y − V and V = y + Ã(s, π) − A(s, a) − costs.

        There y = rewards + γⁿV̄(s′), and `policy_pairs` is `pair(states, π's actions)`. Returns
        each member's A of those, differentiable in the actions.
        """
        y = rewards + batch.discounts * self.target(batch.next_states)
        logged_pairs = torch.cat([batch.states, batch.actions], 1)
        v, logged = self.v(batch.states), self.advantage(logged_pairs)

        bootstrap = self._counts.index_select(1, batch.rows)
        advantage_loss = (bootstrap * _squared_error(logged, y - v.detach())).mean(1).sum()
        self._minimize(advantage_loss, self.advantage, logged_pairs, number)

        advantages = self.advantage(policy_pairs, frozen=True)
        with torch.no_grad():
            of_policy = self.lower_bound(advantages).view(-1, *y.shape[1:]).mean(0)
            v_target = y + of_policy - logged.mean(0) - costs
        self._minimize(_squared_error(v, v_target).mean(), self.v, batch.states, number)
        self.target.flat.lerp_(self.v.flat.detach(), self.settings.tau)
        return advantages

    def optimizers(self, name: str) -> dict[str, FlatAdam]:
        return dict(zip((f"{name}_advantage", f"{name}_v"), self._optimizers.values(), strict=True))

    def lower_bound(self, values: Tensor) -> Tensor:
        """Ã: the members' mean, less `pessimism` times their standard deviation."""
        mean = values.mean(0)
        variance = (values - mean).square().mean(0)
        return mean - self.settings.pessimism * variance.clamp(min=1e-6).sqrt()

    def tensors(self, name: str) -> dict[str, Tensor]:
        """What a checkpoint keeps."""
        return {
            f"{name}.advantage": self.advantage.flat,
            f"{name}.advantage.moments": self._optimizers[self.advantage].moments,
            f"{name}.v": self.v.flat,
            f"{name}.v.moments": self._optimizers[self.v].moments,
            f"{name}.target": self.target.flat,
        }

    def _minimize(self, loss: Tensor, network: Ensemble, inputs: Tensor, number: int) -> None:
        if number % _SMOOTH_EVERY == 0:
            penalty = smoothness_penalty(network, inputs, self.settings.lipschitz)
            loss = loss + _SMOOTHNESS * _SMOOTH_EVERY * penalty
        take_step(self._optimizers[network], loss, self.settings.learning_rate, number, self._steps)


def _squared_error(values: Tensor, targets: Tensor) -> Tensor:
    """Of each member and row. The actor follows the sum of several outputs, so that counts too."""
    errors = values - targets
    each = (errors * errors).sum(2)
    return each + errors.sum(2).square() if errors.shape[2] > 1 else each


def smoothness_penalty(network: Ensemble, inputs: Tensor, lipschitz: float) -> Tensor | float:
    """Σ over the members of mean max(0, ‖∇ₓ Σ outputs‖ − lipschitz · √inputs)²."""
    inputs = inputs.expand(network.members, -1, -1).requires_grad_()
    (gradients,) = torch.autograd.grad(network(inputs).sum(), inputs, create_graph=True)
    excess = (gradients.norm(dim=2) - lipschitz * inputs.shape[2] ** 0.5).relu()
    # It is mostly zero, and then its backward pass is saved.
    return excess.square().mean(1).sum() if excess.any() else 0.0


def take_step(optimizer: FlatAdam, loss: Tensor, rate: float, number: int, steps: int) -> None:
    """Step `number` of `steps`, counted from 1, at a rate that falls linearly to zero."""
    optimizer.steps = number - 1
    optimizer.minimize(loss, rate * (1 - (number - 1) / steps))


def pair(states: Tensor, actions: Tensor) -> Tensor:
    """Critic rows for (N, …) states and (draws, N, …) encoded actions, one draw after the other."""
    return torch.cat([states.expand(len(actions), -1, -1), actions], 2).flatten(0, 1)


def check_values(values: Tensor, problem: Problem) -> None:
    limit = _RUNAWAY * max(float(np.abs(problem.rewards).max()), 1) / (1 - problem.gamma)
    if not values.abs().mean().item() <= limit:
        raise Diverged
