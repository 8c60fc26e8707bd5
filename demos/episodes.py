"""Where the episodes of a log begin and end, and why they end."""

from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from .log import Log, by_first_appearance, positions, predecessors, successors
from .motion import Motion, jumps

_CHANGE = "If the time limit was another, pass --set episode_steps=N."


class Limit(NamedTuple):
    steps: int | None
    is_stated: bool  # for this recording, and not only by the task that it is read for


class Episodes(NamedTuple):
    ids: np.ndarray  # (N,) counted from 0 in the order in which they begin
    terminated: np.ndarray
    truncated: np.ndarray


def find_episodes(log: Log, limit: Limit) -> Episodes:
    """The episodes of a log with flat rows and boolean flags. Assumptions go to its notes."""
    ids = split(log)
    has_flags = any(flag is not None for flag in (log.terminated, log.truncated, log.done))
    is_labelled = log.episode is not None
    if log.exact:
        assert log.terminated is not None and log.truncated is not None
        return Episodes(ids, log.terminated, log.truncated)
    if limit.steps and not is_labelled and log.breaks is None:
        ids = _cut_at(limit.steps, ids, log)
    elif not is_labelled and not has_flags and ids.max() == log.streams.max():
        whose = "" if log.stream is None else " of an environment"
        log.notes.append(
            f"No episode ends are marked, so all steps{whose} count as one episode. "
            "If episodes have a fixed length, --set episode_steps=N cuts them."
        )
    longest = int(np.bincount(ids).max())
    if limit.steps and longest > limit.steps:
        hint = " One row more than steps may mean a dummy action: see the setting dummy_action."
        log.notes.append(
            f"The longest episode has {longest} steps, but the time limit is {limit.steps}. Check "
            f"the end flags. {_CHANGE}{hint if longest == limit.steps + 1 else ''}"
        )
    return Episodes(ids, *_causes(log, ids, limit))


def split(log: Log) -> np.ndarray:
    """(N,) episode ids, from all that the log shows but the time limit."""
    stops = log.flagged if log.breaks is None else log.flagged | log.breaks
    if log.episode is not None:
        return _from_labels(log, stops)
    found = jumps(log, successors(log.streams)) & ~stops
    if not found.any():
        return cut(log.streams, stops)
    if log.stream is None:
        ids = _joined(log, stops | found, stops)
        rejoined = (stops | found)[:-1].sum() - ids.max()
        # Two stages of parallel environments rejoin half of their pieces; chance rejoins far fewer.
        if rejoined >= found.sum() / 3:
            log.notes.append(
                "The rows come from parallel environments. Episodes were joined where a next "
                "observation reappears as an observation."
            )
            return ids
    is_rare = found.mean() < 0.5
    log.notes.append(
        f"At {found.sum()} steps, first at row {found.argmax()}, the next observation is not the "
        "following row, though no flag is set. "
        + (
            "An episode is assumed to stop there, as at a time-out that was left out, or at the "
            "seam of a replay buffer."
            if is_rare
            else "The rows may be shuffled: then episodes and returns mean nothing."
        )
    )
    return cut(log.streams, stops | found if is_rare else stops)


def holds_one_episode_a_stream(log: Log, limit: int | None) -> bool:
    following = successors(log.streams)
    stops = log.flagged if log.breaks is None else log.flagged | log.breaks
    if ((stops | jumps(log, following)) & (following >= 0)).any():
        return False
    if not limit or len(log.observations) != log.steps:
        return True
    rows = np.flatnonzero((positions(log.streams) % limit == limit - 1) & (following >= 0))
    return not rows.size or not (motion := Motion(log)).is_reset(
        motion.typical(rows, following[rows])
    )


def _causes(log: Log, ids: np.ndarray, limit: Limit) -> tuple[np.ndarray, np.ndarray]:
    """Which steps terminate, and which time out."""
    never = np.zeros(log.steps, bool)
    terminated, truncated, done = (
        never if flag is None else flag for flag in (log.terminated, log.truncated, log.done)
    )
    last, lengths = successors(ids) < 0, np.bincount(ids)[ids]
    unflagged = last & ~log.flagged
    # That a log stops is no sign that its last episode ended.
    at_stop = unflagged & (successors(log.streams) < 0) & (log.episode is None)
    steps = _evident_limit(log, ids, last & ~at_stop, limit)
    at_limit = last & (lengths == steps)
    if log.wrapped and not truncated.any():
        headless = last & np.isin(ids, ids[predecessors(log.streams) < 0])
        others = last & ~headless & ~at_stop
        if at_limit[others].mean() > 0.5 if others.any() else log.truncated is None:
            at_limit |= headless & ~at_stop
    terminated, truncated = _without_time_outs(log, terminated, truncated, at_limit, steps)
    if not steps and not truncated.any():
        _doubt_terminations(log, lengths[terminated], lengths.max())

    # Unflagged ends count as ends, except where the flags could have said so and did not.
    stopped = unflagged & ~at_stop
    if log.terminated is None and log.truncated is None and log.done is None:
        if not ids.any() and log.episode is None:
            return never, last
        stopped |= at_stop & (lengths >= (limit.steps or lengths.max()))
    elif log.done is not None and log.episode is not None:
        stopped &= not done.any()
    elif log.truncated is None:
        stopped |= at_stop & (lengths == lengths[stopped].max(initial=0))
    elif log.terminated is not None or log.done is not None:
        stopped = never
    timed_out = unflagged & at_limit
    unexplained = done & ~terminated & ~truncated

    if log.terminated is not None:
        timed_out |= stopped | unexplained
        if timed_out.any():
            log.notes.append("Episodes that end without termination are taken for time-outs.")
        return terminated, truncated | timed_out
    if log.done is None:
        unexplained = stopped
    else:
        timed_out |= stopped  # whose flag is unset, so they did not terminate
    if log.truncated is not None and (truncated.any() or not unexplained[at_limit].any()):
        early = unexplained & ~(at_limit & (log.done is None))
        if early.any():
            log.notes.append("Episodes that end without a time-out are taken for terminations.")
    elif unexplained.any():
        least = _time_limit(lengths[last], steps, log.notes)
        early = unexplained & (lengths < least) & ~at_limit
    else:
        early = never
    return early, truncated | timed_out | (unexplained & ~early)


def _without_time_outs(
    log: Log, terminated: np.ndarray, truncated: np.ndarray, at_limit: np.ndarray, steps: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Many logs set their flag of termination at every end."""
    if (truncated & ~terminated).any():
        return terminated, truncated  # this one does not, so a step may truly be both
    is_lone = (terminated & at_limit).sum() == 1 < terminated.sum()
    if is_lone and log.truncated is not None and not (truncated & ~at_limit).any():
        log.notes.append(
            "One episode terminates just at the time limit, and is taken at its word. If that is "
            "only a time-out, clear its flag of termination."
        )
        return terminated, truncated
    # With no limit known, time-outs that are all terminations as well are evidence enough.
    is_evident = (truncated & at_limit).any() or truncated.sum() > 1
    mistaken = terminated & (at_limit | (truncated & is_evident))
    if mistaken.any():
        where = (
            f"after exactly {steps} steps" if (mistaken & at_limit).any() else "at every time-out"
        )
        log.notes.append(
            f"The flag of termination is set {where}, which is the time limit. Those ends are "
            f"taken for time-outs ({mistaken.sum()} in all). {_CHANGE}"
        )
    return terminated & ~mistaken, truncated | mistaken


def _doubt_terminations(log: Log, lengths: np.ndarray, longest: int) -> None:
    if longest > 1 and (count := (lengths == longest).sum()) > max(1, len(lengths) / 5):
        log.notes.append(
            f"{count} episodes terminate after exactly {longest} steps, and none is longer. If "
            f"that is the time limit, pass --task or --set episode_steps={longest}."
        )


def _evident_limit(log: Log, ids: np.ndarray, ends: np.ndarray, limit: Limit) -> int | None:
    """The known limit, unless the episodes pile up at another round length."""
    rows = np.flatnonzero(ends)
    lengths = np.bincount(ids)[ids[rows]]
    longest = int(lengths.max(initial=0))
    has_both_flags = log.terminated is not None and log.truncated is not None
    if limit.is_stated or has_both_flags or longest == limit.steps or longest < 20:
        return limit.steps
    rows = rows[lengths == longest]
    if len(log.observations) == log.steps + ids.max() + 1:
        rows = rows + ids[rows]
    # A time limit stops episodes anywhere. Those that all stop in one place have reached a goal.
    finals = log.observations[rows[rows < len(log.observations)]]
    if (finals == finals[:1]).all() or len(rows) <= (lengths > 0.95 * longest).sum() / 2:
        return limit.steps
    is_large = len(rows) >= max(3, len(lengths) / 5) and longest % 10 == 0
    is_round = longest % 50 == 0 and (len(rows) == len(lengths) or not limit.steps)
    return longest if is_large or is_round else limit.steps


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


def cut(groups: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Ids for the pieces of each group."""
    order = np.argsort(groups, kind="stable")
    ends = stops[order] | np.append(np.diff(groups[order]) != 0, True)
    ids = np.empty_like(groups)
    ids[order] = np.cumsum(ends) - ends
    return by_first_appearance(ids)


def _from_labels(log: Log, stops: np.ndarray) -> np.ndarray:
    assert log.episode is not None
    ids = by_first_appearance(log.episode)
    if log.stage is not None and not log.flagged.any():
        firsts = np.unique(log.stage, return_index=True)[1]
        if len(firsts) > 1 and not ids[firsts].any() and (log.stage[ids == 1] == 0).any():
            log.notes.append("Episode numbers start again in every stage.")
            ids = log.stage * len(ids) + ids
    # A label that goes on after an end flag has been used again.
    return cut(ids, stops)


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


def _cut_at(limit: int, ids: np.ndarray, log: Log) -> np.ndarray:
    position, following = positions(ids), successors(ids)
    rows = np.flatnonzero((position % limit == limit - 1) & (following >= 0))
    if not rows.size:
        return ids
    if log.truncated is not None or log.done is not None:
        # These flags should mark time-outs, so only resets can show that they do not.
        if len(log.observations) != log.steps or log.next_observations is not None:
            return ids
        motion = Motion(log)
        if not motion.is_reset(motion.typical(rows, following[rows])):
            return ids
    log.notes.append(
        f"Time-outs are not marked, so an episode is assumed to end after {limit} steps. "
        "Change that with --set episode_steps=N."
    )
    return by_first_appearance(ids * len(ids) + position // limit)
