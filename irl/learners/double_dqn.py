"""Double Q-learning (van Hasselt, Guez and Silver, 2016): y = r + γ Q̄(s′, argmax Q(s′, ·))."""

import numpy as np
from torch import Tensor

from ..envs.task import Task
from ..models.policy import Policy
from ..runtime import Runtime
from ..settings import Count, NonNegative, Positive, settings_class, warn_unused
from .base import fields_from
from .off_policy import OffPolicySettings, ReplayAgent
from .q_learning import EpsilonGreedy, EpsilonSchedule, check_target_interval, new_q_policy
from .replay_networks import Trained, TrainedNetworks, critic_losses, td_targets


@settings_class
@fields_from(EpsilonSchedule)
class DoubleDQN(OffPolicySettings):
    critic_penalty: NonNegative = 0.001  # times mean Q², beside the Huber loss
    max_grad_norm: Positive = 10.0
    target_update_interval: Count | None = None  # steps between whole copies, in place of tau

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "DoubleDQNAgent":
        return DoubleDQNAgent(self, task, runtime, init)


class DoubleDQNAgent(ReplayAgent):
    settings: DoubleDQN

    def __init__(
        self, settings: DoubleDQN, task: Task, runtime: Runtime, init: Policy | None
    ) -> None:
        super().__init__(settings, new_q_policy(settings, task, runtime.seed), runtime, init)
        if settings.target_update_interval:
            warn_unused(settings, ["tau"], "with target_update_interval")
            check_target_interval(settings, settings.target_update_interval)
        tau = 0.0 if settings.target_update_interval else settings.tau
        self.exploration = EpsilonGreedy(settings, self.policy)
        self.critic = Trained(self.policy.network, runtime.device)
        self.networks = TrainedNetworks(self.step, settings.gradient_steps, tau, critic=self.critic)

    def step(self, rng: np.random.Generator, rate: float) -> dict[str, Tensor]:
        settings, critic, batch = self.settings, self.critic, self.sample(rng)
        best = critic.frozen(batch.next_observations).argmax(1, keepdim=True)
        y = td_targets(
            batch, critic.target(batch.next_observations).gather(1, best), settings.gamma
        )
        q = critic.live(batch.observations).gather(1, batch.actions)
        loss = critic_losses(q, y, settings.critic_penalty).mean()
        loss.backward()
        critic.step(rate, settings.max_grad_norm)
        return {"critic_loss": loss, "q": q}

    def learn(self, rng: np.random.Generator, rate: float) -> dict[str, float]:
        metrics = super().learn(rng, rate)
        if (interval := self.settings.target_update_interval) and self.has_passed(interval):
            self.critic.move_target(1.0)
        return metrics
