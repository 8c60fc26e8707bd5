"""TD3+BC (Fujimoto and Gu, 2021), with ReBRAC's layer norm and critic penalty (Tarasov, 2023).

    critics   Q(s, a) → r + γ [min Q̄(s′, ã) − critic_penalty · d(ã, μ(s′))],   ã = π̄(s′) + noise
    actor     maximises λ Q(s, π(s)) − d(π(s), a),   λ = alpha / mean |Q|

Departures: π starts as the clone μ. The critics see an action, and d takes its mean square, as a
distance from μ's mean in μ's standard deviations. The penalty is measured from that mean, since a
logged action would add a constant cost, which favours ending the episode.
"""

import math
from typing import ClassVar

import torch
from gymnasium import spaces
from torch import Tensor

from ...demos.demos import Demos
from ...errors import OnlookerError
from ..methods.base import Needs
from ..models.modules import FlatModule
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

    alpha: Positive | None = None  # the weight of Q; 100 if the data has terminating steps, or 400
    critic_penalty: NonNegative = 0.01  # in standard deviations of the reward
    target_policy_noise: NonNegative = 0.5  # in the clone's standard deviations
    policy_delay: Count = 2

    def problem(self, demos: Demos, seed: int) -> Problem:
        if not isinstance(demos.action_space, spaces.Box):
            raise OnlookerError("td3-bc needs continuous actions. Use --method iql or bopah.")
        return BaselineSettings.problem(self, demos, seed)

    def start(self, problem: Problem, steps: int, seed: int) -> Improver:
        return TD3BCImprover(self, problem, steps, seed)


class TD3BCImprover(ActorCritic):
    settings: TD3BC
    actions: GaussianActions

    def __init__(self, settings: TD3BC, problem: Problem, steps: int, seed: int) -> None:
        super().__init__(settings, problem, steps, seed)
        self.q = Critic(settings, self.data, self.rng, steps, self.range, of_actions=True)
        self.target_actor = FlatModule(self.actor.network.copy(), problem.device)
        # Where a step too far can end the episode, the policy keeps nearer to the log.
        self._alpha = settings.alpha or (100.0 if problem.demos.terminated.any() else 400.0)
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
            next_q = self.q.target(torch.cat([batch.next_states, next_actions], 1)).amin(0)
            penalty = settings.critic_penalty * next_actions.square().mean(1, keepdim=True)
            y = batch.rewards + batch.discounts * (next_q - penalty)
        q = self.q.live(torch.cat([batch.states, batch.actions], 1))
        self.q.minimize((q - y).square().mean(), number)

        if number % settings.policy_delay == 0:
            actions = self.actions.relative(self.outputs(batch.states).values, batch.behaviour)
            q = self.q.live(torch.cat([batch.states, actions], 1), frozen=True).mean(0)
            weight = self._alpha / q.detach().abs().mean().clamp(min=self.range[0])
            loss = (actions - batch.actions).square().mean() - weight * q.mean()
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

    def tensors(self) -> dict[str, Tensor]:
        return super().tensors() | self.q.tensors("q") | {"actor.target": self.target_actor.flat}
