"""From a learner's steps to a linear reward, and what to tell the user about it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ....demos.demos import Demos
from ....features.generic import Term
from ...models.linear_reward import LinearReward
from ...models.reward import RewardInputs
from ..base import Recovery
from .penalties import RidgePath, SparsePath
from .step_fit import StepFit, Steps, fit_steps

_LEAST_EVIDENCE = 4.0
_LEAST_SHARE = 0.05


class TermScales:
    """How much each term varies, gathered stage by stage."""

    def __init__(self) -> None:
        self._variances: list[np.ndarray] = []
        self._extremes: list[np.ndarray] = []

    def add(self, values: np.ndarray) -> None:
        self._variances.append(values[::4].var(axis=0))
        self._extremes += [values.min(axis=0), values.max(axis=0)]

    @property
    def varies(self) -> np.ndarray:
        return np.ptp(self._extremes, axis=0) > 0

    def path(self, terms: Sequence[Term], generic: bool) -> RidgePath | SparsePath:
        if not generic:
            return RidgePath(np.ptp(self._extremes, axis=0))
        return SparsePath(terms, np.sqrt(np.mean(self._variances, axis=0)))


def linear_recovery(
    demos: Demos, terms: Sequence[Term], scales: TermScales, steps: Steps
) -> Recovery:
    """The scale of a reward is not identified, so its most influential weight is set to ±1."""
    path = scales.path(terms, generic=demos.features is None)
    fit = fit_steps(steps, path, path.pilot)
    fit = replace(fit, effects=fit.effects * scales.varies)  # a constant is no part of the goal
    order = [i for i in np.argsort(-fit.effects) if fit.effects[i]]
    unit = abs(fit.weights[order[0]]) if order else 1.0
    described = [_described(fit, i, unit, terms[i].name(demos.feature_names)) for i in order]
    reward = LinearReward(
        RewardInputs.of(demos), [terms[i] for i in order], fit.weights[order] / unit
    )
    summary = {
        "in_words": _in_words(described),
        "terms": described,
        "held_out_score": fit.held_out_score,
        "learning_evidence": fit.evidence,
        "warnings": _warnings(fit),
    }
    return Recovery(reward=reward, summary=summary)


def _described(fit: StepFit, index: int, unit: float, name: str) -> dict[str, Any]:
    weight = float(fit.weights[index] / unit)
    margin = None if fit.margins is None else float(fit.margins[index] / unit)
    return {
        "name": name,
        "weight": weight,
        "interval": None if margin is None else [weight - margin, weight + margin],
        "share": float(fit.effects[index] / fit.effects.sum()),
    }


def _in_words(terms: list[dict[str, Any]]) -> str:
    main = [term for term in terms[:5] if term["share"] >= _LEAST_SHARE]
    clauses = [
        f"{verb} {', '.join(names)}"
        for verb, sign in (("seeks", 1), ("avoids", -1))
        if (names := [term["name"] for term in main if term["weight"] * sign > 0])
    ]
    return f"The learner {' and '.join(clauses)}." if clauses else "No term stands out."


def _warnings(fit: StepFit) -> list[str]:
    if fit.evidence is None:
        return ["Two stages leave none to check the reward on. Record more before you trust it."]
    if fit.evidence < _LEAST_EVIDENCE or not fit.effects.any():
        return [
            "This log shows no learning that these features explain: the reward does not predict "
            "how the policy changed in held-out stages. Do not trust it. Record an agent that is "
            "still improving, for longer, or use the clone alone."
        ]
    return []
