"""How BOPAH's return depends on its KL weight, by rollouts in models of the held-out episodes.

Critics know only the logged states. A rollout also shows where the policy's own actions take it,
and halts where the models no longer agree, as in MOReL (Kidambi et al., 2020).
"""

import numpy as np

from ..models.policy import Policy
from .dynamics import Dynamics
from .problem import Problem, horizon_of

_MEMBERS = 2
_NOISE = np.repeat([0.0, 1.0], 24)  # a model's own noise grows where it knows less
_SAMPLE = 20_000
_DELTA = 0.5  # in ln α, on either side


class DriftObjective:
    def __init__(
        self, problem: Problem, clone: Policy, steps: int, horizon: int, quantile: float, seed: int
    ) -> None:
        rng = np.random.default_rng([seed, 0, 2])
        self._models = Dynamics(problem, problem.held_out, _MEMBERS, steps, rng)
        unseen = rng.choice(problem.training, _SAMPLE)
        self._halt = float(np.quantile(self._models.disagreement_at(unseen), quantile))
        self._clone, self._horizon = clone, min(horizon, horizon_of(problem.demos))

    def gradient(self, policy: Policy, seed: int) -> float:
        """∂J/∂ ln α by a central difference, with J the return in the units of the log's rewards.

        As π ∝ μ exp(Q/α), its means or logits differ from μ's in proportion to 1/α.
        """
        above, below = (self._return(policy, np.exp(-x), seed) for x in (_DELTA, -_DELTA))
        return (above - below) / (2 * _DELTA)

    def _return(self, policy: Policy, share: float, seed: int) -> float:
        def act(obs: np.ndarray, _: np.ndarray) -> np.ndarray:
            behaviour = self._clone.outputs(obs)
            outputs = behaviour + share * (policy.outputs(obs) - behaviour)
            return policy.choices.best(outputs) if policy.choices else outputs

        rollouts = self._models.simulate(act, _NOISE, self._horizon, seed, self._halt)
        return float(rollouts.returns.mean())
