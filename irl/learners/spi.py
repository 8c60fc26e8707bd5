"""Soft policy improvement on the grid: the learner that Jacq et al. (2019) assume.

Each stage samples π_k, from a uniform π_0, and then sets π_{k+1} ∝ exp(Q_k / α), where Q_k is
π_k's entropy-regularised action value. The step is exact: the learner knows the grid's dynamics and
asks its objective for the reward of every move. Its samples are only for those who watch.
"""

import numpy as np

from ...errors import OnlookerError
from ...features import Transitions
from ..envs import grid
from ..envs.rollout import Rollout, Runner
from ..envs.task import Task
from ..models.policy import Policy
from ..models.soft_mdp import SoftMDP
from ..models.tabular import policy_table, tabular_policy
from ..runtime import Runtime
from ..settings import Count, Discount, Positive, settings_class
from .base import Objective, check_on_cpu


@settings_class
class SPI:
    stage_steps: Count = 1000  # sampled from each policy
    alpha: Positive = 0.3  # the weight of the policy's entropy
    gamma: Discount = 0.96

    @property
    def n_envs(self) -> int:
        return 1

    @property
    def update_steps(self) -> int:
        return self.stage_steps

    @property
    def steps_per_stage(self) -> int:
        return self.stage_steps

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "SPIAgent":
        check_on_cpu(self, runtime)
        if task.kind != grid.GridEnv.__name__:
            raise OnlookerError(
                f"spi needs the dynamics of {grid.GRID}, and cannot learn {task.name}. "
                "Use that task, or --learner ppo."
            )
        return SPIAgent(self, task, runtime, init)


class SPIAgent:
    def __init__(self, settings: SPI, task: Task, runtime: Runtime, init: Policy | None) -> None:
        self.settings = settings
        self.runtime = runtime
        self.mdp = SoftMDP(grid.DYNAMICS, settings.gamma, settings.alpha)
        self._spaces = task.observation_space, task.action_space
        start = self.mdp.uniform if init is None else policy_table(init)
        self.policy = tabular_policy(*self._spaces, start)
        self._moves = _every_move(task)
        self._updates = 0

    def advance(
        self, runner: Runner, objective: Objective, remaining: float
    ) -> tuple[Rollout, np.ndarray, dict[str, float]]:
        policy, length = self.policy, self.settings.stage_steps
        noise = policy.noise(np.random.default_rng([self.runtime.seed, self._updates]), length, 1)
        rollout = runner.collect(lambda obs, step: policy.act(obs, noise[step]), length)

        rewards, acted = objective(self._moves).reshape(grid.REWARDS.shape), policy_table(policy)
        self.policy = tabular_policy(*self._spaces, self.mdp.improve(rewards, acted))
        self._updates += 1
        metrics = {"soft_value": float(self.mdp.values(rewards, acted)[grid.START])}
        return rollout, objective(rollout), metrics

    def state(self) -> dict[str, np.ndarray]:
        return {"policy": self.policy.network.parameters, "updates": np.array([self._updates])}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.policy.network.parameters[:] = state["policy"]
        self._updates = state["updates"].item()


def _every_move(task: Task) -> Rollout:
    """One step for each state and action, in the order of a flattened table."""
    states, actions = np.indices(grid.SUCCESSORS.shape).reshape(2, -1)
    one_hot, never = np.eye(len(grid.SUCCESSORS), dtype=np.float32), np.zeros(len(states), bool)
    steps = Transitions(one_hot[states], actions, one_hot[grid.SUCCESSORS.ravel()], never, {})
    true_rewards = task.true_rewards(steps, grid.REWARDS.ravel())
    return Rollout(len(states), steps, actions, never, true_rewards, np.arange(len(states)))
