"""The ExpertDataset npz of stable-baselines 2, whose flag marks an episode's first step."""

import numpy as np

from ..log import FLAGS, Log
from .names import meaning
from .source import Source


def recognizes(source: Source) -> bool:
    if not {"obs", "actions", "episode_starts"} <= source.names:
        return False
    # With end flags, several environments or indices, the names are someone else's.
    starts = source.arrays("episode_starts")["episode_starts"]
    has_flags = any(meant.role in FLAGS for name in source.names if (meant := meaning(name)))
    return not has_flags and starts.shape[1:] in ((), (1,)) and bool(np.isin(starts, (0, 1)).all())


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
        allowed = 1e-3 * np.bincount(episode, np.abs(rewards.ravel()))
        if sums.shape != stated.shape or (np.abs(sums - stated) > allowed).any():
            log.notes.append("The rewards do not add up to episode_returns. The rewards are used.")
    return log
