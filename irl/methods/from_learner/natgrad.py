"""Natural-gradient matching.

PPO and TRPO take a step close to the natural gradient, which in function space does not depend on
how the learner's network is parameterised. For r = wᵀφ that step is linear in w. So measure each
stage's step from the logged actions (`policy_changes`), compute the step that each term would
have called for (`term_advantages`), and regress the one on the others (`step_fit`). A pilot fit to
the early stages only serves to make the critics of the second more like the learner's.

An off-policy actor climbs a critic of all earlier data, so it moves late and far. Its step is
taken over several stages, and compared with advantages of a short horizon.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Annotated, ClassVar, NamedTuple, get_args

import numpy as np
from annotated_types import Ge, Le
from gymnasium import spaces

from ....demos.demos import Demos
from ....demos.layout import Layout
from ....errors import OnlookerError, unknown
from ...live_log import log_fit
from ...models.normalizer import Normalizer
from ...runtime import Runtime, progress
from ...settings import (
    Count,
    NonNegative,
    Positive,
    Share,
    settings_class,
    used_elsewhere,
    warn_unused,
)
from ..base import Needs, Recovery
from ..stages import comparable_stages, finer_stages
from .candidates import Candidates
from .formulas import Evidence
from .growth import goal_merits
from .learner_kinds import LearnerKind, is_off_policy, learns_within_stages
from .linear_recovery import TermStatistics
from .matching import GradientMatching
from .policy_changes import Change, policy_changes
from .progress import Progress
from .step_fit import Steps
from .term_advantages import ValueBasis, term_advantages

CountOrZero = Annotated[int, Ge(0)]

_OF_LOG_STD = ("log_std_group", "min_log_std_drift")
_OFF_POLICY = ("off_policy_horizon", "off_policy_gamma", "off_policy_lambda")
_OF_CODES = ("code_size", "code_steps")
_OF_GROWTH = ("wide_terms", "ending_kinds", "pilot_goals", "growth_threshold", "growth_share")


class StepModel(NamedTuple):
    """What is assumed of the learner's step."""

    off_policy: bool
    horizon: int  # stages
    gamma: float
    gae_lambda: float
    sweeps: int  # that its critic takes within a stage


@settings_class
class NatGrad(GradientMatching):
    needs: ClassVar[Needs] = Needs(stages=2, cuts_logs=True, features=True)
    makes_reward: ClassVar[bool] = True
    uses_device: ClassVar[bool] = False

    gae_lambda: Share = 0.95  # assumed of the learner
    steps_per_basis_function: Count = 40  # a small stage gets a smaller basis
    clone_epochs: Positive = 2.0  # over each pair of stages

    group_edges: tuple[Count, ...] = (1, 2, 4, 8, 16, 28)  # cut the basis by step size
    log_std_group: CountOrZero = 2  # the group whose step size `log_std` shares
    min_log_std_drift: NonNegative = 4.0  # standard errors, under which it has its own

    pilot_stages: Count = 20  # pairs of stages in the pilot fit
    value_epochs: Count = 3  # of the critic that learns the pilot's reward, on each stage
    value_batch_size: Count = 256
    value_learning_rate: Positive = 2e-3
    value_max_grad_norm: Positive = 0.5
    advantage_range: Positive = 1.5  # standard deviations, beyond which an advantage saturates

    wide_terms: CountOrZero = 240  # about so many distances, thresholds and products are tried
    ending_kinds: Count = 4  # at most so many ways of terminating get a value each
    pilot_goals: Count = 4  # terms that rose most over the log, which the critic learns too

    growth_threshold: Positive = 30.0  # the χ² asked of a term, where a formula is grown
    growth_share: Share = 0.01  # or this share of all that the formula explains, if that is more
    min_score_gain: NonNegative = 0.02  # in held-out score, for it to be preferred to the lasso's
    max_action_share: NonNegative = 0.5  # of the learner's gain that its actions may cost
    progress_bonus: NonNegative = 150.0  # the χ² granted to a formula that rose over the log

    code_size: Annotated[int, Ge(1), Le(64)] = 24  # numbers that stand for an image or a graph
    code_steps: Count = 1500  # gradient steps of the network that gives them

    learner_kind: LearnerKind = "auto"
    value_sweeps: Count = 16  # of the critics, in a stage that holds many updates
    split_stages: Count = 32  # such stages are cut until there are about so many
    min_split_steps: Count = 4096  # but none smaller than this
    off_policy_horizon: Count = 3  # stages over which an off-policy step is taken
    off_policy_gamma: Share = 0.95  # at most
    off_policy_lambda: Share = 0.7

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.learner_kind not in get_args(LearnerKind):
            raise unknown("learner_kind", self.learner_kind, get_args(LearnerKind))

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        if Layout.of(demos.observation_space).is_plain:
            return self.measure(demos, runtime).best()
        from .codes import fit_coder, through_codes  # which imports torch

        if self.add_generic:
            raise OnlookerError("Images and graphs have no generic terms. Drop add_generic.")
        coder = fit_coder(demos, self.code_size, self.code_steps, runtime)
        with used_elsewhere(_OF_CODES):
            return through_codes(demos, coder, lambda coded: self.measure(coded, runtime).best())

    def measure(self, demos: Demos, runtime: Runtime) -> Evidence:
        """What the log shows about each term, from which several rewards can be fitted."""
        warn_unused(self, _OF_CODES, "without images or graphs")
        candidates = Candidates.of(demos, self)
        if not candidates.generic:
            warn_unused(self, [*_OF_GROWTH, "progress_bonus"], "unless the features are generic")
        narrow = candidates.narrowed(demos)
        model = self._step_model(narrow, [candidates.narrowed(s) for s in candidates.stages[:3]])
        if model.sweeps:
            candidates = replace(candidates, stages=self._split(demos))
        candidates = candidates.widened(demos, self.wide_terms, self.ending_kinds)
        stages, size = candidates.stages, self._basis_size(demos, candidates.stages)
        gained = Progress.of(stages, candidates.values, self.gamma)
        merits = goal_merits(candidates.terms, gained)
        goals = gained.goals(merits, self.pilot_goals) if candidates.generic else []
        normalizer = Normalizer.fit(narrow.observations)

        def new_basis() -> ValueBasis:
            return ValueBasis(normalizer, self.value_units, runtime.seed, 1 + len(goals))

        def compare(
            changes: Iterable[Change], count: int, basis: ValueBasis, pilot: np.ndarray | None
        ) -> Evidence:
            def adapt(obs: np.ndarray, returns: np.ndarray) -> None:
                main = returns[:, goals[0]] if pilot is None else returns @ pilot
                rate, max_norm = self.value_learning_rate, self.value_max_grad_norm
                targets = np.column_stack([main, returns[:, goals]])
                basis.learn(obs, targets, self.value_epochs, self.value_batch_size, rate, max_norm)

            advantages = term_advantages(
                stages[:count],
                candidates,
                basis,
                model.gamma,
                model.gae_lambda,
                self.value_ridge,
                adapt if goals or pilot is not None else None,
                model.sweeps,
            )
            observed, expected, statistics = [], [], TermStatistics()
            with progress("Comparing stages", count) as advance:
                for change, (values, advantage) in zip(changes, advantages, strict=True):
                    observed.append(change.observed)
                    expected.append(change.expected(self._saturated(advantage, pilot)))
                    statistics.add(values)
                    log_fit("natgrad", 1, policy_change=float(np.linalg.norm(change.observed)))
                    advance(1)
            y, outputs = np.array(observed), change.scores.shape[1]
            steps = Steps(y, np.array(expected), self._groups(y, size, outputs))
            if model.sweeps and not demos.terminated.any():  # a constant moves no such learner
                steps.expected[..., [term.kind == "alive" for term in candidates.terms]] = 0
            if model.off_policy:  # whose noise follows a schedule, and not a gradient
                means = slice(size * outputs)
                steps = Steps(y[:, means], steps.expected[:, means], steps.groups[means])
            kind = "off-policy" if model.off_policy else "on-policy"
            return Evidence(
                demos, candidates, statistics, steps, gained, self, kind, bool(model.sweeps)
            )

        narrowed, seed = map(candidates.narrowed, stages), runtime.seed
        horizon = min(model.horizon, max(len(stages) // 4, 1))
        changes = policy_changes(narrow, narrowed, size, self.clone_epochs, self, seed, horizon)
        early, basis = list(islice(changes, self.pilot_stages)), new_basis()
        pilot = compare(early, len(early), basis, None).fits[0].weights.astype(np.float32)
        basis = basis if model.sweeps else new_basis()
        return compare(chain(early, changes), len(stages) - 1, basis, pilot)

    def _step_model(self, demos: Demos, stages: Sequence[Demos]) -> StepModel:
        off_policy = self.learner_kind == "off-policy"
        if self.learner_kind == "auto":
            off_policy = is_off_policy(demos, self)
        if off_policy:
            warn_unused(self, ["gae_lambda", *_OF_LOG_STD], "on an off-policy learner")
            horizon, gamma = self.off_policy_horizon, min(self.gamma, self.off_policy_gamma)
            return StepModel(True, horizon, gamma, self.off_policy_lambda, self.value_sweeps)
        warn_unused(self, _OFF_POLICY, "on an on-policy learner")
        sweeps = self.value_sweeps * learns_within_stages(stages, self)
        return StepModel(False, 1, self.gamma, self.gae_lambda, sweeps)

    def _split(self, demos: Demos) -> list[Demos]:
        """A policy that moves within a stage is seen better in shorter ones."""
        steps = max(demos.steps // self.split_stages, self.min_split_steps)
        least = min(steps, self.min_stage_steps) * 3 // 4
        return comparable_stages(finer_stages(demos, steps), least, self.min_stages)

    def _basis_size(self, demos: Demos, stages: Sequence[Demos]) -> int:
        smallest = min(stage.steps for stage in stages)
        size = min(self.basis_size, max(smallest // self.steps_per_basis_function, 2))
        if size < self.basis_size:
            warn_unused(self, ["basis_size"], f"above {size}, with a stage of {smallest} steps")
        if self.gamma == 0:
            warn_unused(self, ["gae_lambda"], "where gamma is 0")
        if not isinstance(demos.action_space, spaces.Box):
            warn_unused(self, _OF_LOG_STD, "on discrete actions")
        return size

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
