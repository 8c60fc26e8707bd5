"""What vector environments leave among the steps of a log, and flags in the wrong place."""

import numpy as np

from .log import FLAGS, Log, predecessors, successors
from .motion import JUMP, Motion, jumps, leads_to

_KEEP = "Keep the rows as they are with --set rows_are_steps=true."
_MOST_ENVS = 64  # that are tried


def find_interleaving(log: Log) -> None:
    """Environments that take turns become streams, where next observations show them."""
    if log.stream is not None or log.steps < 4:
        return
    rows = np.arange(log.steps)
    if log.next_observations is None or log.borrowed is not None:
        if log.episode is None:
            _suspect_interleaving(log)
        return
    if jumps(log, np.append(rows[1:], -1)).mean() < 0.05:
        return
    start, ahead = int(log.flagged.argmin()), rows[2 : min(log.steps // 2 + 1, 4097)]
    ahead = ahead[start + ahead < log.steps]
    for count in ahead[leads_to(log, np.full(len(ahead), start), start + ahead)][:_MOST_ENVS]:
        following = np.where(rows + count < log.steps, rows + count, -1)
        if jumps(log, following).sum() <= min(count, log.steps // 50):  # a ring has one seam each
            log.stream = rows % count
            log.notes.append(f"The rows come from {count} parallel environments in turn.")
            return


def _suspect_interleaving(log: Log) -> None:
    motion = Motion(log)
    counts = range(2, min(_MOST_ENVS, log.steps // 32) + 1)
    rows = np.arange(min(log.steps // 2, 128))
    moves = np.array([motion.typical(rows, rows + count) for count in counts])
    if not len(moves) or motion.is_smooth:  # as an oscillation is, which also returns
        return
    if 0 < moves.min() < min(motion.typical(rows, rows + 1), 1) / JUMP:
        count = counts[int(moves.argmin())]
        log.notes.append(
            f"Each row is far closer to the one {count} rows on than to the next. If {count} "
            f"parallel environments take turns, pass --set interleaved_envs={count}."
        )


def settle_flags(log: Log) -> None:
    """Flags that stay set for several steps, or that come one row after the end."""
    groups = log.groups
    following, before, flagged = successors(groups), predecessors(groups), log.flagged
    inner = np.flatnonzero(flagged & (following >= 0))
    if not inner.size:
        return
    timed_out = np.zeros(log.steps, bool) if log.truncated is None else log.truncated
    held = inner[flagged[following[inner]] & (~timed_out[inner] | timed_out[following[inner]])]
    motion = Motion(log)
    has_next = log.next_observations is not None and log.borrowed is None

    def goes_on(rows: np.ndarray) -> bool:
        rows = rows[following[rows] >= 0]
        is_near = motion.is_smooth and motion.typical(rows, following[rows]) < JUMP
        if not has_next or not rows.size:
            return bool(rows.size) and is_near
        # Logs that put the reset in place of the final observation always seem to go on.
        is_borrowed = leads_to(log, inner, following[inner]).all()
        return leads_to(log, rows, following[rows]).mean() > 0.9 and (is_near or not is_borrowed)

    if not held.size:
        _move_late_flags(log, motion, inner, before, following)
        return
    is_labelled = log.whole or log.episode is not None
    is_suffix = is_labelled and len(held) == len(inner) and not flagged[before < 0].all()
    if not is_suffix and not goes_on(held):
        if len(held) > 2 and log.episode is None:
            log.notes.append(
                f"End flags are set on consecutive rows, which makes {len(held)} episodes of one "
                "step. If they mark something else, such as being at the goal, clear them."
            )
        return
    cleared, ends = held, np.setdiff1d(np.flatnonzero(flagged & ~timed_out), held)
    if (timed_out.any() or is_labelled) and goes_on(ends):
        cleared = np.union1d(held, ends[following[ends] >= 0])
    for name in FLAGS:
        if (flag := getattr(log, name)) is not None:
            flag = flag.copy()
            flag[cleared] = False
            setattr(log, name, flag if name == "truncated" else flag & ~timed_out)
    log.notes.append(
        "An end flag stays set for consecutive steps while the episode goes on, as terminals does "
        f"near a goal. It counts only where the episode stops. {_KEEP}"
    )


def _move_late_flags(
    log: Log, motion: Motion, inner: np.ndarray, before: np.ndarray, following: np.ndarray
) -> None:
    """Some rollout buffers flag the first row of the new episode."""
    if log.episode is not None or log.breaks is not None or log.whole:
        return
    after, into = motion.typical(inner, following[inner]), motion.typical(before[inner], inner)
    if log.next_observations is not None and log.borrowed is None:
        rows = inner[before[inner] >= 0]
        is_late = rows.size and not leads_to(log, before[rows], rows).any()
        is_late = is_late and leads_to(log, inner, following[inner]).all()
    else:
        is_late = len(inner) > 1 and after < JUMP and motion.is_reset(into, after)
    if is_late:
        for name in FLAGS:
            if (flag := getattr(log, name)) is not None:
                setattr(log, name, flag[following] & (following >= 0))
        log.notes.append(
            f"The end flags come one row after the resets, and were moved one row back. {_KEEP}"
        )


def drop_reset_rows(log: Log) -> None:
    """A Gymnasium vector environment spends the step after each end on its reset."""
    streams, flagged = log.streams, log.flagged
    following, before = successors(streams), predecessors(streams)
    ends = np.flatnonzero(flagged & (following >= 0))
    if not ends.size:
        return
    has_next = log.next_observations is not None
    if has_next:
        joined = leads_to(log, ends, following[ends])
        if joined.mean() < 0.8:
            return
        ends = ends[joined]
    after, motion = following[ends], Motion(log)
    at_end = motion.typical(ends, after)
    if _are_resets(log, motion, ends, after, at_end):
        rows = np.isin(np.arange(log.steps), after)
        log.drop(rows, rows, streams)
        log.notes.append(
            "The row after each episode's end only resets a vector environment (autoreset), and "
            f"is not a step. {_KEEP}"
        )
    elif has_next and (
        motion.is_reset(at_end, motion.typical(before[ends], ends))
        or (len(after) > 2 and _is_start(log, after).all())
    ):
        # The reset stands in place of the final observation.
        borrowed = np.isin(np.arange(log.steps), ends)
        log.borrowed = borrowed if log.borrowed is None else log.borrowed | borrowed
    elif has_next and log.borrowed is None and len(after) > 1 and _may_be_idle(log, after):
        log.notes.append(
            "The row after each end starts from its final observation, and is taken for a step. "
            "If it only resets a vector environment (autoreset), remove it."
        )


def _may_be_idle(log: Log, rows: np.ndarray) -> bool:
    return not (log.flagged[rows].any() or (log.rewards is not None and log.rewards[rows].any()))


def _are_resets(
    log: Log, motion: Motion, ends: np.ndarray, after: np.ndarray, at_end: float
) -> bool:
    following, before = successors(log.streams), predecessors(log.streams)
    first = np.flatnonzero(before < 0)
    if not _may_be_idle(log, after):
        return False
    at_reset = motion.typical(after, following[after])
    if motion.is_reset(at_end, at_reset):
        return False
    if motion.is_reset(at_reset, max(at_end, motion.typical(first, following[first]))):
        return True
    if log.rewards is not None and log.rewards[first].all():
        others = np.delete(log.rewards, after)
        if np.mean(others == 0) ** len(after) < 0.01:
            return True
    # Where episodes start near each other, it is the second row after an end that shows a start.
    near, far = (
        motion.typical(rows, np.resize(first, len(rows))) for rows in (following[after], after)
    )
    is_enough = (following[after] >= 0).sum() > (log.next_observations is None)
    return bool(is_enough and far > JUMP * near)


def _is_start(log: Log, rows: np.ndarray) -> np.ndarray:
    return (log.observations[rows] == log.observations[0]).all(axis=1)
