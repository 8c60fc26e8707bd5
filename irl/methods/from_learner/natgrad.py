"""Natural-gradient matching.

PPO and TRPO take a step close to the natural gradient, which in function space does not depend on
how the learner's network is parameterised. For r = wᵀφ that step is linear in w. So measure each
stage's step from the logged actions (`policy_changes`), compute the step that each term would
have called for (`term_advantages`), and regress the one on the others (`step_fit`). A pilot fit to
the early stages only serves to make the critics of the second more like the learner's.
"""

from collections.abc import Iterable
from itertools import chain, islice
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge
from gymnasium import spaces

from ....demos.demos import Demos
from ...models.normalizer import Normalizer
from ...runtime import Runtime, progress
from ...settings import (
    Count,
    NonNegative,
    Positive,
    Share,
    settings_class,
    warn_unused,
)
from ..base import Needs, Recovery
from .candidates import Candidates
from .linear_recovery import TermStatistics, linear_recovery
from .matching import GradientMatching
from .policy_changes import Change, policy_changes
from .step_fit import Steps, fit_steps
from .term_advantages import ValueBasis, term_advantages


@settings_class
class NatGrad(GradientMatching):
    needs: ClassVar[Needs] = Needs(stages=2, cuts_logs=True, features=True, vectors=True)
    makes_reward: ClassVar[bool] = True
    uses_device: ClassVar[bool] = False

    gae_lambda: Share = 0.95  # assumed of the learner
    steps_per_basis_function: Count = 40  # a small stage gets a smaller basis
    clone_epochs: Positive = 2.0  # over each pair of stages

    group_edges: tuple[Count, ...] = (1, 2, 4, 8, 16, 28)  # cut the basis by step size
    log_std_group: Annotated[int, Ge(0)] = 2  # the group whose step size `log_std` shares
    min_log_std_drift: NonNegative = 4.0  # standard errors, under which it has its own

    pilot_stages: Count = 20  # pairs of stages in the pilot fit
    value_epochs: Count = 3  # of the critic that learns the pilot's reward, on each stage
    value_batch_size: Count = 256
    value_learning_rate: Positive = 2e-3
    value_max_grad_norm: Positive = 0.5
    advantage_range: Positive = 1.5  # standard deviations, beyond which an advantage saturates

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        candidates = Candidates.of(demos, self)
        stages, narrow = candidates.stages, candidates.narrowed(demos)
        smallest = min(stage.steps for stage in stages)
        size = min(self.basis_size, max(smallest // self.steps_per_basis_function, 2))
        if size < self.basis_size:
            warn_unused(self, ["basis_size"], f"above {size}, with a stage of {smallest} steps")
        if self.gamma == 0:
            warn_unused(self, ["gae_lambda"], "where gamma is 0")
        if not isinstance(demos.action_space, spaces.Box):
            warn_unused(self, ["log_std_group", "min_log_std_drift"], "on discrete actions")
        normalizer = Normalizer.fit(narrow.observations)

        def compare(
            changes: Iterable[Change], count: int, pilot: np.ndarray | None
        ) -> tuple[TermStatistics, Steps]:
            basis = ValueBasis(normalizer, self.value_units, runtime.seed)

            def adapt(obs: np.ndarray, returns: np.ndarray) -> None:
                rate, max_norm = self.value_learning_rate, self.value_max_grad_norm
                epochs, batch_size = self.value_epochs, self.value_batch_size
                basis.learn(obs, returns @ pilot, epochs, batch_size, rate, max_norm)

            advantages = term_advantages(
                stages[:count],
                candidates,
                basis,
                self.gamma,
                self.gae_lambda,
                self.value_ridge,
                None if pilot is None else adapt,
            )
            observed, expected, statistics = [], [], TermStatistics()
            with progress("Comparing stages", count) as advance:
                for change, (values, advantage) in zip(changes, advantages, strict=True):
                    observed.append(change.observed)
                    expected.append(change.expected(self._saturated(advantage, pilot)))
                    statistics.add(values)
                    advance(1)
            y = np.array(observed)
            groups = self._groups(y, size, change.scores.shape[1])
            return statistics, Steps(y, np.array(expected), groups)

        changes = policy_changes(
            narrow, map(candidates.narrowed, stages), size, self.clone_epochs, self, runtime.seed
        )
        early = list(islice(changes, self.pilot_stages))
        statistics, steps = compare(early, len(early), None)
        path = statistics.path(candidates.terms, demos.features is None, self)
        pilot = fit_steps(steps, path, self.fit_rounds, self.folds).weights.astype(np.float32)
        statistics, steps = compare(chain(early, changes), len(stages) - 1, pilot)
        return linear_recovery(demos, candidates, statistics, steps, self)

    def _saturated(self, advantages: np.ndarray, pilot: np.ndarray | None) -> np.ndarray:
        """Rare large advantages, such as a fall's, count less: a clipped step cannot follow."""
        if pilot is None:
            return advantages
        overall = advantages @ pilot
        linear_range = self.advantage_range * overall.std() or 1
        damped = advantages / np.hypot(1, overall / linear_range)[:, None]
        return damped - damped.mean(axis=0)

    def _groups(self, observed: np.ndarray, basis_size: int, outputs: int) -> np.ndarray:
        """Which coordinates share a step size.

        A natural gradient moves `log_std` with the step size of the means. That ties down the
        action cost, which a step size of its own would absorb. But some learners' is fixed.
        """
        by_rank = np.tile(np.digitize(np.arange(basis_size), sorted(self.group_edges)), outputs)
        drift = observed[:, len(by_rank) :].sum(axis=0)
        moves = (np.abs(drift) > self.min_log_std_drift).any()
        group = self.log_std_group if moves else by_rank.max() + 1
        return np.append(by_rank, np.full(len(drift), group))
