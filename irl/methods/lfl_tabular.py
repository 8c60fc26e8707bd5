"""Learning from a Learner (Jacq et al., 2019) from samples, for Discrete observations and actions.

A reward r(s) and a first policy π_0 decide every later policy, through π_{k+1} ∝ exp(Q_k / α).
We unroll those steps and maximise the likelihood of each stage's actions:

    Σ_k Σ_{s,a} N_k(s, a) ln π_k(a|s) − reward_penalty ‖r‖₁ − policy_penalty ‖π_0's logits‖²

The L1 norm says that most states pay alike. Without it, seldom visited states take on wild rewards.

Departures: the paper clones each policy and regresses on its logarithm, which is mostly noise for
actions that were seldom taken; and the dynamics are not known here, but counted in the demos.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from gymnasium import spaces
from scipy.optimize import minimize
from scipy.special import log_softmax

from ...demos.demos import Demos
from ...demos.spaces import describe, width
from ...errors import OnlookerError
from ..models.soft_mdp import SoftMDP
from ..models.tabular import TabularReward, table_index
from ..runtime import Runtime, limit_threads, progress
from ..settings import check_discount, check_positive
from .base import Needs, Recovery

_ROUNDING = 0.1  # |r| is sqrt(r² + this²), which has a gradient at zero
# The loss is so ill-conditioned that full BFGS is worth its cost, up to this many parameters.
_MOST_FOR_BFGS = 500


@dataclass(frozen=True, kw_only=True)
class TabularLfL:
    needs: ClassVar[Needs] = Needs(stages=2)
    makes_reward: ClassVar[bool] = True

    alpha: float = 0.3  # the entropy weight assumed of the learner
    gamma: float = 0.96
    reward_penalty: float = 0.3
    policy_penalty: float = 10.0  # draws the first policy towards the uniform one
    iterations: int = 600  # at most

    def __post_init__(self) -> None:
        check_positive(self, ["alpha", "reward_penalty", "policy_penalty", "iterations"])
        check_discount(self)

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        seen, taken = demos.observation_space, demos.action_space
        if not (isinstance(seen, spaces.Discrete) and isinstance(taken, spaces.Discrete)):
            raise OnlookerError(
                f"lfl-tabular needs Discrete observations and actions, not {describe(seen)} and "
                f"{describe(taken)}. Use --method lfl."
            )
        counts = action_counts(demos)
        with limit_threads(1):
            table = self.likeliest_reward(counts, counted_dynamics(demos))
        summary = {"untried_moves": int((counts.sum(axis=0) == 0).sum())}
        return Recovery(reward=TabularReward(seen, taken, table), summary=summary)

    def likeliest_reward(self, counts: np.ndarray, dynamics: np.ndarray) -> np.ndarray:
        """A (states, actions) table, from (stages, states, actions) counts."""
        _, states, actions = counts.shape
        start = np.zeros(states * (1 + actions))
        with progress("Fitting lfl-tabular", self.iterations) as advance:
            found = minimize(
                self.loss,
                start,
                (counts, SoftMDP(dynamics, self.gamma, self.alpha)),
                "BFGS" if len(start) <= _MOST_FOR_BFGS else "L-BFGS-B",
                jac=True,
                callback=lambda _: advance(1),
                options={"maxiter": self.iterations, "gtol": 0.01},
            )
        return found.x[:states, None].repeat(actions, axis=1)

    def loss(
        self, parameters: np.ndarray, counts: np.ndarray, mdp: SoftMDP
    ) -> tuple[float, np.ndarray]:
        """Minus the objective, and its gradient. `parameters` holds r, then π_0's logits."""
        _, states, actions = counts.shape
        rewards, logits = parameters[:states, None], parameters[states:].reshape(states, actions)
        log_policies, action_values = [log_softmax(logits, axis=1)], []
        for _ in counts[1:]:
            action_values.append(mdp.action_values(rewards, log_policies[-1]))
            log_policies.append(log_softmax(action_values[-1] / mdp.alpha, axis=1))
        policies = np.exp(log_policies)

        # Backwards through the steps. `slope` is the likelihood's gradient in π_k's logits.
        slope, reward_slope = _through_softmax(counts[-1], policies[-1]), np.zeros(states)
        for k in reversed(range(len(action_values))):
            value_slope = mdp.gamma / mdp.alpha * np.tensordot(slope, mdp.dynamics)
            paid_slope = np.linalg.solve(mdp.bellman_matrix(log_policies[k]).T, value_slope)
            reward_slope += paid_slope
            gains = policies[k] * (action_values[k] - mdp.alpha * log_policies[k])
            slope = _through_softmax(counts[k] + paid_slope[:, None] * gains, policies[k])

        sizes = np.hypot(rewards, _ROUNDING)
        penalty = self.reward_penalty * sizes.sum() + self.policy_penalty * (logits**2).sum()
        gradient = np.append(
            self.reward_penalty * rewards / sizes - reward_slope[:, None],
            2 * self.policy_penalty * logits - slope,
        )
        return penalty - (counts * log_policies).sum(), gradient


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


def _through_softmax(slope: np.ndarray, policy: np.ndarray) -> np.ndarray:
    """A gradient in ln π as one in π's logits."""
    return slope - policy * slope.sum(axis=1, keepdims=True)
