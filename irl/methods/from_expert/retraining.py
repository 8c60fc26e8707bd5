"""What a reward from an expert needs before it can teach an agent from scratch.

A policy that imitates the expert is rolled out with more and more noise. That shows which endings
are failures, and what the rewards of worse behaviour are. The same policy can then guide the agent.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from ....demos.demos import Demos
from ....demos.states import with_any_actions
from ...models.endings import Endings
from ...models.guided_reward import GuidedReward
from ...models.network_reward import NetworkReward
from ...models.policy import Policy
from ...models.progress_reward import ProgressReward
from ...models.reward import Reward, logged_values
from ...runtime import Runtime
from ...settings import NonNegative, Positive, settings_class
from ..base import Recovery, Simulator
from ..ending_kinds import Evidence
from ..endings import (
    describe_endings,
    evidence_of,
    reward_finishing,
    step_rewards,
    thinned,
)
from ..noisy_rollouts import ranked_by_noise
from ..usual_ending import bounds_in_words
from .absorption import Absorption
from .bc import BC
from .resemblance import Resemblance

_LEVELS = 6
_BUDGET_SHARE = 8  # the rollouts take an eighth as many steps as the method did
_FEWEST_STEPS, _MOST_NUMBERS = 1536, 2**25
_NO_WIDTH = 1e6  # of the kernel, along an action that its bounds fix
_MARGIN = 0.1  # in likeness, by which another must beat the first
_OF_PROGRESS = (
    "A fresh agent failed on the method's own reward. In its repair a step earns the progress "
    "that it makes towards the goal, and a failure costs little, so that agents dare to approach."
)


@settings_class
class GuidanceSettings:
    """AIRL, MaxEnt and D-REX have these fields among their own."""

    guidance: NonNegative = 1.0  # weight of the guide's actions, over the range of the reward
    goal_guidance: NonNegative = 0.3  # times that, where stalling must not beat reaching a goal
    repair_guidance: NonNegative = 5.0  # times that in a repair, where there is no goal
    guidance_width: Positive = 0.7  # of the kernel on continuous actions, in half their range


@dataclass(frozen=True)
class Retraining:
    """`policies` imitate the expert of `absorption`. `settings` has `steps` and the guidance's."""

    settings: Any
    absorption: Absorption
    policies: Sequence[Policy]
    simulator: Simulator
    runtime: Runtime

    @cached_property
    def expert(self) -> Demos:
        """With the same columns as the rollouts."""
        expert = with_any_actions(self.absorption.expert)
        if self.simulator.features:
            return expert
        return replace(expert, features=None, feature_names=(), feature_map=None)

    @cached_property
    def policy(self) -> Policy:
        """The one whose states and lengths of episodes are most like the expert's, or the first."""
        if len(self.policies) == 1:
            return self.policies[0]
        resemblance, first = Resemblance(self.expert, self.simulator), self.policies[0]
        return max(self.policies, key=lambda each: resemblance(each)[0] + _MARGIN * (each is first))

    @cached_property
    def ranked(self) -> Demos:
        most = _MOST_NUMBERS // self.expert.observations.shape[1]
        steps = min(max(self.settings.steps // _BUDGET_SHARE, _FEWEST_STEPS), most)
        return ranked_by_noise(self.policy, self.simulator, self.runtime, steps, _LEVELS)

    @cached_property
    def goal(self) -> Endings | None:
        """1 for the endings that the expert seeks, if it seeks any."""
        evidence = self._evidence if self.expert.terminated.any() else None
        return self.absorption.weigh(imitating=False, better=evidence)

    @property
    def can_guide(self) -> bool:
        """Not from states alone, since the reward could then not score the demos themselves."""
        return self.settings.guidance > 0 and self.absorption.expert.has_actions

    def guided(self, reward: Reward, repairing: bool = False) -> Reward:
        """With the constant and the endings still to be set."""
        factor = self.settings.repair_guidance if repairing else 1
        weight = self.settings.guidance * (self.settings.goal_guidance if self.goal else factor)
        return GuidedReward(reward, *self._range(reward), self._guide(), weight)

    def of_progress(
        self, potential: NetworkReward, failure_cost: float
    ) -> tuple[Reward, dict[str, Any]]:
        """The whole way to the goal earns about 1, and so does the goal. With its summary."""
        assert self.goal is not None
        low, high = self._range(potential)
        reward = ProgressReward(potential, 1 / (high - low))
        reward.set_endings(self.goal.scaled(1 + failure_cost, -failure_cost))
        summary = self._describe_goal()
        summary["notes"].append(_OF_PROGRESS)
        return reward, summary

    def settle(self, reward: Reward) -> dict[str, Any]:
        """Give a reward that has neither its constant, and then `value_endings`."""
        can_end = self.ranked.terminated.any() or self.absorption.saw_an_end
        reward.set_endings(Endings.everywhere(0.0))
        # Even a beginner's steps must be worth more than a failure. If nothing ends, it is centred.
        reward.shift -= step_rewards(reward, self.ranked, [2 if can_end else 50])[0]
        return self.value_endings(reward)

    def value_endings(self, reward: Reward) -> dict[str, Any]:
        """As `endings.value_endings`."""
        if self.goal is None:
            return self.absorption.value_endings(reward)
        reward_finishing(reward, self.goal, self.ranked, self.expert, self.absorption.gamma)
        return self._describe_goal()

    @property
    def steps_taken(self) -> int:
        """By the rollouts with noise, if they were needed."""
        return self.ranked.steps if "ranked" in vars(self) else 0

    def repairable(self, found: Recovery) -> Recovery:
        """It gains guidance if a fresh agent fails on it."""
        if not self.can_guide:
            return found
        return replace(found, _repair=(found.reward, lambda _: self._with_guidance(found)))

    def _with_guidance(self, found: Recovery) -> Recovery:
        assert found.reward is not None
        reward = self.guided(found.reward, repairing=True)
        good_endings = self.settle(reward)["good_endings"]
        note = (
            "A fresh agent failed on the method's own reward, so guidance was added: it rewards "
            "the actions of a policy that imitates the expert. For the reward without it, use "
            "--set guidance=0."
        )
        own = {"good_endings": good_endings, "notes": [note, *found.summary["notes"]]}
        return replace(found, reward=reward, summary=found.summary | own)

    def _describe_goal(self) -> dict[str, Any]:
        assert self.goal is not None
        summary = describe_endings(self.goal, self._evidence, self.absorption.choice)
        if self.goal.low.size and (self.goal.low == self.goal.high).all():
            bounds = bounds_in_words(self.goal, self.expert)
            summary["notes"].append(
                f"The expert ends its episodes with {bounds}, so only such an ending is the goal. "
                "If every termination is one, use --set endings=good."
            )
        return summary

    def _range(self, reward: Reward) -> tuple[float, float]:
        """From poor steps to the expert's. A constant reward is given a range too."""
        sample = self._sample(self.ranked, 2 * self.expert.steps), self._sample(self.expert)
        values = np.concatenate([logged_values(reward, each)[~each.terminated] for each in sample])
        low, high = np.percentile(values, [5, 95]).tolist() if len(values) else (0.0, 0.0)
        return low if high > low else high - 1, high

    @property
    def _undisturbed(self) -> Demos:
        return self.ranked.select(self.ranked.stage == _LEVELS - 1)

    @cached_property
    def _evidence(self) -> Evidence:
        ranked, expert = self.ranked, self.expert
        top = np.full(expert.steps, _LEVELS - 1)
        episode = expert.episode + ranked.episode.max() + 1
        both = ranked.followed_by(replace(expert, stage=top, episode=episode))
        evidence = evidence_of(both, both.stage / (_LEVELS - 1))
        kept = thinned(np.flatnonzero(both.terminated), both.observations.shape[1])
        return evidence._replace(of_expert=int((kept >= ranked.steps).sum()))

    def _guide(self) -> Policy:
        """A built-in network, whose standard deviations are the kernel's widths."""
        policy, space = self.policy, self.expert.action_space
        guide = policy.copy() if type(policy) is Policy else None
        guide = guide or BC().clone(self._undisturbed, replace(self.runtime, device="cpu"))
        if isinstance(space, spaces.Box):
            std = self.expert.transitions().actions.std(axis=0)
            # Bounds can lie far beyond all that the expert does.
            used = 2 * np.maximum(std, std.mean()) if std.any() else 1.0
            half = np.minimum((space.high / 2 - space.low / 2).ravel(), used)
            guide.log_std[:] = np.log(
                self.settings.guidance_width * np.where(half, half, _NO_WIDTH)
            )
        return guide

    def _sample(self, steps: Demos, most: int | None = None) -> Demos:
        rows = thinned(np.arange(steps.steps), steps.observations.shape[1])
        return steps.select(rows[:: -(-len(rows) // (most or len(rows)))])
