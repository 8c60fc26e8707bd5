"""Learning from a Learner (Jacq et al., 2019) from samples, for Discrete observations and actions.

A reward r(s) and a first policy π_0 decide every later policy, through π_{k+1} ∝ exp(Q_k / α).
We unroll those steps and maximise the likelihood of each stage's actions:

    Σ_k Σ_{s,a} N_k(s, a) ln π_k(a|s) − reward_penalty ‖r‖₁ − policy_penalty ‖π_0's logits‖²

The L1 norm says that most states pay alike. Without it, seldom visited states take on wild rewards.

Departures: the paper clones each policy and regresses on its logarithm, which is mostly noise for
actions that were seldom taken; and the dynamics are not known here, but counted in the demos.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from gymnasium import spaces
from scipy.special import log_softmax

from ....demos.demos import Demos
from ....demos.spaces import width
from ....errors import OnlookerError
from ...models.soft_mdp import SoftMDP
from ...models.tabular import TabularReward, table_index
from ...runtime import Runtime, limit_threads, progress
from ...settings import check_discount, check_positive
from ..base import Needs, Recovery

_ROUNDING = 0.1  # |r| is sqrt(r² + this²), which has a gradient at zero
_FIRST_DAMPING = 100.0
_LEAST_GAIN = 1e-3
_MOST_MOVES = 1500  # the time grows with the cube of states × actions


@dataclass(frozen=True, kw_only=True)
class TabularLfL:
    needs: ClassVar[Needs] = Needs(stages=2, tabular=True)
    makes_reward: ClassVar[bool] = True

    alpha: float = 0.3  # the entropy weight assumed of the learner
    gamma: float = 0.96
    reward_penalty: float = 0.3
    policy_penalty: float = 10.0  # draws the first policy towards the uniform one
    iterations: int = 100  # at most

    def __post_init__(self) -> None:
        check_positive(self, ["alpha", "reward_penalty", "policy_penalty", "iterations"])
        check_discount(self)

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        seen, taken = demos.observation_space, demos.action_space
        assert isinstance(seen, spaces.Discrete) and isinstance(taken, spaces.Discrete)
        if seen.n * taken.n > _MOST_MOVES:
            raise OnlookerError(
                f"lfl-tabular handles {_MOST_MOVES:,} pairs of a state and an action, not "
                f"{seen.n * taken.n}. Use --method lfl."
            )
        counts, mdp = action_counts(demos), SoftMDP(counted_dynamics(demos), self.gamma, self.alpha)
        with limit_threads(1):
            table = self.maximize(counts, mdp)[: seen.n, None].repeat(taken.n, axis=1)
        summary = {"untried_moves": int((counts.sum(axis=0) == 0).sum())}
        return Recovery(reward=TabularReward(seen, taken, table), summary=summary)

    def maximize(self, counts: np.ndarray, mdp: SoftMDP) -> np.ndarray:
        """r, then π_0's logits, from (stages, states, actions) counts, by damped Fisher scoring.

        Each step divides by α, so the loss is too ill-conditioned for gradients alone.
        """
        _, states, actions = counts.shape
        parameters, damping = np.zeros(states * (1 + actions)), _FIRST_DAMPING
        loss = self.loss(parameters, counts, mdp)
        gradient, curvature = self.derivatives(parameters, counts, mdp)
        with progress("Fitting lfl-tabular", self.iterations) as advance:
            for _ in range(self.iterations):
                advance(1)
                step = np.linalg.solve(curvature + damping * np.eye(len(gradient)), gradient)
                gain = loss - self.loss(parameters - step, counts, mdp)
                if not gain > 0:
                    damping *= 4
                    continue
                parameters, loss, damping = parameters - step, loss - gain, damping / 3
                if gain < _LEAST_GAIN and damping < _FIRST_DAMPING / 1000:
                    break
                gradient, curvature = self.derivatives(parameters, counts, mdp)
        return parameters

    def loss(self, parameters: np.ndarray, counts: np.ndarray, mdp: SoftMDP) -> float:
        rewards, logits = np.split(parameters, [counts.shape[1]])
        log_policies, _ = zip(*_unroll(parameters, len(counts), mdp), strict=True)
        penalty = self.reward_penalty * np.hypot(rewards, _ROUNDING).sum()
        return penalty + self.policy_penalty * logits @ logits - (counts * log_policies).sum()

    def derivatives(
        self, parameters: np.ndarray, counts: np.ndarray, mdp: SoftMDP
    ) -> tuple[np.ndarray, np.ndarray]:
        """The loss's gradient, and its curvature with the Fisher matrix for the likelihood's."""
        stages, states, actions = counts.shape
        stiffness = np.full(len(parameters), 2 * self.policy_penalty, float)
        stiffness[:states] = self.reward_penalty / np.hypot(parameters[:states], _ROUNDING)
        gradient, curvature = stiffness * parameters, np.diag(stiffness)
        # Slopes have the parameters on their last axis.
        reward_slopes, logit_slopes = np.split(np.eye(len(parameters)), [states])
        logit_slopes = logit_slopes.reshape(states, actions, -1)
        for seen, (log_policy, values) in zip(
            counts, _unroll(parameters, stages, mdp), strict=True
        ):
            policy = np.exp(log_policy)
            slopes = logit_slopes - policy[:, None] @ logit_slopes  # of ln π_k
            rows, expected = slopes.reshape(seen.size, -1), seen.sum(axis=1, keepdims=True) * policy
            gradient -= seen.ravel() @ rows
            curvature += rows.T * expected.ravel() @ rows
            gains = policy * (values - mdp.alpha * log_policy)
            paid_slopes = reward_slopes + (gains[:, None] @ slopes)[:, 0]
            value_slopes = np.linalg.solve(mdp.bellman_matrix(log_policy), paid_slopes)
            logit_slopes = mdp.gamma / mdp.alpha * mdp.dynamics @ value_slopes
        return gradient, curvature


def action_counts(demos: Demos) -> np.ndarray:
    """N_k(s, a), shape (stages, states, actions)."""
    counts = np.zeros((demos.stages, width(demos.observation_space), width(demos.action_space)))
    stage = np.unique(demos.stage, return_inverse=True)[1]
    np.add.at(counts, (stage, *table_index(demos.transitions(), demos.action_space)), 1)
    return counts


def counted_dynamics(demos: Demos) -> np.ndarray:
    """P(s'|s, a) as observed. A move that was never tried is taken to stay put."""
    states, actions = width(demos.observation_space), width(demos.action_space)
    outcomes = np.zeros((states, actions, states + 1))  # the last one is termination
    reached = np.where(demos.terminated, states, demos.next_observations.argmax(axis=1))
    index = *table_index(demos.transitions(), demos.action_space), reached
    np.add.at(outcomes, index, demos.has_next | demos.terminated)
    outcomes += ~outcomes.any(axis=2, keepdims=True) * np.eye(states, states + 1)[:, None]
    return (outcomes / outcomes.sum(axis=2, keepdims=True))[:, :, :-1]


def _unroll(
    parameters: np.ndarray, stages: int, mdp: SoftMDP
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """ln π_k and Q_k of each stage."""
    states = len(mdp.dynamics)
    rewards, logits = parameters[:states, None], parameters[states:].reshape(states, -1)
    for _ in range(stages):
        log_policy = log_softmax(logits, axis=1)
        action_values = mdp.action_values(rewards, log_policy)
        yield log_policy, action_values
        logits = action_values / mdp.alpha
