"""Maximum-causal-entropy inverse RL (Ziebart, Bagnell and Dey, 2010).

Finds the linear reward whose soft-optimal policy π has the expert's feature expectations, by
minimising E_π r − E_expert r. A task that lists its dynamics is solved exactly, in `maxent_exact`.
In any other, a generator with an entropy bonus stands in for π, its steps estimate the expectation,
and all updates' weights are averaged.
"""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ....demos.demos import Demos
from ....features import Transitions
from ....features.generic import Term, generic_terms, term_values
from ...learners.base import fields_from
from ...models.endings import Endings
from ...models.linear_reward import LinearReward
from ...models.normalizer import Normalizer
from ...models.policy import Policy
from ...models.reward import RewardInputs
from ...runtime import Runtime
from ...settings import Count, NonNegative, Positive, Share, settings_class
from ..base import Needs, Recovery, Simulator
from ..reward_models import changed_settings
from ..stages import sample_of
from .absorption import Absorption
from .adversarial import Adversarial, expert_steps, train_against
from .bc import BC
from .maxent_exact import fit_exactly, listed_dynamics
from .retraining import GuidanceSettings, Retraining

_NUMBERS_AT_ONCE = 2**22
_ROUNDING = 1e-6  # a term that varies by less of its size is constant


def matching_loss(weights: Tensor, own: Tensor, expert: Tensor, ridge: float) -> Tensor:
    """`own` and `expert` are feature expectations."""
    return weights @ own - weights @ expert + ridge / 2 * weights @ weights


@settings_class
@fields_from(GuidanceSettings)
class MaxEnt(Adversarial):
    needs: ClassVar[Needs] = Needs(simulator=True, features=True, vectors=True, actions=False)
    makes_reward: ClassVar[bool] = True

    steps: Count = 500_000
    ent_coef: NonNegative = 0.003
    reward_learning_rate: Positive = 0.1
    shrinkage: Share = 0.02  # of the weights at each update, so that they cannot grow without end

    def fit(self, demos: Demos, runtime: Runtime, simulator: Simulator) -> Recovery:
        if demos.has_actions and (listed := listed_dynamics(simulator.task)):
            found = fit_exactly(expert_steps(demos), listed, self.gamma, runtime.device)
            found.summary["warnings"] = self._unused_when_exact(demos)
            return found
        matcher = FeatureMatcher(self, expert_steps(demos), runtime, simulator)
        (policy,), metrics = train_against(matcher, self, demos, runtime, simulator)
        imitators = [policy, BC().clone(demos, runtime)] if demos.has_actions else [policy]
        retraining = Retraining(self, matcher.absorption, imitators, simulator, runtime)
        reward = matcher.reward()
        summary: dict[str, Any] = metrics | retraining.value_endings(reward)
        summary["simulator_steps"] += retraining.steps_taken
        summary["terms"] = matcher.describe(reward)
        return retraining.repairable(Recovery(reward=reward, clone=policy, summary=summary))

    def _unused_when_exact(self, demos: Demos) -> list[str]:
        unused = [name for name in changed_settings(self) if name != "gamma"]
        if demos.features is not None and demos.feature_map != "tabular":
            unused.append("the features")
        if not unused:
            return []
        return [
            "This task lists its dynamics, so maxent is solved exactly, with one reward a state. "
            f"That uses gamma alone, and these had no effect: {', '.join(unused)}."
        ]


class FeatureMatcher:
    """The features are the standardised terms, then `alive`, then being absorbed at a goal.

    All of them are zero in the absorbing state of failures.
    """

    def __init__(
        self, settings: MaxEnt, expert: Demos, runtime: Runtime, simulator: Simulator
    ) -> None:
        self.settings, self._expert, self._map = settings, expert, simulator.features
        self.absorption = Absorption(expert, settings.discount, settings.endings, runtime.seed)
        if expert.features is None:
            self.terms = generic_terms(sample_of(expert).transitions())
        else:
            self.terms = [Term("feature", i) for i in range(len(expert.feature_names))]
        self._expert_terms = self._statistics(expert)
        self._mean, self._scale = self._expert_terms.mean, np.ones(len(self.terms))
        self._most = np.array([*(0 if t.is_cost else np.inf for t in self.terms), np.inf, np.inf])
        self.weights, self._sum = np.zeros((2, len(self.terms) + 2))
        self._updates, self._device = 0, runtime.device

    @property
    def absorbing(self) -> np.ndarray:
        return np.array([0, self.weights[-1]])

    def learn(self, steps: Demos, policy: Policy) -> dict[str, float]:
        if not self._updates:
            both = self._statistics(steps, self._expert_terms)
            std = np.sqrt(both.variance)
            self._scale = 1 / np.where(std > _ROUNDING * np.abs(both.mean), std, np.inf)
        sums = np.sum([part.sum(axis=0, dtype=np.float64) for part in self._values(steps)], axis=0)
        own = self._expectation(sums / steps.steps, steps)
        expert = self._expectation(self._expert_terms.mean, self.absorption.expert)
        rate = self.settings.reward_learning_rate
        weights, ours, theirs = (
            torch.tensor(each).to(self._device) for each in (self.weights, own, expert)
        )
        loss = matching_loss(weights.requires_grad_(), ours, theirs, self.settings.shrinkage / rate)
        (gradient,) = torch.autograd.grad(loss, weights)
        self.weights = np.minimum(self.weights - rate * gradient.cpu().numpy(), self._most)
        self._sum += self.weights
        self._updates += 1
        return {"feature_gap": float(np.sqrt(np.mean((expert - own)[:-1] ** 2)))}

    def rewards(self, steps: Transitions) -> np.ndarray:
        features = self._map(steps)[1] if self._map else None
        return self._linear(self.weights).values(steps, steps.actions, features)

    def reward(self) -> LinearReward:
        """With the mean weights."""
        return self._linear(self._sum / self._updates)

    def state(self) -> dict[str, np.ndarray]:
        arrays = {"weights": self.weights, "sum": self._sum, "scale": self._scale}
        return arrays | {"updates": np.array([self._updates])}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.weights, self._sum, self._scale = state["weights"], state["sum"].copy(), state["scale"]
        self._updates = state["updates"].item()

    def describe(self, reward: LinearReward) -> list[dict[str, Any]]:
        """Each term counts from its mean on the expert's steps, so none hides part of `alive`."""
        weights, sizes = reward.weights.copy(), np.abs(self._sum[:-1])
        weights[-1] += weights[:-1] @ self._mean
        means, shares = np.append(self._mean, 0), sizes / (sizes.sum() or 1)
        names = self._expert.feature_names, self._expert.observation_names
        return [
            {
                "name": reward.terms[index].name(self._expert.feature_names),
                "label": reward.terms[index].label(*names),
                "weight": float(weights[index]),
                "centre": float(means[index]),
                "interval": None,
                "share": float(shares[index]),
            }
            for index in np.argsort(-shares)
        ]

    def _linear(self, standardized: np.ndarray) -> LinearReward:
        """In the features' own units."""
        weights = standardized[:-2] * self._scale
        reward = LinearReward(RewardInputs.of(self._expert), self.terms, weights)
        reward.set_endings(Endings.everywhere(0.0), standardized[-2] - weights @ self._mean)
        return reward

    def _expectation(self, means: np.ndarray, steps: Demos) -> np.ndarray:
        absorbed = self.absorption.shares(steps)
        alive = 1 - absorbed.sum()
        return np.append(alive * (means - self._mean) * self._scale, [alive, absorbed[1]])

    def _statistics(self, steps: Demos, start: Normalizer | None = None) -> Normalizer:
        statistics = start or Normalizer.identity(len(self.terms))
        for part in self._values(steps):
            statistics = statistics.updated(part)
        return statistics

    def _values(self, steps: Demos) -> Iterator[np.ndarray]:
        size = max(_NUMBERS_AT_ONCE // max(len(self.terms), 1), 1)
        for start in range(0, steps.steps, size):
            part = steps.select(slice(start, start + size))
            yield term_values(self.terms, part.transitions(), part.features)
