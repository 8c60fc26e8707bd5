"""Learning from a Learner (Jacq, Geist, Paiva and Pietquin, 2019).

If the learner does soft policy improvement, then

    T_k(s, a) = α ln π_{k+1}(a|s) + αγ KL(π_k(·|s') ‖ π_{k+1}(·|s'))

is the reward up to a potential that changes with k. We clone each stage and minimise
Σ_k (r(s, a) + f_k(s) − γ f_k(s') − T_k)², where r is the log-probability of a policy network that
starts from the clone of the last stage.

Departures: every clone has weights of its own; the KL is in closed form; both s' terms vanish on
a terminating step; continuous actions are standardised, so that their units do not matter; wide
observations are screened; and r is shifted, so that neither stalling nor failing is rewarded.
"""

from itertools import pairwise
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
import torch
from annotated_types import Ge
from gymnasium import spaces
from torch import Tensor, nn

from ....demos.demos import Demos
from ....demos.spaces import Choices
from ....errors import OnlookerError
from ...live_log import FIT_INTERVAL, log_fit
from ...models.action_units import ActionUnits
from ...models.distributions import Categorical, Gaussian
from ...models.modules import FlatModule
from ...models.networks import network_for
from ...models.normalizer import Normalizer, ScaledRows
from ...models.policy import Policy
from ...models.reward import LogProbabilityReward
from ...runtime import Runtime, limit_threads, progress
from ...settings import Count, Positive, Share, settings_class, warn_unused
from ..base import Needs, Recovery
from ..cloning import Cloner
from ..endings import EndingsChoice, check_endings, value_endings
from ..from_expert.bc import BC
from .screening import SCREEN_ABOVE, SCREENED_COLUMNS, narrowed, screen, screening_notes, widened


class Batch(NamedTuple):
    """Steps of stage k, with standardised observations and actions."""

    obs: Tensor
    actions: Tensor
    next_obs: Tensor
    discounts: Tensor  # γ, or 0 on a terminating step
    targets: Tensor  # T_k


def lfl_loss(
    reward: FlatModule, potential: FlatModule, batch: Batch, choices: Choices | None
) -> Tensor:
    """The mean of (r(s, a) + f(s) − γ f(s') − T)²."""
    weights, f = reward.weights(), potential.weights()
    outputs = weights(batch.obs)
    policy = Categorical(outputs, choices) if choices else Gaussian(outputs, weights.log_std)
    shaping = f(batch.obs)[:, 0] - batch.discounts * f(batch.next_obs)[:, 0]
    return (policy.log_prob(batch.actions) + shaping - batch.targets).square().mean()


@settings_class
class LfL:
    needs: ClassVar[Needs] = Needs(stages=2)
    makes_reward: ClassVar[bool] = True

    last_stages: Annotated[int, Ge(2)] = 4
    alpha: Positive = 1.0  # the entropy weight assumed of the learner
    gamma: Share = 0.99
    potential_units: Count = 128
    learning_rate: Positive = 1e-3
    batch_size: Count = 256  # from each pair of stages
    gradient_steps: Count = 600
    clone_learning_rate: Positive = 1e-3  # from one stage's clone to the next
    endings: EndingsChoice = "auto"  # good or bad overrules what the log shows of terminations
    screen_above: Count = SCREEN_ABOVE  # wider observations are screened
    screened_columns: Count = SCREENED_COLUMNS  # of which at most these are kept

    def __post_init__(self) -> None:
        check_endings(self.endings)

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        columns = screen(demos, self)
        narrow = narrowed(demos, columns)
        stages = narrow.by_stage()[-self.last_stages :]
        if not all((stage.has_next | stage.terminated).any() for stage in stages[:-1]):
            raise OnlookerError("lfl needs next observations, and a stage has none. Log them.")
        if len(stages) < self.last_stages:
            warn_unused(self, ["last_stages"], f"beyond the {len(stages)} stages of the demos")
        clone = BC().clone(narrow, runtime)
        units = _standard_units(demos)
        with limit_threads(1):
            cloner = Cloner(narrow, runtime.seed)
            cloner.fit(narrow.select(narrow.stage >= stages[0].stage[0]))
            clones = []
            for stage in stages:
                cloner.fit(stage, rate=self.clone_learning_rate)
                clones.append(cloner.policy())
            data = [
                self._steps(stage, before, after, clone, units, runtime.device)
                for stage, (before, after) in zip(stages, pairwise(clones), strict=False)
            ]
            fitted, error = self._fit_reward(units.inverse.policy(clone.copy()), data, runtime)
        last = demos.by_stage()[-1]
        policy = widened(units.policy(fitted), demos, columns)
        reward = LogProbabilityReward.shifted(policy, last.observations, last.actions)
        endings = value_endings(reward, demos, self.endings)
        summary = {
            "stages_used": len(stages),
            "mean_squared_error": error,
            **endings,
            "notes": [*screening_notes(demos, columns), *endings["notes"]],
        }
        return Recovery(reward=reward, clone=clone if columns is None else None, summary=summary)

    def targets(self, stage: Demos, policy: Policy, improved: Policy) -> np.ndarray:
        """T_k on the steps of stage k."""
        divergence = policy.divergence(improved, stage.next_observations) * ~stage.terminated
        log_probability = improved.log_probability(stage.observations, stage.actions)
        return self.alpha * (log_probability + self.gamma * divergence)

    def _steps(
        self,
        stage: Demos,
        policy: Policy,
        improved: Policy,
        start: Policy,
        units: ActionUnits,
        device: str,
    ) -> Batch:
        stage = stage.select(stage.has_next | stage.terminated)
        columns = (
            start.normalizer.lazily(stage.observations),
            units.inverse.actions(start.targets(stage.actions)),
            start.normalizer.lazily(stage.next_observations),
            self.gamma * ~stage.terminated,
            # A density grows by the factor by which its variable is divided.
            self.targets(stage, policy, improved) + self.alpha * np.log(units.scale).sum(),
        )
        held: list[Any] = [c if isinstance(c, ScaledRows) else _tensor(c, device) for c in columns]
        batch = Batch(*held)
        return batch._replace(actions=batch.actions.long()) if start.discrete else batch

    def _fit_reward(
        self, policy: Policy, data: list[Batch], runtime: Runtime
    ) -> tuple[Policy, float]:
        rng = np.random.default_rng(runtime.seed)
        potential = network_for(policy.observation_space, (self.potential_units, 1), "tanh")
        networks = [policy.network, *(potential.copy().initialize(rng, 0.01) for _ in data)]
        reward, *potentials = modules = [FlatModule(each, runtime.device) for each in networks]
        optimizer = torch.optim.Adam(nn.ModuleList(modules).parameters(), self.learning_rate)

        def sample(steps: Batch) -> Batch:
            rows = rng.integers(len(steps.targets), size=self.batch_size)
            index = torch.as_tensor(rows, device=runtime.device)
            return Batch._make(
                _tensor(c[rows], runtime.device) if isinstance(c, ScaledRows) else c[index]
                for c in steps
            )

        with progress("Fitting lfl", self.gradient_steps) as advance:
            for step in range(self.gradient_steps):
                remaining = 1 - step / self.gradient_steps
                optimizer.param_groups[0]["lr"] = self.learning_rate * remaining
                losses = [
                    lfl_loss(reward, f, sample(steps), policy.choices)
                    for f, steps in zip(potentials, data, strict=True)
                ]
                loss = torch.stack(losses).mean()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                if (step + 1) % FIT_INTERVAL == 0:
                    rate = self.learning_rate * remaining
                    log_fit("lfl", FIT_INTERVAL, loss=loss.item(), learning_rate=rate)
                advance(1)
        if not loss.isfinite():
            raise OnlookerError("lfl diverged to NaN. Lower its learning_rate.")
        reward.sync()
        return policy, loss.item()


def _tensor(column: np.ndarray, device: str) -> Tensor:
    return torch.tensor(column, dtype=torch.float32, device=device)


def _standard_units(demos: Demos) -> ActionUnits:
    if not isinstance(demos.action_space, spaces.Box):
        return ActionUnits.of(demos.action_space)
    statistics = Normalizer.fit(demos.actions).without_constants()
    return ActionUnits(statistics.mean, np.sqrt(statistics.variance))
