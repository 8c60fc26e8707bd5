"""Fitted Q evaluation on the held-out episodes, whose errors a policy cannot have exploited.

A policy π returns what the log's episodes did, plus the sum along them of A(s, π) − A(s, a): the
gain from following π in place of each logged action. The critics are discounted and the return is
not, and they know only the logged states, so the sum tends to fall short of the true difference.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from ..envs.actors import Actor
from ..models.policy import Policy
from .base import CriticSettings, Diverged
from .critics import Batch, Block, Segments, check_values
from .problem import Problem

_CHUNK = 2048
_CRITICS = CriticSettings(n_critics=3, pessimism=0.0, tau=0.08)  # values travel far in few steps


def fitted_returns(
    actors: Sequence[Actor],
    clone: Policy,
    problem: Problem,
    steps: int,
    seed: int,
    advance: Callable[[int], None],
) -> np.ndarray | None:
    """Each actor's return, shape (actors, members, episodes), by the first one's Q.

    None if no held-out episode ends, or if the values diverge.
    """
    demos, held_out = problem.demos, problem.held_out
    finished = np.unique(demos.episode[held_out][demos.ended[held_out]])
    if not len(finished):
        return None
    rng, data = np.random.default_rng(seed), Segments(problem, clone)
    usable = problem.usable(held_out)
    codes = [data.actions.encode(actions_along(x, problem), data.behaviour) for x in actors]
    block = Block(_CRITICS, data, usable, rng, steps, 1, *problem.value_range())

    def pairs(batch: Batch, actions: torch.Tensor) -> torch.Tensor:
        return torch.cat([batch.states, actions[batch.rows]], 1)

    @torch.no_grad()
    def gains(batch: Batch) -> np.ndarray:
        logged = block.advantage(torch.cat([batch.states, batch.actions], 1))
        own = torch.stack([block.advantage(pairs(batch, each)) for each in codes])
        return (own - logged).squeeze(3).cpu().numpy()

    for number in range(1, steps + 1):
        batch = data.sample(usable, rng, _CRITICS.batch_size)
        block.update(number, batch, pairs(batch, codes[0]), batch.rewards)
        advance(1)
    try:
        check_values(block.v(batch.states), problem)
    except Diverged:
        return None
    rows = held_out[np.isin(demos.episode[held_out], finished)]
    parts = np.array_split(rows, len(rows) // _CHUNK + 1)
    by_step = np.concatenate([gains(data.at(part)) for part in parts], 2, dtype=np.float64)
    firsts = np.flatnonzero(problem.age[rows] == 0)
    return np.add.reduceat(problem.rewards[rows] + by_step, firsts, 2) * problem.reward_unit


def actions_along(actor: Actor, problem: Problem) -> np.ndarray:
    """The logged actions, with the actor's own in the held-out episodes.

    It sees each episode in order, since it may have a memory. Short episodes share a lane.
    """
    rows, actions = problem.held_out, problem.demos.actions.copy()
    age = problem.age[rows]
    lane = (np.arange(len(rows)) - age) // (age.max() + 1)
    firsts, lengths = np.unique(lane, return_index=True, return_counts=True)[1:]
    for time in range(lengths.max()):
        now, live = rows[firsts + np.minimum(time, lengths - 1)], time < lengths
        actions[now[live]] = actor(problem.demos.observations[now], problem.age[now] == 0)[live]
    return actions
