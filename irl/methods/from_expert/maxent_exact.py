"""Maximum-causal-entropy inverse RL where the dynamics are known, with one reward for each state.

Maximises Σ N(s, a) ln π_r(a|s), where π_r is soft-optimal. The gradient is the expert's visits less
π_r's discounted visits, with π_r started wherever the expert was. So every step of the demos counts
alike, and not only the first few of each episode.
"""

import numpy as np
from gymnasium import spaces
from scipy.optimize import minimize

from ....demos.demos import Demos
from ....demos.spaces import width
from ...envs.task import Task
from ...models.soft_mdp import SoftMDP
from ...models.tabular import MOST_STATES, TabularReward, table_index, tabular_policy
from ...runtime import limit_threads
from ..base import Recovery

_RIDGE = 1e-7  # keeps the reward of a state that the expert avoids finite


def listed_dynamics(task: Task) -> tuple[np.ndarray, np.ndarray] | None:
    """P(s'|s, a) and the start states' chances, if the task lists them as FrozenLake does."""
    seen, taken = task.observation_space, task.action_space
    with task.make() as env:
        table = getattr(env.unwrapped, "P", None)
        start = getattr(env.unwrapped, "initial_state_distrib", None)
    finite = isinstance(seen, spaces.Discrete) and isinstance(taken, spaces.Discrete)
    if table is None or start is None or not finite or not len(start) == width(seen) <= MOST_STATES:
        return None
    dynamics = np.zeros((width(seen), width(taken), width(seen)))
    for state, action in np.ndindex(width(seen), width(taken)):
        for chance, reached, _, terminated in table[state][action]:
            dynamics[state, action, reached] += chance * (not terminated)
    return dynamics, np.asarray(start, float)


def fit_exactly(demos: Demos, dynamics: np.ndarray, start: np.ndarray, gamma: float) -> Recovery:
    mdp, shares = SoftMDP(dynamics, gamma, 1.0), np.zeros(dynamics.shape[:2])
    np.add.at(shares, table_index(demos.transitions(), demos.action_space), 1 / demos.steps)
    with limit_threads(1):
        options = {"ftol": 1e-14, "gtol": 1e-8, "maxiter": 2000}
        first = np.zeros(len(start))
        rewards = minimize(loss, first, (shares, mdp), "L-BFGS-B", jac=True, options=options).x
        log_policy = mdp.plan(rewards[:, None])
        longest = int(np.unique(demos.episode, return_counts=True)[1].max())
        error = np.abs(visit_shares(mdp, log_policy, start, longest) - shares.sum(axis=1)).max()
    both = demos.observation_space, demos.action_space
    return Recovery(
        reward=TabularReward(*both, rewards[:, None].repeat(width(both[1]), axis=1)),
        clone=tabular_policy(*both, log_policy),
        summary={"visit_error": float(error)},
    )


def loss(rewards: np.ndarray, shares: np.ndarray, mdp: SoftMDP) -> tuple[float, np.ndarray]:
    """The mean −ln likelihood of the expert's `shares` of (state, action), and its gradient."""
    log_policy, visits = mdp.plan(rewards[:, None]), shares.sum(axis=1)
    starts = visits - mdp.gamma * np.einsum("sa,sat->t", shares, mdp.dynamics)
    expected = np.linalg.solve(mdp.bellman_matrix(log_policy).T, starts)
    value = _RIDGE / 2 * rewards @ rewards - (shares * log_policy).sum()
    return value, expected - visits + _RIDGE * rewards


def visit_shares(mdp: SoftMDP, log_policy: np.ndarray, start: np.ndarray, steps: int) -> np.ndarray:
    """The share of an episode of at most `steps` that the policy spends in each state."""
    moves, total = np.einsum("sa,sat->st", np.exp(log_policy), mdp.dynamics), np.zeros(len(start))
    for _ in range(steps):
        total, start = total + start, start @ moves
    return total / total.sum()
