"""KL-regularised actor-critic (Lee, Lee, Vrancx, Kim and Kim, 2020).

Maximises E Σ γᵗ [r − α(s) κ(s)], where κ = KL(π ‖ μ) and μ is the policy that made the data. One
block of critics values the reward and another the KL, so α can change without spoiling either.
The actor minimises mean[α κ − Σₖ ξₖ Qᵏ − Qʳ], where α(s) = Σₖ ξₖ cₖ(s). Here there is one ξ, fixed.

Departures: μ is cloned first and then held, and π starts from it; both are unsquashed Gaussians
whose standard deviation does not depend on the state, with clipped actions censored; the policy
acts by itself, and not by the best of ten draws.
"""

from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch
from torch import Tensor

from ..methods.base import Needs
from ..models.action_units import ActionUnits
from ..models.modules import FlatAdam, FlatModule
from ..models.policy import Policy
from ..settings import Positive, settings_class, warn_unused
from .actors import Outputs, as_tensor
from .base import CriticSettings, Diverged, Improver
from .counted import CountedImprover, point_out_unused
from .critics import Block, Segments, check_values, pair, take_step
from .problem import Problem, is_tabular

if TYPE_CHECKING:
    from .bopah import BOPAH

_WATCHED_STATES = 2048
_KL_SCALE = 10.0  # about the discounted sum of a KL that a useful weight allows
_LEAST_STD = 0.25  # of the logged actions in the actor's units; they have under ten times that


@settings_class
class KLAC(CriticSettings):
    needs: ClassVar[Needs] = Needs(vectors=True)

    kl_weight: Positive = 0.25  # α, for rewards whose sum over n steps has about unit variance
    actor_learning_rate: Positive = 1e-3

    def start(self, problem: Problem, steps: int, seed: int) -> Improver:
        if is_tabular(problem.demos):
            point_out_unused(self, problem, steps, tuned=False)
            return CountedImprover(problem, self.kl_weight)
        return KLACImprover(self, problem, steps, seed)


class KLACImprover:
    def __init__(
        self, settings: "KLAC | BOPAH", problem: Problem, steps: int, seed: int, features: int = 1
    ) -> None:
        if settings.n_critics == 1:
            warn_unused(settings, ["pessimism"], "with one critic")
        self.settings, self.problem, self.steps, self.seed = settings, problem, steps, seed
        self.rng, device = np.random.default_rng(seed), problem.device
        self.clone = problem.clone(settings.net_arch, seed)
        scale = _action_scale(self.clone, problem.demos.actions)
        self.actor = FlatModule(_rescaled(self.clone.copy(), 1 / scale).network, device)
        self.optimizer, self._scale = FlatAdam(self.actor.flat), as_tensor(scale, device)
        self.data = data = Segments(problem, self.clone)
        self.actions = data.actions
        self.rows = rows = problem.usable(problem.training)
        self.range = problem.value_range()
        self.reward_block = Block(settings, data, rows, self.rng, steps, 1, *self.range)
        self.kl_block = Block(settings, data, rows, self.rng, steps, features, _KL_SCALE / features)
        self.coefficients = torch.full((features,), settings.kl_weight, device=device)  # ξ
        self._watched = self.rng.choice(rows, _WATCHED_STATES)
        self._arrays: dict[str, np.ndarray] = {}

    def step(self, number: int) -> None:
        batch = self.data.sample(self.rows, self.rng, self.settings.batch_size)
        pi = self.outputs(batch.states)
        actions = self.actions.sample(pi, batch.behaviour, self.rng, self.actions.draws)
        pairs, features = pair(batch.states, actions), self.features(batch.states)
        kl = self.actions.kl(pi, batch.behaviour)

        q_reward = self.reward_block.update(number, batch, pairs, rewards=batch.rewards)
        q_kl = self.kl_block.update(number, batch, pairs, costs=features * kl.detach()[:, None])

        alpha = features @ self.coefficients
        q = (q_reward.squeeze(2) + q_kl @ self.coefficients).mean(0).view(len(actions), -1)
        loss = (alpha * kl - self.actions.expectation(pi, actions, q)).mean()
        take_step(self.optimizer, loss, self.settings.actor_learning_rate, number, self.steps)

    def features(self, states: Tensor) -> Tensor:
        """cₖ(s), shape (N, features)."""
        return states.new_ones((len(states), 1))

    def outputs(self, states: Tensor) -> Outputs:
        """π(·|s), in the units of the logged actions."""
        actor = self.actor.weights()
        if self.clone.discrete:
            return Outputs(actor(states), actor.log_std)
        return Outputs(actor(states) * self._scale, actor.log_std + self._scale.log())

    @property
    def policy(self) -> Policy:
        arrays, policy = self.arrays(), self.clone.copy()
        policy.network.parameters[:] = arrays["actor"]
        return _rescaled(policy, arrays["action_scale"])

    def advance(self, first: int, last: int) -> dict[str, float]:
        self.rng = np.random.default_rng([self.seed, first])
        self._to_device()
        for number in range(first + 1, last + 1):
            self.step(number)
        self._from_device()
        return self._metrics()

    @torch.no_grad()
    def survey(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._to_device()
        states = as_tensor(self.clone.normalizer(observations), self.problem.device)
        weights, values = self.features(states) @ self.coefficients, self.reward_block.v(states)
        return weights.cpu().numpy(), values.cpu().numpy().ravel() * self.problem.reward_unit

    def tensors(self) -> dict[str, Tensor]:
        return {
            "actor": self.actor.flat,
            "actor.moments": self.optimizer.moments,
            "action_scale": self._scale,
            "coefficients": self.coefficients,
            **self.reward_block.tensors("reward"),
            **self.kl_block.tensors("kl"),
        }

    def arrays(self) -> dict[str, np.ndarray]:
        """The host's copies of `tensors`. Between calls, they are the ones that count."""
        if not self._arrays:
            self._from_device()
        return self._arrays

    def _from_device(self) -> None:
        self._arrays = {name: each.detach().cpu().numpy() for name, each in self.tensors().items()}

    def _to_device(self) -> None:
        for name, tensor in self.tensors().items():
            tensor.detach().copy_(torch.from_numpy(self.arrays()[name]))

    @torch.no_grad()
    def _metrics(self) -> dict[str, float]:
        batch = self.data.at(self._watched)
        values = self.reward_block.v(batch.states)
        kl = self.actions.kl(self.outputs(batch.states), batch.behaviour).mean().item()
        check_values(values, self.problem)
        if not np.isfinite(kl):
            raise Diverged
        return {
            "kl_weight": (self.features(batch.states) @ self.coefficients).mean().item(),
            "kl": kl,
            "value": values.mean().item() * self.problem.reward_unit,
        }


def _action_scale(clone: Policy, actions: np.ndarray) -> np.ndarray:
    """For each action, a power of ten in which to train the actor: Adam's steps have one size."""
    if clone.discrete:
        return np.ones(0)
    std = np.maximum(actions.std(axis=0, dtype=np.float64), np.exp(clone.log_std))
    return 10.0 ** np.floor(np.log10(std / _LEAST_STD))


def _rescaled(policy: Policy, scale: np.ndarray) -> Policy:
    return ActionUnits(np.zeros_like(scale), scale).policy(policy)
