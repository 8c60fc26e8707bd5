"""The terminal states of an expert whose log stops one observation short of them.

Its last observations would stand in, but no real ending lies there, so no agent could reach a goal
that is drawn round them. Where a policy terminates from nearly the same state with nearly the same
action, the state that it reaches is taken for the expert's.
"""

from dataclasses import replace

import numpy as np

from ....demos.demos import Demos
from ....demos.layout import Layout
from ...models.normalizer import Normalizer

_NEAR = 0.5  # of a usual step, so that neighbouring cells of a grid are told apart


class FinalStates:
    def __init__(self, expert: Demos) -> None:
        is_plain = Layout.of(expert.observation_space).is_plain
        self._expert = expert
        self._unknown = np.flatnonzero(expert.terminated & ~expert.has_next & is_plain)
        if not len(self._unknown):
            return
        self._expert = replace(expert, next_observations=expert.next_observations.copy())
        self._normalizer = Normalizer.fit(self._rows(expert)).without_constants()
        rows = self._normalizer(self._rows(expert))
        moves = np.linalg.norm(np.diff(rows, axis=0), axis=1)[expert.continues[:-1]]
        usual = np.median(moves) if len(moves) else 0.0
        self._last = rows[self._unknown]
        self._distances = np.full(len(self._unknown), _NEAR * usual)

    def learn_from(self, steps: Demos) -> Demos:
        """The expert's steps, with the best matches among all that were shown so far."""
        if len(self._unknown) and steps.terminated.any():
            from sklearn.metrics import pairwise_distances_argmin_min

            ends = steps.select(steps.terminated)
            rows = self._normalizer(self._rows(ends))
            nearest, distances = pairwise_distances_argmin_min(self._last, rows)
            better = distances < self._distances
            self._distances[better] = distances[better]
            reached = ends.next_observations[nearest[better]]
            self._expert.next_observations[self._unknown[better]] = reached
        return self._expert

    def state(self) -> dict[str, np.ndarray]:
        if not len(self._unknown):
            return {}
        states = self._expert.next_observations[self._unknown]
        return {"finals.states": states, "finals.distances": self._distances}

    def restore(self, state: dict[str, np.ndarray]) -> Demos:
        if "finals.states" in state:
            self._expert.next_observations[self._unknown] = state["finals.states"]
            self._distances = state["finals.distances"].copy()
        return self._expert

    def _rows(self, steps: Demos) -> np.ndarray:
        if not self._expert.has_actions:
            return steps.observations
        actions = steps.transitions().actions.reshape(steps.steps, -1)
        return np.hstack([steps.observations, actions], dtype=np.float32)
