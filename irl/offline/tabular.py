"""KL-regularised control and its hypergradient, exactly, on finitely many states and actions.

Policies are (states, actions) tables of log-probabilities, and `weights` is α(s).
"""

from typing import NamedTuple

import numpy as np
import torch

from ..models.soft_mdp import bellman_matrix, log_normalized

LEAST_WEIGHT = 1e-3
GREEDY = 1e-9  # stands for a weight of zero
HYPER_STEPS = 100  # on random processes, ten times as many gain nothing
_MOST_IMPROVEMENTS = 200


class Model(NamedTuple):
    dynamics: np.ndarray  # P(s'|s, a); what a row lacks of 1 is the probability of ending
    rewards: np.ndarray  # (states, actions)
    start: np.ndarray  # (states,)
    gamma: float

    def action_values(self, log_policy: np.ndarray, costs: np.ndarray | float = 0) -> np.ndarray:
        """Q of the policy, if each state also has a cost."""
        rewards = (np.exp(log_policy) * self.rewards).sum(axis=1) - costs
        values = np.linalg.solve(bellman_matrix(self.dynamics, log_policy, self.gamma), rewards)
        return self.rewards + self.gamma * self.dynamics @ values

    def value(self, log_policy: np.ndarray) -> float:
        """J, the discounted return from the start."""
        return float(self.start @ (np.exp(log_policy) * self.action_values(log_policy)).sum(axis=1))

    def visits(self, log_policy: np.ndarray) -> np.ndarray:
        """ρ, the discounted visits of each state."""
        return np.linalg.solve(bellman_matrix(self.dynamics, log_policy, self.gamma).T, self.start)


def divergence(log_policy: np.ndarray, log_behaviour: np.ndarray) -> np.ndarray:
    """κ(s) = KL(π ‖ μ)."""
    return (np.exp(log_policy) * (log_policy - log_behaviour)).sum(axis=1)


def solve(
    model: Model, log_behaviour: np.ndarray, weights: np.ndarray, guess: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The policy π ∝ μ exp(Q / α) that maximises E Σ γᵗ (r − ακ), and its Q."""
    log_policy = log_behaviour if guess is None else guess
    for _ in range(_MOST_IMPROVEMENTS):
        values = model.action_values(log_policy, weights * divergence(log_policy, log_behaviour))
        advantages = values - values.max(axis=1, keepdims=True)
        before, log_policy = (
            log_policy,
            log_normalized(log_behaviour + advantages / weights[:, None]),
        )
        # Each step squares the error, so the one just taken is far more exact than this.
        if np.abs(np.exp(log_policy) - np.exp(before)).max() < 1e-6:
            break
    return log_policy, values


def hypergradient(
    training: Model,
    held_out: Model,
    log_behaviour: np.ndarray,
    weights: np.ndarray,
    log_policy: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """∂J/∂α(s), where J is the held-out return of what `solve` gave on the training model.

    That policy is optimal, so its own change moves its Q only in the second order. One more step
    of `solve` from it therefore has the gradient of the whole solution. And by the policy gradient
    theorem, J has the gradient of Σₛ ρ(s) Σₐ π(a|s) Qᵛ(s, a), with the held-out ρ and Qᵛ held.
    """
    bellman, q, kl, log_mu, rho_q = map(
        torch.tensor,
        (
            bellman_matrix(training.dynamics, log_policy, training.gamma),
            values,
            divergence(log_policy, log_behaviour),
            log_behaviour,
            held_out.visits(log_policy)[:, None] * held_out.action_values(log_policy),
        ),
    )
    alpha = torch.tensor(weights, requires_grad=True)
    further_costs = torch.linalg.solve(bellman, (alpha - alpha.detach()) * kl)
    q = q - training.gamma * (torch.from_numpy(training.dynamics) @ further_costs)
    policy = (log_mu + q / alpha[:, None]).softmax(1)
    return torch.autograd.grad((policy * rho_q).sum(), alpha)[0].numpy()


class CrossValidation:
    """Gradient ascent on α, with each of two folds serving once for training."""

    def __init__(
        self,
        folds: tuple[Model, Model],
        log_behaviour: np.ndarray,
        episodes: int,
        per_state: bool,
    ) -> None:
        self.folds, self.log_behaviour, self.per_state = folds, log_behaviour, per_state
        self.weights = np.full(len(log_behaviour), max(1 / episodes, LEAST_WEIGHT))
        self._guesses = [log_behaviour, log_behaviour]

    def climb(self, steps: int = HYPER_STEPS, rate: float = 0.01) -> None:
        for _ in range(steps):
            gradient = np.mean([self._gradient(fold).clip(-10, 10) for fold in (0, 1)], axis=0)
            self.weights[:] = np.maximum(self.weights + rate * gradient, LEAST_WEIGHT)

    def log_policy(self, both: Model) -> np.ndarray:
        """Solved on `both` folds: twice the data, so half the weights, or 0 at the floor."""
        weights = np.where(self.weights > LEAST_WEIGHT, self.weights / 2, GREEDY)
        return solve(both, self.log_behaviour, weights)[0]

    def _gradient(self, index: int) -> np.ndarray:
        training, held_out = self.folds[index], self.folds[1 - index]
        solved = solve(training, self.log_behaviour, self.weights, self._guesses[index])
        self._guesses[index] = solved[0]
        gradient = hypergradient(training, held_out, self.log_behaviour, self.weights, *solved)
        return gradient if self.per_state else gradient.sum(keepdims=True)
