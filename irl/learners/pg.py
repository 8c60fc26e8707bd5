"""Plain policy gradient (Williams, 1992): ascend mean(G ∇ ln π), G the standardised return.

A rollout serves several steps, so each sample is weighted by π/π_old. With no critic to stand in
for the rest, a return stops where its rollout does.
"""

from dataclasses import dataclass

import numpy as np

from ..accel.ppo_fused import Samples, StepSettings, actor_gradient
from ..envs.task import Task
from ..models.policy import Policy
from ..runtime import Runtime
from ..settings import check_positive, check_range
from .base import check_on_cpu
from .on_policy import OnPolicyAgent, OnPolicySettings, minibatches


@dataclass(frozen=True, kw_only=True)
class PG(OnPolicySettings):
    n_envs: int = 4
    n_steps: int | None = 512
    batch_size: int = 512
    learning_rate: float = 2e-3
    ent_coef: float = 0.0
    max_grad_norm: float = 0.5

    def __post_init__(self) -> None:
        check_positive(self, ["batch_size", "max_grad_norm"])
        check_range(self, ["ent_coef"], 0)
        super().__post_init__()

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "PGAgent":
        check_on_cpu(self, runtime)
        return PGAgent(self, task, runtime, init)


class PGAgent(OnPolicyAgent):
    settings: PG

    def __init__(self, settings: PG, task: Task, runtime: Runtime, init: Policy | None) -> None:
        super().__init__(settings, task, runtime, init)
        self.actor = self.policy.network.trainer(min(settings.batch_size, settings.update_steps))

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | self.actor.state("actor")

    def restore(self, state: dict[str, np.ndarray]) -> None:
        super().restore(state)
        self.actor.restore(state, "actor")

    def _values(self, inputs: np.ndarray) -> np.ndarray:
        return np.zeros((len(inputs), 1), np.float32)

    def _learn(self, samples: Samples, rng: np.random.Generator, rate: float) -> None:
        settings = self.settings
        step = StepSettings(rate, settings.ent_coef, settings.max_grad_norm, self.policy.edges)
        for rows in minibatches(len(samples.inputs), settings.batch_size, 1, rng):
            actor_gradient(self.actor, samples, rows, step)
            self.actor.step(rate, settings.max_grad_norm)
