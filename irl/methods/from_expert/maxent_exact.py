"""Maximum-causal-entropy inverse RL where the dynamics are known.

The reward has one number for each state that a step starts in, and one for each state in which a
step can terminate. It maximises Σ N(s, a) ln π_r(a|s), where π_r is soft-optimal. So every step of
the demos counts alike, and not only the first few of each episode.
"""

from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from scipy.optimize import minimize
from torch import Tensor

from ....demos.demos import Demos
from ....demos.spaces import width
from ...envs.task import Task
from ...models.endings import Endings
from ...models.soft_mdp import SoftMDP
from ...models.tabular import MOST_STATES, TabularReward, table_index, tabular_policy
from ...runtime import limit_threads
from ..base import Recovery

_RIDGE = 1e-7  # keeps the reward of a state that the expert avoids finite


class Dynamics(NamedTuple):
    ongoing: np.ndarray  # (states, actions, states) P(s'|s, a) of the steps that end nothing
    terminal: np.ndarray  # the same of those that terminate
    start: np.ndarray  # (states,) probabilities


def listed_dynamics(task: Task) -> Dynamics | None:
    """If the task lists them as FrozenLake does. The rewards in its table are not read."""
    states, actions = task.observation_space, task.action_space
    if not (isinstance(states, spaces.Discrete) and isinstance(actions, spaces.Discrete)):
        return None
    with task.make() as env:
        table = getattr(env.unwrapped, "P", None)
        start = getattr(env.unwrapped, "initial_state_distrib", None)
    if table is None or start is None or not len(start) == width(states) <= MOST_STATES:
        return None
    both = np.zeros((2, width(states), width(actions), width(states)))
    for state, action in np.ndindex(width(states), width(actions)):
        for probability, next_state, _, terminated in table[state][action]:
            both[int(terminated), state, action, next_state] += probability
    return Dynamics(both[0], both[1], np.asarray(start, float))


def likelihood_loss(rewards: Tensor, shares: Tensor, dynamics: Tensor, mdp: SoftMDP) -> Tensor:
    """The mean −ln π_r of the expert's `shares` of (state, action), for a table of rewards.

    The soft-optimal policy maximises V, so holding it fixed leaves V's gradient as it is.
    """
    log_policy = torch.from_numpy(mdp.plan(rewards.detach().cpu().numpy())).to(rewards.device)
    policy = log_policy.exp()
    moves = (policy[:, None] @ dynamics)[:, 0]
    bellman = torch.eye(len(moves), dtype=moves.dtype, device=moves.device) - mdp.gamma * moves
    values = torch.linalg.solve(bellman, (policy * (rewards - log_policy)).sum(dim=1))
    q_values = rewards + mdp.gamma * (dynamics @ values)
    return -(shares * q_values.log_softmax(dim=1)).sum()


def fit_exactly(demos: Demos, listed: Dynamics, gamma: float, device: str = "cpu") -> Recovery:
    mdp, counts = SoftMDP(listed.ongoing, gamma, 1.0), np.zeros(listed.ongoing.shape[:2])
    np.add.at(counts, table_index(demos.transitions(), demos.action_space), 1)
    n_states, ends = len(counts), np.flatnonzero(listed.terminal.any(axis=(0, 1)))
    arrays = counts / demos.steps, listed.ongoing, listed.terminal[:, :, ends]
    shares, dynamics, terminal = (torch.tensor(each).to(device) for each in arrays)

    def expected_rewards(weights: Tensor) -> Tensor:
        return weights[:n_states, None] + terminal @ weights[n_states:]

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.tensor(flat).to(device).requires_grad_()
        loss = likelihood_loss(expected_rewards(weights), shares, dynamics, mdp)
        loss = loss + _RIDGE / 2 * weights.dot(weights)
        return loss.item(), torch.autograd.grad(loss, weights)[0].cpu().numpy()

    with limit_threads(1):
        options = {"ftol": 1e-14, "gtol": 1e-8, "maxiter": 2000}
        first = np.zeros(n_states + len(ends))
        found = minimize(loss_and_gradient, first, method="L-BFGS-B", jac=True, options=options).x
        log_policy = mdp.plan(expected_rewards(torch.tensor(found).to(device)).cpu().numpy())
        longest = int(np.unique(demos.episode, return_counts=True)[1].max())
        visits = visit_shares(mdp, log_policy, listed.start, longest)
    both = demos.observation_space, demos.action_space
    reward = TabularReward(*both, found[:n_states, None].repeat(width(both[1]), axis=1))
    if len(ends):
        # Adding c to each step and γ c / (1 − γ) to each ending changes no policy. The choice of c
        # makes undiscounted sums agree. If the expert mostly ends, its steps earn zero on average,
        # so that the ending decides, and no failure gains by being quick. Else they all earn.
        usual, visited = found[:n_states], counts.sum(axis=1)
        finishes = 2 * demos.terminated.sum() > demos.ended.sum()
        shift = -float(np.average(usual, weights=visited) if finishes else usual[visited > 0].min())
        values = found[n_states:] + gamma / (1 - gamma) * shift
        reward.set_endings(Endings.of_states(ends, values), shift)
    return Recovery(
        reward=reward,
        clone=tabular_policy(*both, log_policy),
        summary={"visit_error": float(np.abs(visits - counts.sum(axis=1) / demos.steps).max())},
    )


def visit_shares(mdp: SoftMDP, log_policy: np.ndarray, start: np.ndarray, steps: int) -> np.ndarray:
    """The share of an episode of at most `steps` that the policy spends in each state."""
    moves, total = np.einsum("sa,sat->st", np.exp(log_policy), mdp.dynamics), np.zeros(len(start))
    for _ in range(steps):
        total, start = total + start, start @ moves
    return total / total.sum()
