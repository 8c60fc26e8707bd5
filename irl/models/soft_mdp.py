"""Exact entropy-regularised dynamic programming on a finite decision process.

Rewards and policies are (states, actions) tables; policies are kept as log-probabilities.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

_MOST_IMPROVEMENTS = 1000


@dataclass(frozen=True, eq=False)
class SoftMDP:
    dynamics: np.ndarray  # P(s'|s, a); what a row lacks of 1 is the chance of terminating
    gamma: float
    alpha: float  # the weight of the policy's entropy

    @property
    def uniform(self) -> np.ndarray:
        return log_softmax(np.zeros(self.dynamics.shape[:2]), axis=1)

    def bellman_matrix(self, log_policy: np.ndarray) -> np.ndarray:
        """I − γ P_π, whose inverse holds the discounted visits from each state to each other."""
        moves = np.einsum("sa,sat->st", np.exp(log_policy), self.dynamics)
        return np.eye(len(moves)) - self.gamma * moves

    def values(self, rewards: np.ndarray, log_policy: np.ndarray) -> np.ndarray:
        """V(s) = E Σ_t γ^t (r − α ln π), shape (states,)."""
        paid = (np.exp(log_policy) * (rewards - self.alpha * log_policy)).sum(axis=1)
        return np.linalg.solve(self.bellman_matrix(log_policy), paid)

    def action_values(self, rewards: np.ndarray, log_policy: np.ndarray) -> np.ndarray:
        """Q(s, a) = r + γ E V(s')."""
        return rewards + self.gamma * self.dynamics @ self.values(rewards, log_policy)

    def improve(self, rewards: np.ndarray, log_policy: np.ndarray) -> np.ndarray:
        """One step of soft policy improvement: π' ∝ exp(Q / α)."""
        return log_softmax(self.action_values(rewards, log_policy) / self.alpha, axis=1)

    def plan(self, rewards: np.ndarray) -> np.ndarray:
        """The optimal policy, which is the fixed point of `improve`."""
        log_policy = self.uniform
        for _ in range(_MOST_IMPROVEMENTS):
            before, log_policy = log_policy, self.improve(rewards, log_policy)
            if np.allclose(before, log_policy, rtol=1e-9):
                break
        return log_policy
