"""A weighted sum of terms."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from ...features import Transitions
from ...features.generic import Term
from .reward import Contents, Reward, RewardInputs


class LinearReward(Reward):
    model = "linear"

    def __init__(self, inputs: RewardInputs, terms: Sequence[Term], weights: np.ndarray) -> None:
        super().__init__(*inputs)
        self.terms = list(terms)
        self.weights = np.asarray(weights, np.float64)

    def values(
        self, steps: Transitions, sampled_actions: np.ndarray, features: np.ndarray | None
    ) -> np.ndarray:
        total = np.zeros(len(sampled_actions))
        for term, weight in zip(self.terms, self.weights, strict=True):
            total += weight * term.values(steps, features)
        return total

    def contents(self) -> Contents:
        return {"weights": self.weights}, {"inputs": self.inputs.to_json(), "terms": self.terms}

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], header: dict) -> Self:
        terms = [Term(*term) for term in header["terms"]]
        return cls(RewardInputs.from_json(header["inputs"]), terms, arrays["weights"])
