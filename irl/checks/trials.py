"""A reward put to the test: what a fresh agent came to do on it, and what is wrong with that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...demos.demos import Demos
from ..methods.endings import step_rewards
from ..methods.usual_ending import bounds_in_words, share_ending_in, usual_ending
from ..models.endings import Endings
from ..models.reward import Reward
from ..scoring.behaviour import Comparison, Scale, mean_length, seeks_endings, terminated_share
from .fresh_agents import FreshAgents, with_clipped_actions
from .settings import CheckSettings

_OTHER_ENDINGS = 0.4  # a difference in the share of episodes that terminate
_FAILURES = 0.25  # the share of random episodes that must terminate otherwise than in a goal
_EARLY = 0.7  # of the length of the learner's episodes
_LEEWAY = 0.2  # in likeness
_AGENT = "A fresh agent trained on this reward"


def _step_size(reward: Reward, steps: Demos) -> float:
    return 10 * float(np.abs(step_rewards(reward, steps)).max())


class Trial(NamedTuple):
    steps: Demos
    comparison: Comparison
    likeness: float  # as it counts
    faults: list[str]
    goals_reached: float  # over the learner's, or infinite if no goal is known

    @property
    def progress(self) -> float:
        """Likeness stands in where no reward shows the learner's own progress."""
        found = self.likeness if self.comparison.progress is None else self.comparison.progress
        return min(found, self.goals_reached)

    def summary(self) -> dict[str, Any]:
        return {"progress": round(self.progress, 3), "likeness": round(self.likeness, 3)}


@dataclass(frozen=True)
class Trials:
    agents: FreshAgents
    scale: Scale
    settings: CheckSettings
    seeks_endings: bool
    who: str  # "learner" or "expert"

    @classmethod
    def of(
        cls,
        demos: Demos,
        agents: FreshAgents,
        reward: Reward,
        others: Sequence[Reward],
        settings: CheckSettings,
    ) -> "Trials":
        """`others` are rewards that the log speaks for."""
        if agents.deterministic:
            demos = with_clipped_actions(demos)
        scale = Scale.of(demos, agents.random(reward), others, agents.task.time_limit)
        if demos.stages > 1:
            return cls(agents, scale, settings, seeks_endings(demos), "learner")
        return cls(agents, scale, settings, False, "expert").for_reward(reward)

    def for_reward(self, reward: Reward) -> "Trials":
        """An expert seeks its endings if it is quicker than chance, or `reward` favours them."""
        expert, endings = self.scale.last, reward.endings
        ends = expert.next_observations[expert.terminated]
        favoured = False
        if endings is not None and len(ends):
            # A value of all endings is a bonus if it outweighs ten steps.
            usual = endings.other if len(endings.values) else _step_size(reward, expert)
            favoured = bool((endings.at(ends) > usual).mean() > 0.5)
        is_quick = mean_length(expert) < _EARLY * mean_length(self.scale.random)
        seeks = terminated_share(expert) > 0.5 and (favoured or is_quick)
        return replace(self, seeks_endings=seeks)

    @cached_property
    def usual_ending(self) -> Endings | None:
        return usual_ending(self.scale.last) if self.seeks_endings else None

    @cached_property
    def goal(self) -> Endings | None:
        """The learner's usual ending, where there are failures to tell it from."""
        if self.usual_ending is None:
            return None
        random = self.scale.random
        failures = terminated_share(random) - share_ending_in(self.usual_ending, random)
        return self.usual_ending if failures > _FAILURES else None

    def ends_early(self, found: Comparison) -> bool:
        return found.terminated > 0.5 and found.length < _EARLY * mean_length(self.scale.last)

    def run(self, reward: Reward, label: str) -> Trial:
        steps = self.agents.train(reward, label)
        found = self.scale.compare(steps, reward)
        is_beyond = (found.progress or 0) >= self.settings.beyond_progress
        likeness = max(found.likeness, found.reach - _LEEWAY) if is_beyond else found.likeness
        if self.seeks_endings or self._survives(found):  # there are many ways to do either
            likeness = min(likeness + _LEEWAY, 1.0)
        reached, missed = self._goals(steps)
        return Trial(steps, found, likeness, [*self._faults(found, likeness), *missed], reached)

    def _goals(self, steps: Demos) -> tuple[float, list[str]]:
        """How often it reaches the goal, beside the learner. A near miss can earn a formula's."""
        if self.goal is None:
            return np.inf, []
        ours, theirs = (share_ending_in(self.goal, x) for x in (steps, self.scale.last))
        fault = (
            f"{_AGENT} ends {ours:.0%} of its episodes as the {self.who} ends {theirs:.0%} of its "
            f"own, with {bounds_in_words(self.goal, self.scale.last)}. If that is the goal, the "
            "reward must value it above running out the clock and above every other ending."
        )
        return ours / theirs, [fault] * (ours < self.settings.min_progress * theirs)

    def _survives(self, found: Comparison) -> bool:
        """As well as a learner that came to last several times as long as a random policy."""
        before, after = map(mean_length, (self.scale.random, self.scale.last))
        return after > 3 * before and found.length > 0.9 * after

    def passed(self, trial: Trial) -> str:
        return (
            f"{_AGENT} for {self.agents.steps:,} steps made {trial.progress:.0%} of the "
            f"{self.who}'s progress over a random policy, and behaves like it (likeness "
            f"{trial.likeness:.2f})."
        )

    def _faults(self, found: Comparison, likeness: float) -> list[str]:
        least, who, faults = self.settings.min_progress, self.who, []
        if found.own_progress is None:
            faults.append(
                f"Under this reward the {who} does no better than a random policy. Check its sign, "
                "and that --task is the task of the demos, with the same settings."
            )
        elif found.own_progress < least:
            faults.append(
                f"{_AGENT} earned only {found.own_progress:.0%} of what the {who} gains over a "
                f"random policy on it, in {self.agents.steps:,} steps. The reward may be hard to "
                "learn from. Start agents from the clone, or raise the setting check_steps."
            )
        elif found.progress is not None and found.progress < least:
            faults.append(
                f"{_AGENT} earns it well, but makes only {found.progress:.0%} of the {who}'s "
                "progress by other rewards that fit the log. It may lack a term: give candidates "
                "with --features and --set add_generic=true, or record a longer log."
            )
        if likeness < self.settings.min_likeness:
            faults.append(
                f"{_AGENT} behaves unlike the {who} (likeness {likeness:.2f}): "
                f"{found.difference.replace('the learner', f'the {who}')}. If that matters to the "
                "task, the reward lacks a term for it."
            )
        theirs = terminated_share(self.scale.last)
        stalls = theirs - found.terminated > _OTHER_ENDINGS
        if stalls and (faults or self.seeks_endings):
            faults.insert(
                0,
                f"{_AGENT} hits the time limit in {1 - found.terminated:.0%} of its episodes; the "
                f"{who} ended {theirs:.0%} of its own. If those reach a goal, the reward must "
                "value them: recover it with --set endings=good.",
            )
        elif faults and self.ends_early(found):
            faults.insert(
                0,
                f"{_AGENT} ends its episodes after {found.length:.0f} steps, and the {who} after "
                f"{mean_length(self.scale.last):.0f}. The reward may make an early failure worth "
                "more than going on.",
            )
        return faults
