"""Exact entropy-regularised dynamic programming on a finite decision process.

Rewards and policies are (states, actions) tables; policies are kept as log-probabilities.
"""

from dataclasses import dataclass

import numpy as np

_MOST_IMPROVEMENTS = 1000


def bellman_matrix(dynamics: np.ndarray, log_policy: np.ndarray, gamma: float) -> np.ndarray:
    """I − γ P_π, whose inverse holds the discounted visits from each state to each other."""
    moves = (np.exp(log_policy)[:, None] @ dynamics)[:, 0]
    return np.eye(len(moves)) - gamma * moves


def log_normalized(logits: np.ndarray) -> np.ndarray:
    """The log-softmax of each row. On small tables SciPy's spends most of its time on checks."""
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class SoftMDP:
    dynamics: np.ndarray  # P(s'|s, a); what a row lacks of 1 is the probability of terminating
    gamma: float
    alpha: float  # the weight of the policy's entropy

    @property
    def uniform(self) -> np.ndarray:
        return log_normalized(np.zeros(self.dynamics.shape[:2]))

    def bellman_matrix(self, log_policy: np.ndarray) -> np.ndarray:
        return bellman_matrix(self.dynamics, log_policy, self.gamma)

    def values(self, rewards: np.ndarray, log_policy: np.ndarray) -> np.ndarray:
        """V(s) = E Σ_t γ^t (r − α ln π), shape (states,)."""
        expected = (np.exp(log_policy) * (rewards - self.alpha * log_policy)).sum(axis=1)
        return np.linalg.solve(self.bellman_matrix(log_policy), expected)

    def action_values(self, rewards: np.ndarray, log_policy: np.ndarray) -> np.ndarray:
        """Q(s, a) = r + γ E V(s')."""
        return rewards + self.gamma * self.dynamics @ self.values(rewards, log_policy)

    def improve(self, rewards: np.ndarray, log_policy: np.ndarray) -> np.ndarray:
        """One step of soft policy improvement: π' ∝ exp(Q / α)."""
        return log_normalized(self.action_values(rewards, log_policy) / self.alpha)

    def plan(self, rewards: np.ndarray) -> np.ndarray:
        """The optimal policy, which is the fixed point of `improve`."""
        log_policy = self.uniform
        for _ in range(_MOST_IMPROVEMENTS):
            before, log_policy = log_policy, self.improve(rewards, log_policy)
            if np.allclose(before, log_policy, rtol=1e-9):
                break
        return log_policy
