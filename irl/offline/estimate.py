"""A policy's return without a simulator, from held-out episodes.

A policy π returns what the data's episodes did, plus the sum along them of A(s, π) − A(s, a): the
worth of having followed π in place of each logged action. The critics are fitted to the held-out
episodes alone, so π cannot have exploited their errors. They are discounted and the return is
not, so the identity holds only roughly.
"""

from dataclasses import replace

import numpy as np

from ..models.policy import Policy
from ..runtime import progress
from .actors import actions_for
from .critics import Batch, Block, CriticSettings, Diverged, check_values, pair
from .problem import Problem

_MOST_STEPS = 10_000
_CHUNK = 2048


def estimate_return(
    policy: Policy, problem: Problem, settings: CriticSettings, steps: int, seed: int
) -> float | None:
    """Of the likeliest actions. None if no held-out episode ends, or if the values diverge."""
    demos, held_out = problem.demos, problem.held_out
    finished = np.unique(demos.episode[held_out][demos.ended[held_out]])
    if not len(finished):
        return None
    # Fewer steps than the training took, so the values must travel further in each.
    settings = replace(settings, pessimism=0.0, tau=min(4 * settings.tau, 1))
    rng, actions = np.random.default_rng(seed), actions_for(policy, policy, demos)
    data = Batch.of(problem, policy, actions)
    likeliest = actions.encode(policy.act(demos.observations), policy.network(data.states))
    tried = pair(data.states, likeliest[None])
    usable = problem.usable(held_out)
    steps = min(steps, _MOST_STEPS)
    block = Block(settings, data, usable, rng, steps, 1, *problem.value_range())
    with progress("Estimating the return", steps) as advance, np.errstate(all="ignore"):
        for number in range(1, steps + 1):
            rows = usable[rng.integers(len(usable), size=settings.batch_size)]
            batch = data.select(rows)
            block.update(number, rows, batch, tried[rows], batch.rewards, 0.0)
            advance(1)
    try:
        check_values(block.v(batch.states), problem)
    except Diverged:
        return None
    rows = held_out[np.isin(demos.episode[held_out], finished)]
    gain = sum(
        (block.advantage(tried[part]) - block.advantage(data.pairs[part]))
        .mean(axis=0)
        .sum(dtype=np.float64)
        for part in np.array_split(rows, len(rows) // _CHUNK + 1)
    )
    total = problem.rewards[rows].sum(dtype=np.float64) + gain
    return float(total * problem.reward_unit / len(finished))
