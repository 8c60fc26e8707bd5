"""Natural-gradient matching.

PPO and TRPO take a step close to the natural gradient, which in function space does not depend on
how the learner's network is parameterised. For r = wᵀφ that step is linear in w. So measure each
stage's step from the logged actions (`policy_changes`), compute the step that each term would
have called for (`term_advantages`), and regress the one on the others (`step_fit`). A first fit to
the early stages only serves to make the critics of the second more like the learner's.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from typing import ClassVar

import numpy as np

from ....demos.demos import Demos
from ...models.normalizer import Normalizer
from ...runtime import Runtime, progress
from ...settings import check_range
from ..base import Needs, Recovery
from ..stages import candidate_terms, comparable_stages
from .linear_recovery import TermScales, linear_recovery
from .policy_changes import Change, policy_changes
from .step_fit import Steps, fit_steps
from .term_advantages import ValueBasis, term_advantages

_GROUP_EDGES = (1, 2, 4, 8, 16, 28)
_STEPS_PER_COORDINATE = 40
_SPREAD_GROUP = 2
_LEAST_DRIFT = 4.0  # standard errors
_GUESSING_STAGES = 20
_LINEAR_RANGE = 1.5  # standard deviations of the advantage


@dataclass(frozen=True, kw_only=True)
class NatGrad:
    needs: ClassVar[Needs] = Needs(stages=2, cuts_logs=True, features=True, vectors=True)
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

        def compare(
            changes: Iterable[Change], count: int, guess: np.ndarray | None
        ) -> tuple[TermScales, Steps]:
            basis = ValueBasis(normalizer, runtime.seed)
            advantages = term_advantages(
                stages[:count], terms, basis, self.gamma, self.gae_lambda, guess
            )
            observed, expected, scales = [], [], TermScales()
            with progress("Comparing stages", count) as advance:
                for change, (values, advantage) in zip(changes, advantages, strict=True):
                    observed.append(change.observed)
                    expected.append(change.expected(_bounded(advantage, guess)))
                    scales.add(values)
                    advance(1)
            y = np.array(observed)
            return scales, Steps(y, np.array(expected), _groups(y, size, change.scores.shape[1]))

        changes = policy_changes(demos, stages, size, runtime.seed)
        early = list(islice(changes, _GUESSING_STAGES))
        scales, steps = compare(early, len(early), None)
        path = scales.path(terms, generic=demos.features is None)
        guess = fit_steps(steps, path, path.pilot).weights.astype(np.float32)
        scales, steps = compare(chain(early, changes), len(stages) - 1, guess)
        return linear_recovery(demos, terms, scales, steps)


def _bounded(advantages: np.ndarray, guess: np.ndarray | None) -> np.ndarray:
    """Rare large advantages, such as a fall's, count less: a clipped step cannot follow them."""
    if guess is None:
        return advantages
    overall = advantages @ guess
    damped = advantages / np.hypot(1, overall / (_LINEAR_RANGE * overall.std() + 1e-12))[:, None]
    return damped - damped.mean(axis=0)


def _groups(observed: np.ndarray, basis_size: int, outputs: int) -> np.ndarray:
    """Which coordinates share a pace.

    A natural gradient moves the spreads at the pace of the means. That ties down the action cost,
    which a pace of their own would absorb. But some learners' spreads are fixed.
    """
    by_rank = np.tile(np.digitize(np.arange(basis_size), _GROUP_EDGES), outputs)
    drift = observed[:, len(by_rank) :].sum(axis=0)
    group = _SPREAD_GROUP if (np.abs(drift) > _LEAST_DRIFT).any() else by_rank.max() + 1
    return np.append(by_rank, np.full(len(drift), group))
