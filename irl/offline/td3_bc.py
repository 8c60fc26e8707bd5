"""TD3+BC (Fujimoto and Gu, 2021), with ReBRAC's layer norm and critic penalty (Tarasov, 2023).

    critics   Q(s, a) → r + γ [min Q̄(s′, ã) − critic_penalty · d(ã, μ(s′))],   ã = π̄(s′) + noise
    actor     maximises λ Q(s, π(s)) − d(π(s), a),   λ = alpha / mean |Q|

Departures: π starts as the clone μ. The critics see an action, and d takes its mean square, as a
distance from μ's mean in μ's standard deviations. The penalty is measured from that mean, since a
logged action would add a constant cost, which favours ending the episode. A critic's target sums
`n_steps` logged rewards, uncorrected.
"""

import math
from typing import ClassVar

import torch
from gymnasium import spaces
from torch import Tensor

from ...demos.demos import Demos
from ...errors import OnlookerError
from ..methods.base import Needs
from ..models.modules import FlatAdam, FlatModule
from ..models.policy import Policy
from ..settings import Count, NonNegative, Positive, settings_class
from .actor_critic import ActorCritic
from .actors import GaussianActions, as_tensor
from .base import BaselineSettings, Improver
from .critics import Critic, take_step
from .problem import Problem

_NOISE_CLIP, _LEAST_NOISE = 2.5, 0.1  # standard deviations


@settings_class
class TD3BC(BaselineSettings):
    needs: ClassVar[Needs] = Needs(vectors=True)

    alpha: Positive | None = None  # the weight of Q; 20 if the data has terminating steps, or 300
    critic_penalty: NonNegative = 0.01  # in standard deviations of the reward
    target_policy_noise: NonNegative = 0.5  # in the clone's standard deviations
    policy_delay: Count = 2

    def usual_horizon(self, can_end: bool) -> tuple[float, int]:
        # A fall comes long after its cause, and values that are backed up a step at a time miss it.
        return (0.995, 20) if can_end else (0.98, 3)

    def problem(self, demos: Demos, seed: int) -> Problem:
        if not isinstance(demos.action_space, spaces.Box):
            raise OnlookerError("td3-bc needs continuous actions. Use --method iql or bopah.")
        return BaselineSettings.problem(self, demos, seed)

    def next_value(self, q: Tensor, distances: Tensor) -> Tensor:
        """From each critic's Q̄(s′, ã), and ã's distances from the clone's mean."""
        return q.amin(0) - self.critic_penalty * distances.square().mean(1, keepdim=True)

    def start(self, problem: Problem, steps: int, seed: int) -> Improver:
        return TD3BCImprover(self, problem, steps, seed)


def actor_loss(q: Tensor, distances: Tensor, alpha: float, least_q: float) -> Tensor:
    """`least_q` bounds λ where the values happen to lie around zero."""
    weight = alpha / q.detach().abs().mean().clamp(min=least_q)
    return distances.square().mean() - weight * q.mean()


class TD3BCImprover(ActorCritic):
    settings: TD3BC
    actions: GaussianActions

    def __init__(self, settings: TD3BC, problem: Problem, steps: int, seed: int) -> None:
        super().__init__(settings, problem, steps, seed)
        self.range = problem.value_range(least_std=1 / problem.n_steps)  # that of one reward
        self.q = Critic(settings, self.data, self.rng, steps, self.range, of_actions=True)
        self.target_actor = FlatModule(self.actor.network.copy(), problem.device)
        # Where a step too far can end the episode, the policy keeps nearer to the log.
        self._alpha = settings.alpha or (20.0 if problem.demos.terminated.any() else 300.0)
        self.watch()

    def step(self, number: int) -> None:
        settings, batch = self.settings, self.sample()
        with torch.no_grad():
            noise = self.rng.standard_normal(batch.actions.shape).clip(-_NOISE_CLIP, _NOISE_CLIP)
            next_actions = self.actions.relative(
                self.outputs(batch.next_states, self.target_actor).values,
                self.data.clone(batch.next_states),
                as_tensor(settings.target_policy_noise * noise, self.problem.device),
            )
            next_q = self.q.target(torch.cat([batch.next_states, next_actions], 1))
            y = batch.rewards + batch.discounts * settings.next_value(next_q, next_actions)
        q = self.q.live(torch.cat([batch.states, batch.actions], 1))
        self.q.minimize((q - y).square().mean(), number)

        if number % settings.policy_delay == 0:
            actions = self.actions.relative(self.outputs(batch.states).values, batch.behaviour)
            q = self.q.live(torch.cat([batch.states, actions], 1), frozen=True).mean(0)
            loss = actor_loss(q, actions - batch.actions, self._alpha, least_q=self.range[0])
            rounds = number // settings.policy_delay, self.steps // settings.policy_delay
            take_step(self.optimizer, loss, settings.actor_learning_rate, *rounds)
            self.target_actor.flat.detach().lerp_(self.actor.flat.detach(), settings.tau)

    @property
    def policy(self) -> Policy:
        """With the noise that the critics assumed. Under all of the clone's it can fall."""
        policy = super().policy.copy()
        policy.log_std[:] += math.log(max(self.settings.target_policy_noise, _LEAST_NOISE))
        return policy

    def values(self, states: Tensor) -> Tensor:
        actions = self.actions.relative(self.outputs(states).values, self.data.clone(states))
        return self.q.live(torch.cat([states, actions], 1)).mean(0)

    def critic_optimizers(self) -> dict[str, FlatAdam]:
        return {"q": self.q.optimizer}

    def tensors(self) -> dict[str, Tensor]:
        return super().tensors() | self.q.tensors("q") | {"actor.target": self.target_actor.flat}
