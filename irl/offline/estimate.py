"""A policy's return without a simulator, from held-out episodes.

A policy π returns what the data's episodes did, plus the sum along them of A(s, π) − A(s, a): the
worth of having followed π in place of each logged action. The critics are fitted to the held-out
episodes alone, so π cannot have exploited their errors. They are discounted and the return is
not, so the identity holds only roughly.
"""

from dataclasses import replace

import numpy as np
import torch

from ..models.policy import Policy
from ..runtime import limit_threads, progress
from .base import CriticSettings, Diverged
from .critics import Batch, Block, Segments, check_values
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
    steps, usable = min(steps, _MOST_STEPS), problem.usable(held_out)
    # The critics measure actions from one of our own networks, which a user's policy is not.
    reference = policy if type(policy) is Policy else problem.clone(settings.net_arch, seed)
    rng, data = np.random.default_rng(seed), Segments(problem, reference)
    likeliest = data.actions.encode(policy.act(demos.observations), data.behaviour)
    block = Block(settings, data, usable, rng, steps, 1, *problem.value_range())

    def policy_pairs(batch: Batch) -> torch.Tensor:
        return torch.cat([batch.states, likeliest[batch.rows]], 1)

    @torch.no_grad()
    def gain(batch: Batch) -> float:
        logged = block.advantage(torch.cat([batch.states, batch.actions], 1))
        return (block.advantage(policy_pairs(batch)) - logged).mean(0).sum().item()

    with limit_threads(1), progress("Estimating the return", steps) as advance:
        for number in range(1, steps + 1):
            batch = data.sample(usable, rng, settings.batch_size)
            block.update(number, batch, policy_pairs(batch), batch.rewards)
            advance(1)
        try:
            check_values(block.v(batch.states), problem)
        except Diverged:
            return None
        rows = held_out[np.isin(demos.episode[held_out], finished)]
        gains = sum(gain(data.at(part)) for part in np.array_split(rows, len(rows) // _CHUNK + 1))
    total = problem.rewards[rows].sum(dtype=np.float64) + gains
    return float(total * problem.reward_unit / len(finished))
