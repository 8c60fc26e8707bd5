"""A weighted sum of terms."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ...demos.demos import Demos
from ...demos.naming import usual_names
from ...errors import OnlookerError
from ...features import Transitions
from ...features.generic import Term
from .endings import Endings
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
        return self.with_endings(total, steps)

    def _rows(self) -> list[dict[str, Any]]:
        names = usual_names(self.observation_space, self.origin.task, self.origin.env_kwargs)
        return [
            {"term": term.label(self.feature_names, names), "weight": weight}
            for term, weight in zip(self.terms, self.weights.tolist(), strict=True)
        ]

    def set_endings(self, endings: Endings, shift: float = 0.0) -> None:
        """The constant is the weight of `alive`, which a terminating step must then earn too."""
        if Term("alive") not in self.terms:
            self.terms, self.weights = [*self.terms, Term("alive")], np.append(self.weights, 0)
        is_alive = np.arange(len(self.terms)) == self.terms.index(Term("alive"))
        self.weights = self.weights + shift * is_alive
        self.endings = endings.scaled(1, self.weights @ is_alive)

    def contents(self) -> Contents:
        arrays = {"weights": self.weights, **self.ending_arrays()}
        # A basic term keeps the three fields of format version 1, and so its checksum.
        terms = [term[:3] if term == Term(*term[:3]) else term for term in self.terms]
        return arrays, {"inputs": self.inputs.to_json(), "terms": terms}

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], header: dict) -> Self:
        terms = [Term(*term) for term in header["terms"]]
        return cls(RewardInputs.from_json(header["inputs"]), terms, arrays["weights"])


def linear_reward(demos: Demos, weights: np.ndarray) -> Reward:
    """A reward with a weight for each column of `demos.features`, or else of the next observation.

    A method of your own can return it, and `recover` stores it.
    """
    kind, columns = "linear", demos.next_observations
    if demos.features is not None:
        kind, columns = "feature", demos.features
    if np.shape(weights) != columns.shape[1:] or not np.isfinite(weights).all():
        raise OnlookerError(f"weights must be {columns.shape[1]} finite numbers, one a column.")
    return LinearReward(
        RewardInputs.of(demos), [Term(kind, i) for i in range(len(weights))], weights
    )
