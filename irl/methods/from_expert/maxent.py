"""Maximum-causal-entropy inverse RL (Ziebart, Bagnell and Dey, 2010).

Finds the linear reward whose soft-optimal policy has the expert's feature expectations. The
gradient of the expert's likelihood is the difference of the two. A task that lists its dynamics is
solved exactly, in `maxent_exact`. In any other, PPO with an entropy bonus stands in for the
soft-optimal policy, its steps estimate the expectations, and all updates' weights are averaged.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ....demos.demos import Demos
from ....features import Transitions
from ....features.generic import Term, generic_terms, term_values
from ...envs.rollout import Rollout
from ...models.linear_reward import LinearReward
from ...models.policy import Policy
from ...models.reward import RewardInputs
from ...runtime import Runtime
from ...settings import check_positive
from ..base import Needs, Recovery, Simulator
from .adversarial import Adversarial, absorbed_share, expert_steps, train_against
from .maxent_exact import fit_exactly, listed_dynamics

_SHRINKAGE = 0.02  # of the weights at each update, which keeps them from growing without end


@dataclass(frozen=True, kw_only=True)
class MaxEnt(Adversarial):
    needs: ClassVar[Needs] = Needs(simulator=True, features=True, vectors=True)
    makes_reward: ClassVar[bool] = True

    steps: int = 500_000
    ent_coef: float = 0.003
    reward_learning_rate: float = 0.1

    def __post_init__(self) -> None:
        check_positive(self, ["reward_learning_rate"])
        super().__post_init__()

    def fit(self, demos: Demos, runtime: Runtime, simulator: Simulator) -> Recovery:
        if listed := listed_dynamics(simulator.task):
            return fit_exactly(demos.by_stage()[-1], *listed, self.gamma)
        judge = FeatureMatcher(self, expert_steps(demos), simulator)
        policy, figures = train_against(judge, self, demos, runtime, simulator)
        reward = judge.reward()
        shares = judge.shares()
        terms = [
            {
                "name": reward.terms[index].name(demos.feature_names),
                "weight": float(reward.weights[index]),
                "interval": None,
                "share": float(shares[index]),
            }
            for index in np.argsort(-shares)
        ]
        return Recovery(reward=reward, clone=policy, summary={**figures, "terms": terms})


class FeatureMatcher:
    """Features are standardised, and all zero in the absorbing state; the last says `alive`."""

    def __init__(self, settings: MaxEnt, expert: Demos, simulator: Simulator) -> None:
        self.settings, self._expert, self._map = settings, expert, simulator.features
        if expert.features is None:
            self.terms = generic_terms(expert.transitions())
        else:
            self.terms = [Term("feature", i) for i in range(len(expert.feature_names))]
        self._expert_values = term_values(self.terms, expert.transitions(), expert.features)
        self._mean, self._spread = self._expert_values.mean(axis=0), np.ones(len(self.terms))
        self._costs = np.array([*(term.is_cost for term in self.terms), False])
        self.weights, self._sum = np.zeros((2, len(self.terms) + 1))
        self._updates = 0

    def learn(self, rollout: Rollout, policy: Policy) -> dict[str, float]:
        steps = rollout.transitions
        values = self._values(steps)
        if not self._updates:
            spread = np.vstack([values, self._expert_values]).std(axis=0)
            self._spread = np.where(spread > 1e-6, spread, np.inf)
        gap = self._expectation(self._expert_values, self._expert.terminated)
        gap -= self._expectation(values, steps.terminated)
        self.weights += self.settings.reward_learning_rate * gap - _SHRINKAGE * self.weights
        self.weights[self._costs] = np.minimum(self.weights[self._costs], 0)
        self._sum += self.weights
        self._updates += 1
        return {"feature_gap": float(np.sqrt(np.mean(gap**2)))}

    def rewards(self, rollout: Rollout) -> tuple[np.ndarray, float]:
        return self._standardized(self._values(rollout.transitions)) @ self.weights, 0.0

    def reward(self) -> LinearReward:
        """With the mean weights, in the features' own units."""
        weights = self._sum[:-1] / self._updates / self._spread
        alive = self._sum[-1] / self._updates - weights @ self._mean
        inputs = RewardInputs.of(self._expert)
        return LinearReward(inputs, [*self.terms, Term("alive")], np.append(weights, alive))

    def shares(self) -> np.ndarray:
        """Each term's part in the reward's variation."""
        return np.abs(self._sum) / (np.abs(self._sum).sum() or 1)

    def _values(self, steps: Transitions) -> np.ndarray:
        return term_values(self.terms, steps, self._map(steps)[1] if self._map else None)

    def _standardized(self, values: np.ndarray) -> np.ndarray:
        return np.column_stack([(values - self._mean) / self._spread, np.ones(len(values))])

    def _expectation(self, values: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        alive = 1 - absorbed_share(terminated, self.settings.gamma)
        return alive * self._standardized(values).mean(axis=0)
