"""How BOPAH's return depends on its KL weight, by rollouts in models of the held-out episodes.

Critics know only the logged states. A rollout also shows where the policy's own actions take it.
The models grow optimistic there, each in its own way, so the objective is a lower confidence bound.
"""

from typing import TYPE_CHECKING

import numpy as np

from ..models.policy import Policy
from .dynamics import Dynamics
from .problem import Problem, horizon_of

if TYPE_CHECKING:
    from .bopah import BOPAH

_MEMBERS = 3
_NOISE = np.repeat([0.0, 1.0], 16)  # a model's own noise grows where it knows less
_DELTA = 0.5  # in ln α, on either side


class DriftObjective:
    def __init__(
        self, settings: "BOPAH", problem: Problem, clone: Policy, steps: int, seed: int
    ) -> None:
        rng = np.random.default_rng([seed, 0, 2])
        self._models = Dynamics(problem, problem.held_out, _MEMBERS, steps, rng)
        on_unseen = self._models.disagreement_at(problem.training, rng)
        self._halt = float(np.quantile(on_unseen, settings.halt_quantile))
        self._clone, self._pessimism = clone, settings.pessimism
        self._horizon = min(settings.model_horizon, horizon_of(problem.demos))

    def gradient(self, policy: Policy, seed: int) -> float:
        """∂J/∂ ln α by a central difference, with J the gain over the clone in the log's units.

        As π ∝ μ exp(Q/α), its means or logits differ from μ's in proportion to 1/α.
        """
        clone, *sides = (self._returns(policy, x, seed) for x in (0, *np.exp([-_DELTA, _DELTA])))
        gains = np.array(sides) - clone
        above, below = gains.mean(axis=1) - self._pessimism * gains.std(axis=1, ddof=1)
        return float(above - below) / (2 * _DELTA)

    def _returns(self, policy: Policy, share: float, seed: int) -> np.ndarray:
        """In each model."""

        def act(obs: np.ndarray, _: np.ndarray) -> np.ndarray:
            behaviour = self._clone.outputs(obs)
            outputs = behaviour + share * (policy.outputs(obs) - behaviour)
            return policy.choices.best(outputs) if policy.choices else outputs

        rollouts = self._models.simulate(act, _NOISE, self._horizon, seed, self._halt)
        return rollouts.returns.mean(axis=1)
