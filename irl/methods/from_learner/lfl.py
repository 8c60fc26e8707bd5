"""Learning from a Learner (Jacq, Geist, Paiva and Pietquin, 2019).

If the learner does soft policy improvement, then

    T_k(s, a) = α ln π_{k+1}(a|s) + αγ KL(π_k(·|s') ‖ π_{k+1}(·|s'))

is the reward up to a potential that changes with k. We clone each stage and minimise
Σ_k (r(s, a) + f_k(s) − γ f_k(s') − T_k)², where r is the log-probability of a policy network that
starts from the clone of the last stage.

Departures: every clone has weights of its own; the KL is in closed form; both s' terms vanish on
a terminating step; and r is shifted to be mostly positive, so that ending an episode does not pay.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np
import torch

from ....demos.demos import Demos
from ....errors import OnlookerError
from ...accel.network import network_for
from ...models import autograd
from ...models.policy import Policy
from ...models.reward import LogProbabilityReward
from ...runtime import Runtime, limit_threads, progress
from ...settings import check_positive, check_range
from ..base import Needs, Recovery
from ..cloning import Cloner
from ..from_expert.bc import BC


class _Pair(NamedTuple):
    inputs: torch.Tensor
    actions: torch.Tensor
    next_inputs: torch.Tensor
    discounts: torch.Tensor
    targets: torch.Tensor


@dataclass(frozen=True, kw_only=True)
class LfL:
    needs: ClassVar[Needs] = Needs(stages=2)
    makes_reward: ClassVar[bool] = True

    last_stages: int = 4
    alpha: float = 1.0  # the entropy weight assumed of the learner
    gamma: float = 0.99
    potential_units: int = 128
    learning_rate: float = 1e-3
    batch_size: int = 256  # from each pair of stages
    gradient_steps: int = 600

    def __post_init__(self) -> None:
        check_positive(self, ["alpha", "potential_units", "learning_rate", "batch_size"])
        check_positive(self, ["gradient_steps"])
        check_range(self, ["last_stages"], 2)
        check_range(self, ["gamma"], 0, 1)

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        stages = demos.by_stage()[-self.last_stages :]
        clone = BC().fit(demos, runtime).clone
        assert clone is not None
        with limit_threads(1):
            cloner = Cloner(demos, runtime.seed)
            cloner.fit(demos.select(demos.stage >= stages[0].stage[0]))
            clones = []
            for stage in stages:
                cloner.fit(stage, rate=1e-3)
                clones.append(cloner.policy())
            pairs = [
                self._pair(stage, *policies, clone, runtime.device)
                for stage, policies in zip(stages, pairwise(clones), strict=False)
            ]
            fitted, error = self._fit_reward(clone, pairs, runtime)
        reward = LogProbabilityReward.shifted(fitted, stages[-1].observations, stages[-1].actions)
        summary = {"stages_used": len(stages), "mean_squared_error": error}
        return Recovery(reward=reward, clone=clone, summary=summary)

    def targets(self, stage: Demos, policy: Policy, improved: Policy) -> np.ndarray:
        """T_k on the steps of stage k."""
        divergence = policy.divergence(improved, stage.next_observations) * ~stage.terminated
        log_probability = improved.log_probability(stage.observations, stage.actions)
        return self.alpha * (log_probability + self.gamma * divergence)

    def _pair(
        self, stage: Demos, policy: Policy, improved: Policy, start: Policy, device: str
    ) -> _Pair:
        known = stage.has_next | stage.terminated
        if not known.any():
            raise OnlookerError("lfl needs next observations, and a stage has none. Log them.")
        stage = stage.select(known)
        columns = (
            start.normalizer(stage.observations),
            start.targets(stage.actions),
            start.normalizer(stage.next_observations),
            self.gamma * ~stage.terminated,
            self.targets(stage, policy, improved),
        )
        return _Pair(*(torch.tensor(c, dtype=torch.float32, device=device) for c in columns))

    def _fit_reward(
        self, start: Policy, pairs: list[_Pair], runtime: Runtime
    ) -> tuple[Policy, float]:
        rng = np.random.default_rng(runtime.seed)
        potential = network_for(start.observation_space, (self.potential_units, 1), "tanh")
        initial = [start.network] + [potential.copy().initialize(rng, 0.01) for _ in pairs]
        weights, *potentials = parameters = [
            torch.tensor(network.parameters, device=runtime.device, requires_grad=True)
            for network in initial
        ]
        optimizer = torch.optim.Adam(parameters, self.learning_rate)

        def squared_error(pair: _Pair, own: torch.Tensor) -> torch.Tensor:
            rows = torch.as_tensor(rng.integers(len(pair.targets), size=self.batch_size))
            inputs, actions, next_inputs, discounts, targets = (column[rows] for column in pair)
            reward, _ = autograd.log_probability_and_entropy(
                start.network, weights, inputs, actions, start.edges
            )
            here, there = (autograd.forward(potential, own, x)[:, 0] for x in (inputs, next_inputs))
            return (reward + here - discounts * there - targets).square().mean()

        with progress("Fitting lfl", self.gradient_steps) as advance:
            for step in range(self.gradient_steps):
                optimizer.param_groups[0]["lr"] = self.learning_rate * (
                    1 - step / self.gradient_steps
                )
                loss = torch.stack(list(map(squared_error, pairs, potentials))).mean()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                advance(1)
        if not loss.isfinite():
            raise OnlookerError("lfl diverged to NaN. Lower its learning_rate.")
        fitted = start.copy()
        fitted.network.parameters[:] = weights.detach().cpu().numpy()
        return fitted, loss.item()
