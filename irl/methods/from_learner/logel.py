"""Inverse RL from a gradient-based learner (Ramponi, Drappo and Restelli, 2020).

With r = wᵀφ, the cloned parameters change by Δ_k ≈ η_k G_k w, where G_k is the policy-gradient
Jacobian of the feature expectations. w and the η_k are fitted in turn.

Departures: the clones are linear in one fixed basis, taken from a network fitted to the whole
log, so that their parameters can be compared; the baseline is a fitted value function, which also
stands in for the rest of an episode that a stage cuts; and w is penalised as in `natgrad`.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ....demos.demos import Demos
from ...models.normalizer import Normalizer
from ...runtime import Runtime, progress
from ...settings import check_range
from ..base import Needs, Recovery
from ..cloning import Cloner
from ..stages import candidate_terms, comparable_stages, sample_of
from .linear_recovery import TermScales, linear_recovery
from .policy_changes import principal_directions, regress, residuals, train_briefly
from .step_fit import Steps
from .term_advantages import ValueBasis, term_advantages

_EPOCHS = 8


@dataclass(frozen=True, kw_only=True)
class LOGEL:
    needs: ClassVar[Needs] = Needs(stages=2, cuts_logs=True, features=True, vectors=True)
    makes_reward: ClassVar[bool] = True

    gamma: float = 0.99
    basis_size: int = 24

    def __post_init__(self) -> None:
        check_range(self, ["gamma"], 0, 1)
        check_range(self, ["basis_size"], 1, 65)

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        stages, terms = comparable_stages(demos), candidate_terms(demos)
        cloner = Cloner(demos, runtime.seed)
        sample = cloner.examples(sample_of(demos))
        train_briefly(cloner, sample, _EPOCHS)
        frame = principal_directions(cloner.network.last_hidden(sample.inputs), self.basis_size)
        basis = ValueBasis(Normalizer.fit(demos.observations), runtime.seed)
        returns = term_advantages(stages, terms, basis, self.gamma, 1.0)
        parameters, jacobians, scales = [], [], TermScales()
        with progress("Cloning stages", len(stages)) as advance:
            for stage, (values, to_go) in zip(stages, returns, strict=True):
                seen = residuals(cloner, cloner.examples(stage), frame)
                coefficients, _, left = regress(seen)
                scores = left / (left.var(axis=0) + 1e-6) / stage.steps
                parameters.append(coefficients.T.ravel())
                jacobians.append(np.vstack([(seen.basis * s[:, None]).T @ to_go for s in scores.T]))
                scales.add(values)
                advance(1)
        changes = np.diff(parameters, axis=0)
        steps = Steps(changes, np.array(jacobians[:-1]), np.zeros(changes.shape[1], int))
        return linear_recovery(demos, terms, scales, steps)
