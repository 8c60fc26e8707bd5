"""Natural-gradient matching.

PPO and TRPO take a step close to the natural gradient, which in function space does not depend on
how the learner's network is parameterised. For r = wᵀφ that step is linear in w. So measure each
stage's step from the logged actions (`policy_changes`), compute the step that each term would
have called for (`term_advantages`), and regress the one on the others (`step_fit`).
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...demos.demos import Demos
from ..models.normalizer import Normalizer
from ..runtime import Runtime, progress
from ..settings import check_range
from .base import Needs, Recovery
from .linear_recovery import TermScales, linear_recovery
from .policy_changes import policy_changes
from .stages import candidate_terms, comparable_stages
from .step_fit import Steps
from .term_advantages import term_advantages

_GROUP_EDGES = (1, 2, 4, 8, 16, 28)
_STEPS_PER_COORDINATE = 40
# PPO narrows all its standard deviations whatever the reward, which would pass for an action
# cost. So their common change counts for less than the differences between them.
_COMMON_SPREAD_DISCOUNT = 0.5


@dataclass(frozen=True, kw_only=True)
class NatGrad:
    needs: ClassVar[Needs] = Needs(stages=2, cuts_logs=True, features=True)
    makes_reward: ClassVar[bool] = True

    gamma: float = 0.99  # assumed of the learner
    gae_lambda: float = 0.95  # likewise
    basis_size: int = 48  # functions of the state along which a step is measured

    def __post_init__(self) -> None:
        check_range(self, ["gamma", "gae_lambda"], 0, 1)
        check_range(self, ["basis_size"], 1, 65)

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        stages, terms = comparable_stages(demos), candidate_terms(demos)
        smallest = min(stage.steps for stage in stages)
        size = min(self.basis_size, max(smallest // _STEPS_PER_COORDINATE, 2))
        normalizer = Normalizer.fit(demos.observations)
        changes = policy_changes(demos, stages, size, runtime.seed)
        advantages = term_advantages(
            stages[:-1], terms, normalizer, self.gamma, self.gae_lambda, runtime.seed
        )
        observed, expected, scales = [], [], TermScales()
        with progress("Comparing stages", len(stages) - 1) as advance:
            for change, (values, advantage) in zip(changes, advantages, strict=True):
                observed.append(change.observed)
                expected.append(change.expected(advantage))
                scales.add(values)
                advance(1)
        by_rank = np.tile(np.digitize(np.arange(size), _GROUP_EDGES), change.scores.shape[1])
        groups = np.append(by_rank, np.full(change.spreads.shape[1], by_rank.max() + 1))
        steps = Steps(np.array(observed), np.array(expected), groups)
        if change.spreads.size:
            for rows in (steps.observed[:, len(by_rank) :], steps.expected[:, len(by_rank) :]):
                rows -= _COMMON_SPREAD_DISCOUNT * rows.mean(axis=1, keepdims=True)
        return linear_recovery(demos, terms, scales, steps)
