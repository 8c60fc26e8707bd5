"""Plain policy gradient (Williams, 1992): ascend mean(G ∇ ln π), G the standardised return.

A rollout serves several steps, so each sample is weighted by π/π_old. With no critic to stand in
for the rest, a return stops where its rollout does.
"""

import numpy as np
from torch import Tensor

from ..accel.ppo_fused import Samples
from ..envs.task import Task
from ..models.policy import Policy
from ..models.trainable import Trainable
from ..runtime import Runtime
from ..settings import Count, NonNegative, Positive, settings_class
from .base import LogStd, SharedSettings
from .on_policy import OnPolicyAgent, minibatches


@settings_class
class PG(SharedSettings):
    n_envs: Count = 4
    n_steps: Count | None = 512  # per environment and update; with None one update fills a stage
    log_std_init: LogStd = -0.5
    batch_size: Count = 512
    learning_rate: NonNegative = 2e-3
    ent_coef: NonNegative = 0.0
    max_grad_norm: Positive = 0.5

    @property
    def steps_per_env(self) -> int | None:
        return self.n_steps

    def loss(
        self, actor: Trainable, obs: Tensor, actions: Tensor, old_log_probs: Tensor, returns: Tensor
    ) -> Tensor:
        if len(returns) > 1:
            returns = (returns - returns.mean()) / (returns.std() + 1e-8)
        distribution = actor(obs)
        ratio = (distribution.log_prob(actions) - old_log_probs).clamp(max=20).exp()
        loss = -(ratio * returns).mean()
        return loss - self.ent_coef * distribution.entropy().mean() if self.ent_coef else loss

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "PGAgent":
        return PGAgent(self, task, runtime, init)


class PGAgent(OnPolicyAgent):
    settings: PG
    has_critic = False

    def __init__(self, settings: PG, task: Task, runtime: Runtime, init: Policy | None) -> None:
        super().__init__(settings, task, runtime, init)
        self.actor = Trainable.of_policy(self._policy, runtime.device)

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | self.actor.state("actor")

    def restore(self, state: dict[str, np.ndarray]) -> None:
        super().restore(state)
        self.actor.restore(state, "actor")

    def _values(self, inputs: np.ndarray) -> np.ndarray:
        return np.zeros((len(inputs), 1), np.float32)

    def _learn(self, samples: Samples, rng: np.random.Generator, rate: float) -> None:
        settings = self.settings
        columns = samples.inputs, samples.actions, samples.log_probabilities, samples.returns
        batches = minibatches(len(samples.inputs), settings.batch_size, 1, rng)
        self.actor.descend(settings.loss, columns, batches, rate, settings.max_grad_norm)
