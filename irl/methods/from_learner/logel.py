"""Inverse RL from a gradient-based learner (Ramponi, Drappo and Restelli, 2020).

With r = wᵀφ, the cloned parameters change by Δ_k ≈ η_k G_k w, where G_k is the policy-gradient
Jacobian of the feature expectations. w and the η_k are fitted in turn.

Departures: the clones are linear in one fixed basis, taken from a network fitted to the whole
log, so that their parameters can be compared; the baseline is a fitted value function, which also
stands in for the rest of an episode that a stage cuts; and w is penalised as in `natgrad`.
"""

from typing import ClassVar

import numpy as np

from ....demos.demos import Demos
from ...models.normalizer import Normalizer
from ...runtime import Runtime, progress
from ...settings import Positive, settings_class
from ..base import Needs, Recovery
from ..cloning import Cloner
from ..stages import sample_of
from .candidates import Candidates
from .linear_recovery import TermStatistics, linear_recovery
from .matching import BasisSize, GradientMatching
from .policy_changes import principal_directions, regress, residuals, train_briefly
from .step_fit import Steps
from .term_advantages import ValueBasis, term_advantages


@settings_class
class LOGEL(GradientMatching):
    needs: ClassVar[Needs] = Needs(stages=2, cuts_logs=True, features=True, vectors=True)
    makes_reward: ClassVar[bool] = True
    uses_device: ClassVar[bool] = False

    basis_size: BasisSize = 24  # functions of the state in which the clones are linear
    clone_epochs: Positive = 8.0  # over `sample_steps` steps of the whole log

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        candidates = Candidates.of(demos, self)
        stages, narrow = candidates.stages, candidates.narrowed(demos)
        cloner = Cloner(narrow, runtime.seed)
        sample = cloner.examples(sample_of(narrow, self.sample_steps))
        train_briefly(cloner, sample, self.clone_epochs, self)
        frame = principal_directions(cloner.network.last_hidden(sample.inputs), self.basis_size)
        basis = ValueBasis(Normalizer.fit(narrow.observations), self.value_units, runtime.seed)
        returns = term_advantages(stages, candidates, basis, self.gamma, 1.0, self.value_ridge)
        parameters, jacobians, statistics = [], [], TermStatistics()
        with progress("Cloning stages", len(stages)) as advance:
            for stage, (values, to_go) in zip(stages, returns, strict=True):
                fitted = residuals(cloner, cloner.examples(candidates.narrowed(stage)), frame)
                coefficients, _, errors = regress(fitted, self.clone_ridge)
                scores = errors / (errors.var(axis=0) + 1e-6) / stage.steps
                parameters.append(coefficients.T.ravel())
                rows = [(fitted.basis * score[:, None]).T @ to_go for score in scores.T]
                jacobians.append(np.vstack(rows))
                statistics.add(values)
                advance(1)
        changes = np.diff(parameters, axis=0)
        steps = Steps(changes, np.array(jacobians[:-1]), np.zeros(changes.shape[1], int))
        return linear_recovery(demos, candidates, statistics, steps, self)
