"""The verdict on a reward: the checks of the log, then those of a simulator, and the repair."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...demos.demos import Demos
from ...demos.layout import Layout
from ...errors import OnlookerError
from ...features import FeatureMap
from ..envs.task import Task
from ..methods.base import Recovery
from ..methods.from_learner.formulas import Evidence
from ..methods.from_learner.matching import GradientMatching
from ..methods.from_learner.natgrad import NatGrad
from ..models.reward import Reward
from ..runtime import Runtime
from .fresh_agents import FreshAgents
from .log_checks import doubts_of_log, doubts_of_reward
from .repair import Attempt, Repair
from .settings import CheckSettings
from .trials import Trial, Trials

_FEWEST_STEPS = 1024  # of a log to which formulas are fitted, as other measures of progress
_AGENTS_TO_REPAIR = 4
_CHECKING = "Checking the reward"
_NO_LEARNING = (
    "This log shows no learning: its policy changed, but in no direction that a reward explains. "
    "Record an agent that is still improving, or for longer."
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Check:
    """`demos` have no rewards, and the features that the reward reads."""

    demos: Demos
    task: Task | None
    features: FeatureMap | None  # computes them in the simulator
    settings: CheckSettings
    runtime: Runtime
    folder: Path | None = None  # where finished agents are kept, to resume from
    matching: GradientMatching = field(default_factory=GradientMatching)
    method_steps: int = 0  # that the method itself was given in the simulator

    def of_recovery(
        self, found: Recovery, evidence: Evidence | None
    ) -> tuple[Recovery, dict[str, Any]]:
        """With natgrad's `evidence`, the reward may be repaired. A failing task loses nothing."""
        if found.reward is None:
            return found, {}
        doubts = found.summary.get("warnings", [])
        try:
            if self._may_retry(found):
                return self._with_retry(found)
            if evidence is None or self._doubts_of_log or self._obstacle(found.reward):
                return found, self.of_reward(found.reward, doubts)
            return self._with_repair(found, evidence)
        except OnlookerError as error:
            if self.task is None or isinstance(error, OSError):
                raise
            log.warning(failure := f"No fresh agent could try the reward. {error}")
            without = replace(self, task=None).of_reward(found.reward, doubts)
            return found, _verdict(without["warnings"], failure)

    def of_reward(
        self, reward: Reward, doubts: Sequence[str] = (), tests_learning: bool = False
    ) -> dict[str, Any]:
        """`doubts` are those of the method that made it.

        `tests_learning` asks whether any reward explains the learner's steps, even with no
        simulator. That takes as long as natgrad does.
        """
        doubts = [*doubts, *self._doubts_of_log, *doubts_of_reward(reward, self.demos)]
        obstacle = self._obstacle(reward)
        if doubts or (obstacle and not tests_learning):
            return _verdict(doubts, obstacle)
        evidence = self._generic_evidence()
        if evidence is not None and len(evidence.candidates.stages) > 2 and evidence.doubts:
            doubts = [_NO_LEARNING]
        if doubts or obstacle:
            return _verdict(doubts, obstacle)
        agents = self._agents(evidence, 1)
        others = [] if evidence is None else evidence.plausible_rewards()
        trials = Trials.of(self.demos, agents, reward, others, self.settings)
        return _verdict_of(trials.run(reward, _CHECKING), trials)

    def _may_retry(self, found: Recovery) -> bool:
        """Not if a subclass of the method has put another reward in its place."""
        assert found.reward is not None
        is_offered = found._repair is not None and found._repair[0] is found.reward
        if not (is_offered and self.settings.repair and self.demos.stages == 1):
            return False
        return not (found.summary.get("warnings") or self._obstacle(found.reward))

    def _with_retry(self, found: Recovery) -> tuple[Recovery, dict[str, Any]]:
        """An expert's reward, or else the method's repair of it, if that does better."""
        assert found.reward is not None and found._repair is not None
        trials = [Trials.of(self.demos, self._agents(None, 1), found.reward, [], self.settings)]
        attempts = [Attempt("the method's reward", found, trials[0].run(found.reward, _CHECKING))]
        try:
            if attempts[0].trial.faults:
                repaired = found._repair[1](attempts[0].trial.steps)
                assert repaired.reward is not None
                trials.append(trials[0].for_reward(repaired.reward))
                trial = trials[1].run(repaired.reward, "Checking the repaired reward")
                attempts.append(Attempt("its repair", repaired, trial))
        except OnlookerError as error:
            if isinstance(error, OSError):
                raise
            log.warning("The reward could not be repaired. %s", error)
        best = int(np.argmax([attempt.merit for attempt in attempts]))
        result = _verdict_of(attempts[best].trial, trials[best])
        result["check"]["tried"] = _tried(attempts, attempts[best])
        return attempts[best].found, result

    def _with_repair(self, found: Recovery, evidence: Evidence) -> tuple[Recovery, dict[str, Any]]:
        """The best of natgrad's rewards, and the verdict of an agent that had no part in that."""
        assert found.reward is not None and found.clone is not None
        agents = self._agents(evidence, _AGENTS_TO_REPAIR if self.settings.repair else 1)
        others = evidence.plausible_rewards()
        trials = Trials.of(self.demos, agents, found.reward, others, self.settings)
        if not self.settings.repair or agents.count < 3:
            return found, self._conclude(found, trials)[0]
        repair = Repair(evidence, trials, found.clone)
        chosen = repair.choose(found, agents.count - 1)
        result, trial = self._conclude(chosen.found, trials)
        if trial and trial.faults and not chosen.trial.faults and agents.count - agents.trained > 1:
            # That agent now has a part in the choice, so the verdict needs yet another.
            repair.refute(chosen, trial)
            chosen = repair.choose(found, agents.count - agents.trained - 1)
            if chosen.trial is not trial:
                result, _ = self._conclude(chosen.found, trials)
        tried = _tried(repair.attempts, chosen)
        result["check"] |= {"simulator_steps": agents.steps_used, "tried": tried}
        return replace(chosen.found, clone=found.clone), result

    def _conclude(self, found: Recovery, trials: Trials) -> tuple[dict[str, Any], Trial | None]:
        assert found.reward is not None
        if doubts := [*found.summary["warnings"], *doubts_of_reward(found.reward, self.demos)]:
            return _verdict(doubts, ""), None
        trial = trials.run(found.reward, _CHECKING)
        return _verdict_of(trial, trials), trial

    @cached_property
    def _doubts_of_log(self) -> list[str]:
        return doubts_of_log(self.demos, self.matching)

    def _generic_evidence(self) -> Evidence | None:
        demos = self.demos
        is_plain = Layout.of(demos.observation_space).is_plain
        if demos.stages < 2 or demos.has_next.sum() < _FEWEST_STEPS:
            return None
        if not (is_plain and demos.has_actions):
            return None
        bare = replace(demos, features=None, feature_names=(), feature_map=None)
        return NatGrad().measure(bare, self.runtime)

    def _obstacle(self, reward: Reward) -> str:
        """Why no fresh agent can be trained, if none can."""
        if self.task is None:
            return "Name the task with --task, so that a fresh agent can try the reward."
        if not self.settings.check:
            return "No fresh agent tried the reward, as the setting check is false."
        if reward.feature_names and not (reward.feature_map or self.features):
            return (
                "No fresh agent can try the reward, as the simulator cannot compute its features. "
                "Name their function with --features module:function."
            )
        if not self._agents(None, _AGENTS_TO_REPAIR if self.demos.stages > 1 else 1).count:
            return (
                f"{self.settings.check_budget:g} times these {self.demos.steps:,} steps are too "
                "few to train a fresh agent. Say how many it needs with --set check_steps=N."
            )
        return ""

    def _agents(self, evidence: Evidence | None, fewest: int) -> FreshAgents:
        assert self.task is not None
        off_policy = evidence is not None and evidence.learner_kind == "off-policy"
        of_agent = {"gamma": self.matching.gamma} | self.settings.check_agent
        settings = replace(self.settings, check_agent=of_agent)
        parts = self.task, self.features, self.demos, settings, self.runtime, self.folder
        return FreshAgents.within_budget(*parts, off_policy, fewest, self.method_steps)


def without_a_target(found: Recovery) -> dict[str, Any]:
    """The verdict on a reward from comparisons, whose demos need not show good behaviour."""
    hint = "Run `onlooker check` with demos of the behaviour that you want."
    if doubts := found.summary["warnings"]:
        return _verdict(doubts, hint)
    return _verdict([], "") | {"reasons": [f"Comparisons show nothing to match. {hint}"]}


def _tried(attempts: Sequence[Attempt], chosen: Attempt) -> list[dict[str, Any]]:
    return [{"reward": x.name, **x.trial.summary(), "chosen": x is chosen} for x in attempts]


def _verdict_of(trial: Trial, trials: Trials) -> dict[str, Any]:
    steps = {"agent_steps": trials.agents.steps, "simulator_steps": trials.agents.steps_used}
    check = {"check": trial.summary() | steps}
    if trial.faults:
        return _verdict(trial.faults, "") | check
    return {"verdict": "supported", "reasons": [trials.passed(trial)], "warnings": []} | check


def _verdict(doubts: Sequence[str], obstacle: str) -> dict[str, Any]:
    if reasons := list(dict.fromkeys(doubts)):
        return {"verdict": "doubtful", "reasons": reasons, "warnings": reasons, "check": {}}
    reasons = [f"The log says nothing against this reward, but cannot support it. {obstacle}"]
    return {"verdict": "unchecked", "reasons": reasons, "warnings": [], "check": {}}
