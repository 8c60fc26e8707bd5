"""Agents trained from scratch on a reward, in a simulator that hides the true one."""

import copy
from collections import deque
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from ...demos.demos import Demos
from ...demos.files import read_arrays, reading, write_arrays
from ...demos.spaces import width
from ...errors import OnlookerError
from ...features import FeatureMap
from ..envs.actors import Actor, random_actor
from ..envs.rollout import Rollout, Runner, as_demos, sample_steps
from ..envs.task import Task
from ..learners.ppo import PPO
from ..learners.training import Training
from ..models.reward import Reward
from ..runtime import Runtime
from ..settings import configure
from .settings import CheckSettings

AGENTS_FILE = "agents.safetensors"  # of unfinished work

_ENVS = 16
_USUAL_STEPS = 131_072  # that PPO needs on a small task, however short the log
_FEWEST_STEPS = 4096
_SHOWN_STEPS = 32_768  # at most, from the end of an agent's training, show what it came to do
_MOST_NUMBERS = 2**25  # in their observations


def with_clipped_actions(steps: Demos) -> Demos:
    """How far a likeliest action lay beyond its bound says nothing of what was done."""
    return replace(steps, actions=steps.transitions().actions) if steps.has_actions else steps


@dataclass
class FreshAgents:
    """`count` agents of `steps` each fit in the budget. Finished ones are kept in `folder`."""

    task: Task
    features: FeatureMap | None  # for a reward that knows of none
    learner: PPO
    steps: int
    count: int
    random_steps: int
    runtime: Runtime
    folder: Path | None
    deterministic: bool = False  # as an expert's episodes mostly are
    trained: int = 0

    @classmethod
    def within_budget(
        cls,
        task: Task,
        features: FeatureMap | None,
        demos: Demos,
        settings: CheckSettings,
        runtime: Runtime,
        folder: Path | None,
        off_policy: bool,
        fewest: int,
        method_steps: int = 0,
    ) -> "FreshAgents":
        """As long as the learner took, or longer where PPO needs it, while `fewest` agents fit.

        An expert's episodes say nothing of that, so there one agent gets the whole budget. It is
        measured against the `method_steps` that a method took in the simulator, if they are more.
        """
        budget = int(settings.check_budget * demos.steps)
        if demos.stages == 1:
            usual_share = settings.check_budget / CheckSettings.check_budget
            budget = max(budget, int(usual_share * method_steps))
        random_steps = (
            min(_ENVS * min(task.time_limit or 1000, 1000), budget // 24) // _ENVS * _ENVS
        )
        if demos.stages == 1:  # whole episodes, of a random policy and of the trained agent
            length = min(task.time_limit or 1000, _SHOWN_STEPS)
            room = min(max(budget, settings.check_steps or 0) // 24, _SHOWN_STEPS)
            random_steps = length * int(np.clip(room // length, 1, _ENVS))
        budget = max(budget - random_steps * (1 + (demos.stages == 1)), 0)
        wanted = max(demos.steps * (1 + off_policy), _USUAL_STEPS) if demos.stages > 1 else budget
        steps = min(wanted, max(budget // fewest, min(demos.steps, budget)))
        steps = settings.check_steps or steps
        usual = {"n_envs": _ENVS, "n_steps": 256 if steps < 2**20 else 1024}
        usual["n_steps"] = int(np.clip(steps // (16 * _ENVS), 16, usual["n_steps"]))
        (learner,) = configure(usual | settings.check_agent, PPO)
        steps = max(steps // learner.steps_per_stage, 1) * learner.steps_per_stage
        count = max(budget // steps, 1) if settings.check_steps else budget // steps
        if steps < _FEWEST_STEPS and not settings.check_steps:
            count = 0
        sizes = steps, count, max(random_steps, _ENVS)
        return cls(task.unpaid(), features, learner, *sizes, runtime, folder, demos.stages == 1)

    @property
    def steps_used(self) -> int:
        return self.random_steps + self.trained * self._cost

    @property
    def _cost(self) -> int:
        return self.steps + self.deterministic * self.random_steps

    def random(self, reward: Reward) -> Demos:
        """The steps of a random policy, with the features that `reward` reads."""
        seed = self._runtime(0).seed
        return self._as_demos(self._play(random_actor(self.task.action_space, seed), seed), reward)

    def train(self, reward: Reward, label: str) -> Demos:
        """The last steps of the next agent's training, or those of its likeliest actions after."""
        self.trained += 1
        reward = self._with_features(reward)
        prefix = f"{self.trained}."
        stored = {k.removeprefix(prefix): v for k, v in self._kept.items() if k.startswith(prefix)}
        if stored:
            template = self._as_demos(sample_steps(self.task), reward)
            return replace(template, **stored)  # type: ignore[arg-type]

        def objective(rollout: Rollout) -> np.ndarray:
            values = reward.on_steps(rollout.transitions, rollout.sampled_actions)
            if not np.isfinite(values).all():
                raise OnlookerError("The reward returned NaN for a fresh agent's step. Fix it.")
            return values

        runtime = self._runtime(self.trained)
        training = Training(self.task, self.learner, runtime, objective, self.steps)
        stages = min(self._shown_steps, self.steps // 6) // self.learner.steps_per_stage
        last = deque((stage.rollouts for stage in training.stages(label)), max(stages, 1))
        if self.deterministic:
            played = self._play(training.agent.policy.actor(), runtime.seed)
            steps = with_clipped_actions(self._as_demos(played, reward))
        else:
            steps = self._as_demos(Rollout.joined([*chain(*last)]), reward)
        if self.folder:
            self._kept.update({prefix + name: column for name, column in steps.columns().items()})
            write_arrays(self.folder / AGENTS_FILE, self._kept, {})
        return steps

    def _play(self, actor: Actor, seed: int) -> Rollout:
        steps, envs = min(self.random_steps, self._shown_steps), _ENVS
        if self.deterministic:
            envs = int(np.clip(steps // (self.task.time_limit or 1000), 1, _ENVS))
        with Runner(self.task, envs, seed, self.runtime.threads, steps=steps) as runner:
            return runner.collect(lambda obs, _: actor(obs, runner.starts), max(steps // envs, 1))

    @cached_property
    def _kept(self) -> dict[str, np.ndarray]:
        if not (self.folder and (self.folder / AGENTS_FILE).exists()):
            return {}
        with reading(self.folder / AGENTS_FILE):
            return read_arrays(self.folder / AGENTS_FILE)[0]

    @property
    def _shown_steps(self) -> int:
        return min(_SHOWN_STEPS, _MOST_NUMBERS // width(self.task.observation_space))

    def _with_features(self, reward: Reward) -> Reward:
        reward = copy.copy(reward)
        reward.feature_map = reward.feature_map or self.features
        return reward

    def _as_demos(self, rollout: Rollout, reward: Reward) -> Demos:
        features = self._with_features(reward).features_of(rollout.transitions)
        steps = as_demos(rollout, self.task)
        return replace(steps, rewards=None, features=features, feature_names=reward.feature_names)

    def _runtime(self, agent: int) -> Runtime:
        # These keys set an agent apart from the others, and from any that the user trains.
        seeds = np.random.SeedSequence(self.runtime.seed, spawn_key=(2, 2, agent))
        return replace(self.runtime, seed=int(seeds.generate_state(1)[0]))
