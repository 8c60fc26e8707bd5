"""KL-regularised actor-critic (Lee, Lee, Vrancx, Kim and Kim, 2020).

Maximises E Σ γᵗ [r − α(s) κ(s)], where κ = KL(π ‖ μ) and μ is the policy that made the data. One
block of critics values the reward and another the KL, so α can change without spoiling either.
The actor minimises mean[α κ − Σₖ ξₖ Qᵏ − Qʳ], where α(s) = Σₖ ξₖ cₖ(s). Here there is one ξ, fixed.

Departures: μ is cloned first and then held, and π starts from it; both are unsquashed Gaussians
whose standard deviation does not depend on the state, with clipped actions censored; the policy
acts by itself, and not by the best of ten draws.
"""

from typing import TYPE_CHECKING, ClassVar

import torch
from torch import Tensor

from ..methods.base import Needs
from ..models.modules import FlatAdam
from ..settings import Positive, settings_class, warn_unused
from .actor_critic import ActorCritic
from .base import CriticSettings, Improver
from .counted import CountedImprover, point_out_unused
from .critics import Block, pair, take_step
from .problem import Problem, is_tabular

if TYPE_CHECKING:
    from .bopah import BOPAH, WeightTuner

_KL_SCALE = 10.0  # about the discounted sum of a KL that a useful weight allows


@settings_class
class KLAC(CriticSettings):
    needs: ClassVar[Needs] = Needs(vectors=True)

    kl_weight: Positive = 0.25  # α, for rewards whose sum over n steps has about unit variance

    def start(self, problem: Problem, steps: int, seed: int) -> Improver:
        if is_tabular(problem.demos):
            point_out_unused(self, problem, steps, tuned=False)
            return CountedImprover(problem, self.kl_weight)
        return KLACImprover(self, problem, steps, seed)


class KLACImprover(ActorCritic):
    settings: CriticSettings

    def __init__(
        self, settings: "KLAC | BOPAH", problem: Problem, steps: int, seed: int, features: int = 1
    ) -> None:
        self.tuner: WeightTuner | None = None  # BOPAH's
        if settings.n_critics == 1:
            warn_unused(settings, ["pessimism"], "with one critic")
        super().__init__(settings, problem, steps, seed)
        parts = settings, self.data, self.rows, self.rng, steps
        self.reward_block = Block(*parts, 1, *self.range)
        self.kl_block = Block(*parts, features, _KL_SCALE / features)
        self.coefficients = torch.full((features,), settings.kl_weight, device=problem.device)  # ξ
        self.watch()

    def step(self, number: int) -> None:
        batch = self.sample()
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
        if self.tuner:
            self.tuner.step(number)

    def features(self, states: Tensor) -> Tensor:
        """cₖ(s), shape (N, features)."""
        return self.tuner.features(states) if self.tuner else states.new_ones((len(states), 1))

    def values(self, states: Tensor) -> Tensor:
        return self.reward_block.v(states)

    def kl_weights(self, states: Tensor) -> Tensor:
        return self.features(states) @ self.coefficients

    def critic_optimizers(self) -> dict[str, FlatAdam]:
        return self.reward_block.optimizers("reward") | self.kl_block.optimizers("kl")

    def tensors(self) -> dict[str, Tensor]:
        blocks = self.reward_block.tensors("reward") | self.kl_block.tensors("kl")
        tuned = self.tuner.tensors() if self.tuner else {}
        return super().tensors() | {"coefficients": self.coefficients} | blocks | tuned

    def metrics(self) -> dict[str, float | None]:
        return super().metrics() | (self.tuner.metrics() if self.tuner else {})
