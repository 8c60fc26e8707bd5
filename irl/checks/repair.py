"""Choice and repair: fresh agents try natgrad's rewards, the simplest first, until one passes.

An agent that fails refutes every formula under which it did as well as the learner, and the next
is fitted so that it did not. If no formula passes, a network supplies what the best one lacks.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...demos.demos import Demos
from ..methods.base import Recovery
from ..methods.from_learner.formulas import Evidence
from ..methods.stages import sample_of
from ..models.policy import Policy
from ..models.residual_reward import ResidualReward
from ..models.reward import logged_values
from ..scoring.behaviour import horizon
from .additions import with_failures_as_pits, with_network
from .trials import Trial, Trials

_SAMPLE_STEPS = 20_000
_SAME = 0.98  # the correlation from which two rewards count as one
_CLEAR_MARGIN = 0.08  # in progress, by which a reward must pass for the search to stop
_NETWORK_COST = 0.05  # in merit, since a formula can be read and goes further beyond the learner
_NO_ENDINGS = "no value of the endings"


class Attempt(NamedTuple):
    name: str
    found: Recovery
    trial: Trial

    @property
    def has_network(self) -> bool:
        return isinstance(self.found.reward, ResidualReward)

    @property
    def merit(self) -> float:
        score = min(self.trial.progress, 1.1) + min(self.trial.likeness, 0.7)
        return score + (not self.trial.faults) - _NETWORK_COST * self.has_network


@dataclass
class Repair:
    evidence: Evidence
    trials: Trials
    clone: Policy
    attempts: list[Attempt] = field(default_factory=list)

    def choose(self, first: Recovery, agents: int) -> Attempt:
        """With at most so many more `agents`. A second call goes on where the first stopped."""
        settings, most = self.trials.settings, len(self.attempts) + agents
        weights = sorted(settings.network_weights)[
            sum(each.has_network for each in self.attempts) :
        ]
        networks = min(len(weights), (agents + 1 + bool(self.attempts)) // 3)
        if 0 < networks < len(weights):
            weights = [
                np.prod(part) ** (1 / len(part)) for part in np.array_split(weights, networks)
            ]
        if not self.attempts:
            self._try("the best fit", first)
        most = min(most - networks, settings.max_formulas)
        while not self._is_settled() and len(self.attempts) < most:
            if (untried := next(self._untried_formulas(), None)) is None:
                break
            self._try(*untried)
        formula = max((x for x in self.attempts if not x.has_network), key=lambda x: x.merit)
        if self._goal_is_hidden:
            formula = formula._replace(name=_NO_ENDINGS, found=self.evidence.without_endings)
        to_last = self.evidence.demos.terminated.any() and not self.trials.seeks_endings
        for weight in weights[:networks]:
            if not self._is_settled():
                name = f"{formula.name}, and a network of weight {weight:.3g}"
                parts = self.clone, self.evidence, self.trials, to_last or self._goal_is_hidden
                self._try(name, with_network(formula.found, float(weight), *parts))
        return self._best()

    def refute(self, attempt: Attempt, trial: Trial) -> None:
        """A second agent failed where the first had passed."""
        at = [each is attempt for each in self.attempts].index(True)
        self.attempts[at] = attempt._replace(trial=trial)

    def _try(self, name: str, found: Recovery) -> None:
        assert found.reward is not None
        trial = self.trials.run(found.reward, f"Trying reward {len(self.attempts) + 1}")
        self.attempts.append(Attempt(name, found, trial))

    @property
    def _failed(self) -> list[Demos]:
        return [attempt.trial.steps for attempt in self.attempts if attempt.trial.faults]

    @property
    def _goal_is_hidden(self) -> bool:
        """Nothing that is observed marks the learner's endings, and agents took a short cut."""
        trials = self.trials
        quit = any(x.trial.faults and trials.ends_early(x.trial.comparison) for x in self.attempts)
        return quit and trials.seeks_endings and trials.usual_ending is None

    def _best(self) -> Attempt:
        return max(self.attempts, key=lambda attempt: attempt.merit)

    def _is_settled(self) -> bool:
        best, least = self._best().trial, self.trials.settings.min_progress
        return not best.faults and best.progress >= least + _CLEAR_MARGIN

    def _untried_formulas(self) -> Iterator[tuple[str, Recovery]]:
        sample = sample_of(self.evidence.demos, _SAMPLE_STEPS)
        tried = [logged_values(x.found.reward, sample) for x in self.attempts if x.found.reward]
        for name, found in self._formulas():
            assert found.reward is not None
            values, scale = logged_values(found.reward, sample), self.trials.scale
            if scale.progress(found.reward, scale.last) is None:
                continue
            is_new = all(_cosine(values, each, sample) < _SAME for each in tried)
            if is_new and all((scale.progress(found.reward, x) or 0) < 0.95 for x in self._failed):
                yield name, found

    def _formulas(self) -> Iterator[tuple[str, Recovery]]:
        evidence = self.evidence
        names = [attempt.name for attempt in self.attempts]
        refit = "a refit to the agents' mistakes"
        if self._goal_is_hidden:
            yield _NO_ENDINGS, evidence.without_endings
        if found := with_failures_as_pits(evidence, self.trials, self._failed):
            yield "the best fit, with the agents' own endings as failures", found
        if names[-1] != refit and (fit := evidence.refit(*self._mistakes())):
            yield refit, evidence.recovery(fit)
        yield (
            "the best fit, with its own values of the endings",
            evidence.recovery(evidence.fits[0], settle_endings=False),
        )
        for name, fit in evidence.alternatives():
            yield name, evidence.recovery(fit)
        if names[-1] == refit and (fit := evidence.refit(*self._mistakes())):
            yield refit, evidence.recovery(fit)

    def _mistakes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each term's gain by the learner, and by each failed agent beyond what it deserves."""
        scale = self.trials.scale

        def worth(steps: Demos) -> np.ndarray:
            means = self.evidence.candidates.values(steps).mean(axis=0, dtype=float)
            return means * horizon(steps, scale.time_limit)

        start = worth(scale.random)
        gain = worth(scale.last) - start
        excesses = [
            worth(trial.steps) - start - np.clip(min(trial.progress, trial.likeness), 0, 0.6) * gain
            for _, _, trial in self.attempts
            if trial.faults
        ]
        return gain, np.reshape(excesses, (-1, len(gain)))


def _cosine(ours: np.ndarray, theirs: np.ndarray, steps: Demos) -> float:
    """The lesser of those over ordinary steps and over all. Only with endings does a mean count."""

    def over(rows: np.ndarray | slice, centred: bool) -> float:
        a, b = (x[rows] - centred * x[rows].mean() for x in (ours, theirs))
        norms = np.linalg.norm(a), np.linalg.norm(b)
        return float(a @ b / np.prod(norms)) if min(norms) > 1e-9 else float(max(norms) <= 1e-9)

    if steps.terminated.all() or not steps.terminated.any():
        return over(slice(None), not steps.terminated.any())
    return min(over(~steps.terminated, True), over(slice(None), False))
