"""From a learner's steps to a linear reward, and what to tell the user about it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ....demos.demos import Demos
from ....features.generic import Term
from ..base import Recovery
from .candidates import Candidates
from .ending_terms import in_words
from .matching import GradientMatching
from .penalties import RidgePath, SparsePath
from .screening import screening_notes
from .stalling import prevent_stalling
from .step_fit import StepFit, Steps, fit_steps


class TermStatistics:
    """How much each term varies, gathered stage by stage."""

    def __init__(self) -> None:
        self._variances: list[np.ndarray] = []
        self._extremes: list[np.ndarray] = []

    def add(self, values: np.ndarray) -> None:
        self._variances.append(values[::4].var(axis=0))
        self._extremes += [values.min(axis=0), values.max(axis=0)]

    @property
    def ranges(self) -> np.ndarray:
        return np.ptp(self._extremes, axis=0)

    @property
    def stds(self) -> np.ndarray:
        """Within a stage."""
        return np.sqrt(np.mean(self._variances, axis=0))

    def path(
        self, terms: Sequence[Term], generic: bool, settings: GradientMatching
    ) -> RidgePath | SparsePath:
        if generic:
            return SparsePath(terms, self.stds[: len(terms)], settings)
        return RidgePath(self.ranges, np.abs(self._extremes[0]), settings)


def linear_recovery(
    demos: Demos,
    candidates: Candidates,
    statistics: TermStatistics,
    steps: Steps,
    settings: GradientMatching,
) -> Recovery:
    path = statistics.path(candidates.terms, candidates.generic, settings)
    fit = fit_steps(steps, path, settings.fit_rounds, settings.folds)
    return describe_fit(demos, candidates, statistics, fit, settings)


def describe_fit(
    demos: Demos,
    candidates: Candidates,
    statistics: TermStatistics,
    fit: StepFit,
    settings: GradientMatching,
    settle_endings: bool = True,
) -> Recovery:
    terms, ranges = candidates.terms, statistics.ranges * candidates.scales
    fit = replace(fit, effects=fit.effects * (ranges > 0))  # a constant is no part of the goal
    order = [i for i in np.argsort(-fit.effects) if fit.effects[i]]
    fit = fit.divided(candidates.scales)
    if order:
        fit = fit.divided(_unit(fit.weights[order[0]], ranges[order[0]], settings.max_reward_range))
    described = [_described(fit, i, terms[i], demos) for i in order]
    reward = candidates.reward(demos, order, fit.weights)
    doubts = doubts_of_fit(fit, settings.min_evidence)
    stalling = []
    if settle_endings:
        stalling = prevent_stalling(reward, demos, settings.endings, bool(doubts), settings.gamma)
    valued = [terms[i].at for i in order if terms[i].kind == "ending"]
    kinds = []
    if valued and candidates.kinds is not None and not stalling:
        kinds = in_words(candidates.kinds, min(valued), demos)
    summary = {
        "in_words": _in_words(described, settings.min_share),
        "terms": described,
        "held_out_score": fit.held_out_score,
        "learning_evidence": fit.evidence,
        "notes": [
            *screening_notes(demos, candidates.columns),
            *_constants(demos, ranges),
            *kinds,
            *stalling,
        ],
        "warnings": doubts,
    }
    return Recovery(reward=reward, summary=summary)


def _unit(main_weight: float, main_range: float, max_range: float) -> float:
    """The scale of a reward is not identified, so its most influential weight is set to ±1.

    In extreme units that would give rewards that no learner can use. Then the term spans 1.
    """
    return abs(main_weight) * (1 if 1 / max_range <= main_range <= max_range else main_range)


def _described(fit: StepFit, index: int, term: Term, demos: Demos) -> dict[str, Any]:
    weight = float(fit.weights[index])
    margin = None if fit.margins is None else float(fit.margins[index])
    return {
        "name": term.name(demos.feature_names),
        "label": term.label(demos.feature_names, demos.observation_names),
        "weight": weight,
        "interval": None if margin is None else [weight - margin, weight + margin],
        "share": float(fit.effects[index] / fit.effects.sum()),
    }


def _in_words(terms: list[dict[str, Any]], min_share: float) -> str:
    main = [term for term in terms[:5] if term["share"] >= min_share]
    clauses = [
        f"{verb} {', '.join(names)}"
        for verb, sign in (("seeks", 1), ("avoids", -1))
        if (names := [term["label"] for term in main if term["weight"] * sign > 0])
    ]
    return f"The learner {' and '.join(clauses)}." if clauses else "No term stands out."


def _constants(demos: Demos, ranges: np.ndarray) -> list[str]:
    names = [name for name, size in zip(demos.feature_names, ranges, strict=False) if not size]
    if not names:
        return []
    listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
    return [f"These features never vary in the log, so they get no weight: {listed}."]


def doubts_of_fit(fit: StepFit, min_evidence: float) -> list[str]:
    if fit.evidence is None:
        return ["Two stages leave none to check the reward on. Record more before you trust it."]
    if fit.evidence < min_evidence or not fit.effects.any():
        return [
            "This log shows no learning that these features explain: the reward does not predict "
            "how the policy changed in held-out stages. Do not trust it. Record an agent that is "
            "still improving, for longer, or use the clone alone."
        ]
    return []
