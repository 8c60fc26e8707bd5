"""Where the episodes of a log begin and end, and why they end."""

from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from .log import Log


class Episodes(NamedTuple):
    ids: np.ndarray  # (N,) counted from 0 in the order in which they begin
    terminated: np.ndarray
    truncated: np.ndarray


def find_episodes(log: Log, limit: int | None) -> Episodes:
    """The episodes of a log with flat rows and boolean flags. Assumptions go to its notes."""
    steps = len(log.actions)
    flags = [flag for flag in (log.terminated, log.truncated, log.done) if flag is not None]
    flagged = np.logical_or.reduce(flags) if flags else np.zeros(steps, bool)
    if log.episode is not None:
        ids = _from_labels(log, flagged)
    else:
        ids = _from_order(log, flagged, bool(flags))
    knows_time_outs = log.truncated is not None or log.done is not None
    if limit and log.episode is None and not knows_time_outs:
        ids = _cut_at(limit, ids, log.notes)
    elif log.episode is None and not flags and not ids.any():
        log.notes.append(
            "No episode ends are marked, so all steps count as one episode. "
            "If episodes have a fixed length, --set episode_steps=N cuts them."
        )

    last = successors(ids) < 0
    lengths = np.bincount(ids)[ids]
    terminated = np.zeros(steps, bool) if log.terminated is None else log.terminated
    truncated = np.zeros(steps, bool) if log.truncated is None else log.truncated
    if log.done is not None:
        unexplained = log.done & ~terminated & ~truncated
        if log.episode is not None:
            unexplained |= last & ~flagged
    elif log.terminated is not None and log.truncated is not None:
        return Episodes(ids, terminated, truncated)
    elif log.episode is not None:
        unexplained = last & ~flagged
    elif not flags:
        # The end of a file is no sign that the last of several episodes ended.
        unexplained = last.copy()
        unexplained[-1] = not ids.any() or lengths[-1] >= (limit or lengths.max())
        if not ids.any():
            return Episodes(ids, terminated, unexplained)
    else:
        unexplained = last & ~flagged & (lengths == limit)
    if not unexplained.any():
        return Episodes(ids, terminated, truncated)

    if log.terminated is not None:
        log.notes.append("Episodes that end without termination are taken for time-outs.")
        early = np.zeros(steps, bool)
    elif log.truncated is not None:
        log.notes.append("Episodes that end without a time-out are taken for terminations.")
        early = unexplained
    else:
        early = unexplained & (lengths < _time_limit(lengths[last], limit, log.notes))
    return Episodes(ids, terminated | early, truncated | (unexplained & ~early))


def successors(ids: np.ndarray) -> np.ndarray:
    """(N,) the row of each step's next step in its episode, or −1."""
    order = np.argsort(ids, kind="stable")
    same = np.diff(ids[order]) == 0
    following = np.full(len(ids), -1)
    following[order[:-1][same]] = order[1:][same]
    return following


def by_first_appearance(labels: np.ndarray) -> np.ndarray:
    _, first, index = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[index]


def _runs(ends: np.ndarray) -> np.ndarray:
    return np.cumsum(ends) - ends


def _from_labels(log: Log, flagged: np.ndarray) -> np.ndarray:
    assert log.episode is not None
    ids = by_first_appearance(log.episode)
    if log.stage is not None and not flagged.any():
        firsts = np.unique(log.stage, return_index=True)[1]
        if len(firsts) > 1 and not ids[firsts].any() and (log.stage[ids == 1] == 0).any():
            log.notes.append("Episode numbers start again in every stage.")
            ids = log.stage * len(ids) + ids
    # A label that goes on after an end flag has been used again.
    order = np.argsort(ids, kind="stable")
    split = np.empty_like(ids)
    split[order] = _runs(flagged[order] | np.append(np.diff(ids[order]) != 0, True))
    return by_first_appearance(split)


def _from_order(log: Log, flagged: np.ndarray, has_flags: bool) -> np.ndarray:
    if log.next_observations is None or len(log.observations) != len(flagged):
        return _runs(flagged)
    jumps = np.append((log.next_observations[:-1] != log.observations[1:]).any(axis=1), False)
    jumps &= ~flagged
    if log.has_next is not None:
        jumps &= log.has_next
    if not jumps.any():
        return _runs(flagged)
    ids = _joined(log, flagged | jumps, flagged)
    rejoined = (flagged | jumps)[:-1].sum() - ids.max()
    # Two stages of parallel environments rejoin half of their pieces; chance rejoins far fewer.
    if rejoined >= jumps.sum() / 3:
        log.notes.append(
            "The rows come from parallel environments. Episodes were joined where a next "
            "observation reappears as an observation."
        )
        return ids
    if not has_flags and jumps.mean() < 0.5:
        log.notes.append(
            "No episode ends are marked. One is assumed wherever the next observation differs "
            "from the following row."
        )
        return _runs(jumps)
    log.notes.append(
        f"At {jumps.sum()} steps, first at row {jumps.argmax()}, the next observation is not the "
        "following row, though no episode ends there."
    )
    return _runs(flagged)


def _joined(log: Log, breaks: np.ndarray, flagged: np.ndarray) -> np.ndarray:
    """Episode ids, where a piece continues the earliest open one that led to its first row."""
    assert log.next_observations is not None
    lasts = np.append(np.flatnonzero(breaks[:-1]), len(breaks) - 1)
    waiting: dict[bytes, deque[int]] = defaultdict(deque)
    pieces, first, count = [], 0, 0
    for last in lasts.tolist():
        key = log.observations[first].tobytes()
        if key in waiting:
            episode = waiting[key].popleft()
            if not waiting[key]:
                del waiting[key]
        else:
            episode, count = count, count + 1
        pieces.append(episode)
        if not flagged[last]:
            waiting[log.next_observations[last].tobytes()].append(episode)
        first = last + 1
    return np.repeat(pieces, np.diff(lasts, prepend=-1))


def _cut_at(limit: int, ids: np.ndarray, notes: list[str]) -> np.ndarray:
    lengths = np.bincount(ids)
    if lengths.max() <= limit:
        return ids
    notes.append(
        f"Time-outs are not marked, so an episode is assumed to end after {limit} steps. "
        "Change that with --set episode_steps=N."
    )
    position = np.empty_like(ids)
    starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
    position[np.argsort(ids, kind="stable")] = np.arange(len(ids)) - starts
    return by_first_appearance(ids * len(ids) + position // limit)


def _time_limit(lengths: np.ndarray, known: int | None, notes: list[str]) -> int:
    """The length from which an end counts as a time-out."""
    longest = int(lengths.max())
    limit = known or (longest if (lengths == longest).sum() > 1 else 0)
    reading = (
        f"Episodes of {limit} steps{'' if known else ', the longest,'} are taken for time-outs, "
        "and shorter ones for terminations."
        if limit
        else "With no time limit known, every end is taken for a time-out."
    )
    notes.append(f"The data does not tell termination from time-out. {reading}")
    return limit
