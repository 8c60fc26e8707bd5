"""A formula, and a network for what it leaves unexplained."""

from typing import Any, Self

import numpy as np

from ...features import Transitions
from .linear_reward import LinearReward
from .policy import Policy
from .policy_files import policy_from_contents
from .reward import Contents, Reward


def action_likeness(
    policy: Policy, observations: np.ndarray, actions: np.ndarray, best: np.ndarray
) -> np.ndarray:
    """(π(a|s) / π(best|s))^(1/d) for an action of d parts. A Gaussian is centred on `best`."""
    if policy.choices:
        taken, most = (policy.log_probability(observations, each) for each in (actions, best))
        return np.exp((taken - most) / len(policy.choices.counts))
    return np.exp(-0.5 * np.square((actions - best) * np.exp(-policy.log_std)).mean(axis=1))


class ResidualReward(Reward):
    """formula + weight · (π(a|s) / max π(·|s))^(1/d) + shift, for an action of d parts.

    A policy that has settled is greedy for its advantage, so ln π stands for all of the reward
    that it pursues. The ratio lies between 0 and 1, so that no action is punished without bound.
    """

    model = "residual"

    def __init__(self, formula: LinearReward, policy: Policy, weight: float, shift: float) -> None:
        super().__init__(*formula.inputs)
        self.formula = LinearReward(formula.inputs, formula.terms, formula.weights)
        self.policy, self.weight, self.shift = policy, weight, shift
        self.endings = formula.endings

    def values(
        self, steps: Transitions, sampled_actions: np.ndarray, features: np.ndarray | None
    ) -> np.ndarray:
        residue = self.weight * self.likeness(steps.observations, sampled_actions) + self.shift
        formula = self.formula.values(steps, sampled_actions, features)
        return self.with_endings(formula + residue, steps)

    def likeness(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Of sampled actions. Clipped, they would earn most wherever π is at a bound."""
        return action_likeness(self.policy, observations, actions, self.policy.act(observations))

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"network_weight": self.weight}

    def contents(self) -> Contents:
        (arrays, header), (network, policy) = self.formula.contents(), self.policy.contents()
        own = {"policy": policy, "weight": self.weight, "shift": self.shift}
        return network | arrays | self.ending_arrays(), header | own

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], header: dict[str, Any]) -> Self:
        formula = LinearReward.from_contents(arrays, header)
        policy = policy_from_contents(arrays, header["policy"])
        return cls(formula, policy, header["weight"], header["shift"])
