"""What the methods share that train PPO against a judge of how expert-like its steps are.

A terminating step leads to an absorbing state, which pays a reward of its own for ever (Kostrikov
et al., 2019). So adding a constant to the reward changes nothing, and its sign cannot decide
whether the agent tries to survive.
"""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from ....demos.demos import Demos
from ...envs.rollout import Rollout
from ...learners.ppo import PPO
from ...learners.training import Training
from ...models.policy import Policy
from ...runtime import Runtime
from ...settings import check_discount, check_positive
from ..base import Needs, Simulator
from .bc import BC


@dataclass(frozen=True, kw_only=True)
class Adversarial(PPO):
    """PPO's settings are the policy's."""

    needs: ClassVar[Needs] = Needs(simulator=True, vectors=True)

    steps: int = 1_000_000
    from_clone: bool = False  # start from `bc`'s policy, with its spread set by log_std_init
    n_steps: int | None = 256

    def __post_init__(self) -> None:
        check_positive(self, ["steps"])
        check_discount(self)
        super().__post_init__()


class Judge(Protocol):
    def learn(self, rollout: Rollout, policy: Policy) -> dict[str, float]:
        """From the newest steps of `policy`. Returns figures for the log."""

    def rewards(self, rollout: Rollout) -> tuple[np.ndarray, float]:
        """Of each step, and of the absorbing state."""


def train_against(
    judge: Judge, settings: Adversarial, demos: Demos, runtime: Runtime, simulator: Simulator
) -> tuple[Policy, dict[str, float]]:
    """The last policy, and the judge's figures averaged over the last tenth of the training."""
    init = None
    if settings.from_clone:
        init = BC(net_arch=settings.net_arch).fit(demos, runtime).clone
        assert init is not None
        init.log_std[:] = settings.log_std_init
    history: list[dict[str, float]] = []

    def objective(rollout: Rollout) -> np.ndarray:
        history.append(judge.learn(rollout, training.agent.policy))
        return with_absorption(
            *judge.rewards(rollout), rollout.transitions.terminated, settings.gamma
        )

    training = Training(simulator.task, settings, runtime, objective, settings.steps, init)
    for _ in training.stages(f"Training {type(settings).__name__.lower()}"):
        row = {name: value for name, value in training.log[-1].items() if "return" not in name}
        simulator.log(row | history[-1], training.agent.policy)
    last = history[-len(history) // 10 :]
    means = {name: float(np.mean([row[name] for row in last])) for name in last[0]}
    return training.agent.policy, {"simulator_steps": training.steps, **means}


def with_absorption(
    rewards: np.ndarray, absorbing: float, terminated: np.ndarray, gamma: float
) -> np.ndarray:
    """Centred, so that PPO's critic need not follow the judge's drifting mean."""
    mean = rewards.mean()
    return rewards - mean + terminated * (gamma / (1 - gamma) * (absorbing - mean))


def absorbed_share(terminated: np.ndarray, gamma: float) -> float:
    """The share of the time in the absorbing state, if each visit lasts the discount's horizon."""
    absorbed = terminated.sum() / (1 - gamma)
    return float(absorbed / (absorbed + len(terminated)))


def expert_steps(demos: Demos) -> Demos:
    """The steps to imitate: of a learner's log, those of its last stage."""
    last = demos.by_stage()[-1]
    return last.select(last.has_next | last.terminated)
