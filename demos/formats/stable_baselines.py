"""The ExpertDataset npz of stable-baselines 2, whose flag marks an episode's first step."""

import numpy as np

from ..log import Log
from .source import Source


def recognizes(source: Source) -> bool:
    return {"obs", "actions", "episode_starts"} <= source.names


def read(source: Source) -> Log:
    arrays = source.arrays("obs", "actions", "rewards", "episode_starts", "episode_returns")
    starts = arrays["episode_starts"].ravel().astype(bool)
    episode = np.cumsum(starts) - starts[:1].sum()
    rewards = arrays.get("rewards")
    log = Log(
        observations=arrays["obs"], actions=arrays["actions"], rewards=rewards, episode=episode
    )
    if rewards is not None and rewards.size == len(episode) and "episode_returns" in arrays:
        sums, stated = np.bincount(episode, rewards.ravel()), arrays["episode_returns"].ravel()
        if sums.shape != stated.shape or not np.allclose(sums, stated, rtol=1e-3, atol=1e-3):
            log.notes.append("The rewards do not add up to episode_returns. The rewards are used.")
    return log
