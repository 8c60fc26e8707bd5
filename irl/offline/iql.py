"""Implicit Q-learning (Kostrikov, Nair and Levine, 2022). No critic sees an action not in the log.

    V       minimises |expectile − 1(u < 0)| u²,   u = min Q̄(s, a) − V(s)
    Q       minimises (r + γ V(s′) − Q(s, a))²
    actor   maximises min(exp(beta · u), max_weight) ln π(a|s)

Departures: π starts as the clone μ, and Q sees a continuous action as its distance from μ's mean.
The actor's u is standardised in each batch, so that one `beta` serves rewards in any units.
"""

from typing import Annotated, ClassVar

import torch
from annotated_types import Ge, Gt, Lt
from torch import Tensor

from ..accel.likelihood import censoring
from ..methods.base import Needs
from ..models.distributions import Categorical, Gaussian
from ..models.modules import FlatAdam
from ..settings import NonNegative, settings_class
from .actor_critic import ActorCritic
from .base import BaselineSettings, Improver
from .critics import Batch, Critic, take_step
from .problem import Problem


@settings_class
class IQL(BaselineSettings):
    needs: ClassVar[Needs] = Needs(vectors=True)

    expectile: Annotated[float, Gt(0), Lt(1)] = 0.7
    beta: NonNegative = 1.0  # the inverse temperature; 0 is cloning
    max_weight: Annotated[float, Ge(1)] = 100.0

    def value_loss(self, u: Tensor) -> Tensor:
        return ((self.expectile - (u < 0).float()).abs() * u.square()).mean()

    def actor_loss(self, u: Tensor, log_probs: Tensor) -> Tensor:
        std, mean = torch.std_mean(u, correction=0)
        weights = (self.beta * (u - mean) / (std + 1e-8)).exp()
        return -(weights.clamp(max=self.max_weight) * log_probs).mean()

    def start(self, problem: Problem, steps: int, seed: int) -> Improver:
        return IQLImprover(self, problem, steps, seed)


class IQLImprover(ActorCritic):
    settings: IQL

    def __init__(self, settings: IQL, problem: Problem, steps: int, seed: int) -> None:
        super().__init__(settings, problem, steps, seed)
        self.q = Critic(settings, self.data, self.rng, steps, self.range, of_actions=True)
        self.v = Critic(settings, self.data, self.rng, steps, self.range, of_actions=False)
        self.watch()
        demos = problem.demos
        self._logged, self._censored = (
            torch.tensor(column, device=problem.device)
            for column in (self.clone.targets(demos.actions), censoring(demos))
        )

    def step(self, number: int) -> None:
        settings, batch = self.settings, self.sample()
        pairs = torch.cat([batch.states, batch.actions], 1)
        with torch.no_grad():
            y = batch.rewards + batch.discounts * self.v.live(batch.next_states)
        self.q.minimize((self.q.live(pairs) - y).square().mean(), number)

        u = (self.q.target(pairs).amin(0) - self.v.live(batch.states)).view(-1)
        self.v.minimize(settings.value_loss(u), number)

        loss = settings.actor_loss(u.detach(), self._log_prob(batch))
        take_step(self.optimizer, loss, settings.actor_learning_rate, number, self.steps)

    def values(self, states: Tensor) -> Tensor:
        return self.v.live(states)

    def critic_optimizers(self) -> dict[str, FlatAdam]:
        return {"q": self.q.optimizer, "v": self.v.optimizer}

    def tensors(self) -> dict[str, Tensor]:
        return super().tensors() | self.q.tensors("q") | self.v.tensors("v")

    def _log_prob(self, batch: Batch) -> Tensor:
        outputs, choices = self.outputs(batch.states), self.clone.choices
        pi = Categorical(outputs.values, choices) if choices else Gaussian(*outputs)
        censored = self._censored[batch.rows] if self.problem.demos.clipped else None
        return pi.log_prob(self._logged[batch.rows], censored)
