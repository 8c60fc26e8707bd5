"""A reward from a kernel density estimate of the expert's steps, and a policy trained on it.

It needs no adversary, but knows nothing of what the expert avoided: it rewards what was frequent.
"""

from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from ....demos.demos import Demos
from ...envs.rollout import Rollout
from ...learners import find_learner
from ...learners.training import Training
from ...models.density_reward import DensityReward
from ...models.endings import Endings
from ...models.network_reward import NetworkReward
from ...models.normalizer import Normalizer
from ...models.reward import RewardInputs
from ...runtime import Runtime
from ...settings import Count, Positive, configure, settings_class
from ..base import Needs, Recovery, Simulator
from ..endings import EndingsChoice, check_endings, step_rewards
from ..resumable import train_resumably
from ..stages import sample_of
from .absorption import Absorption
from .adversarial import expert_steps

_RANDOM_EPISODES = 100


@settings_class
class Density:
    needs: ClassVar[Needs] = Needs(simulator=True, vectors=True, actions=False)
    makes_reward: ClassVar[bool] = True

    steps: Count = 1_000_000
    bandwidth: Positive = 0.5  # of the Gaussian kernel, in standard deviations
    state_only: bool = False
    max_points: Count = 1000  # a sample of so many steps is kept. Each costs time in training
    endings: EndingsChoice = "auto"  # "good" or "bad" overrules what the expert shows of them
    generator: Any = "ppo"  # a learner: its name, module:Class, or the object itself
    generator_kwargs: dict[str, Any] = field(default_factory=dict)  # its own settings

    def __post_init__(self) -> None:
        check_endings(self.endings)

    def fit(self, demos: Demos, runtime: Runtime, simulator: Simulator) -> Recovery:
        (learner,) = configure(self.generator_kwargs, find_learner(self.generator)[1])
        expert, random = expert_steps(demos), simulator.rollout(episodes=_RANDOM_EPISODES)
        reward = self._estimate(sample_of(expert, self.max_points), random)
        # Where episodes can end, even a beginner's steps must be worth more than a failure.
        low, middle = step_rewards(reward, sample_of(random, 2000), [1, 50])
        can_end = random.terminated.any() or expert.terminated.any()
        reward.set_endings(Endings.everywhere(0.0), -low if can_end else -middle)
        absorption = Absorption(expert, getattr(learner, "gamma", 0.99), self.endings, runtime.seed)
        absorption.observe(random)
        summary = absorption.value_endings(reward)

        def objective(rollout: Rollout) -> np.ndarray:
            return reward.on_steps(rollout.transitions, rollout.sampled_actions)

        training = Training(simulator.task, learner, runtime, objective, self.steps)
        train_resumably(training, simulator, "density")
        summary["simulator_steps"] = training.steps + random.steps
        return Recovery(reward=reward, clone=training.agent.policy, summary=summary)

    def _estimate(self, expert: Demos, random: Demos) -> DensityReward:
        """Random steps share in the scaling, since an expert may hardly move some numbers."""
        inputs = RewardInputs(expert.observation_space, expert.action_space)
        state_only = self.state_only or not expert.has_actions
        theirs, others = (
            NetworkReward.rows(inputs, each.transitions(), None, state_only)
            for each in (expert, sample_of(random, expert.steps))
        )
        normalizer = Normalizer.fit(np.vstack([theirs, others])).without_constants()
        points = ((theirs - normalizer.mean) * normalizer.scale).astype(np.float32)
        reward = DensityReward(inputs, normalizer, points, self.bandwidth, state_only, 0.0)
        reward.floor = float(reward.log_density(expert.transitions()).min())
        return reward
