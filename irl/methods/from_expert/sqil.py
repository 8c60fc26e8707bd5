"""Soft Q imitation learning (Reddy, Dragan and Levine, 2020).

An off-policy learner draws half of each batch from the expert's steps, with a reward of 1, and half
from its own, with 0. So it imitates where the expert was, and returns there from elsewhere.

Departures: DQN in place of soft Q-learning on discrete actions; an expert's terminating step earns
1 for ever, as otherwise lingering in the expert's states would beat finishing; and the result is
the stage that is most like the expert. Once the policy matches the expert, the same steps earn both
0 and 1, and it goes on to chase those of the demos that it visits least.
"""

from dataclasses import field, replace
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from ....demos.demos import Demos
from ....demos.layout import Layout
from ....errors import OnlookerError
from ...learners import find_learner
from ...learners.training import Training
from ...models.user_networks import seeded
from ...runtime import Runtime
from ...settings import Count, Discount, configure, settings_class, warn_unused
from ..base import Needs, Recovery, Simulator
from ..resumable import train_resumably
from .absorption import with_absorption
from .adversarial import REPLAYING, expert_steps, replay_demos
from .resemblance import MostAlike, Resemblance

_STAGE_STEPS = 4096


@settings_class
class SQIL:
    needs: ClassVar[Needs] = Needs(simulator=True)
    makes_reward: ClassVar[bool] = False

    steps: Count = 65_536
    gamma: Discount = 0.95
    generator: str | None = None  # by default sac, or dqn on discrete actions
    generator_kwargs: dict[str, Any] = field(default_factory=dict)  # its own settings
    keep_best: bool = True  # the stage that behaves most like the expert, and not the last

    def __post_init__(self) -> None:
        if self.generator not in (None, *REPLAYING):
            raise OnlookerError(
                f"sqil puts the demos into its generator's replay buffer, which {self.generator} "
                f"does not allow. Choose from {', '.join(REPLAYING)}."
            )

    def fit(self, demos: Demos, runtime: Runtime, simulator: Simulator) -> Recovery:
        expert, learner = expert_steps(demos), self._learner(demos.action_space)
        with seeded(runtime.seed, runtime.device):
            training = Training(
                simulator.task, learner, runtime, lambda own: np.zeros(len(own)), self.steps
            )
            rewards = with_absorption(np.ones(expert.steps), 1.0, expert.terminated, learner.gamma)
            replay_demos(training, expert, rewards)
            if not Layout.of(demos.observation_space).is_plain:
                warn_unused(self, ["keep_best"], "on images and graphs")
            elif self.keep_best:
                best = MostAlike(Resemblance(expert, simulator), training.agent.policy)
                train_resumably(training, simulator, "sqil", best, after_stage=best.consider)
                steps = training.steps + best.steps
                return Recovery(clone=best.policy, summary={"simulator_steps": steps})
            train_resumably(training, simulator, "sqil")
        return Recovery(clone=training.agent.policy, summary={"simulator_steps": training.steps})

    def _learner(self, actions: spaces.Space) -> Any:
        name = self.generator or ("sac" if isinstance(actions, spaces.Box) else "dqn")
        usual = {"gamma": self.gamma, "norm_reward": False}
        learner = configure(usual | self.generator_kwargs, find_learner(name)[1])[0]
        if learner.stage_steps:
            return learner
        updates = -(-_STAGE_STEPS // learner.update_steps)
        return replace(learner, stage_steps=updates * learner.update_steps)
