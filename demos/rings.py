"""Replay buffers that have wrapped around, so that their newest and oldest rows meet at a seam."""

import numpy as np

from .episodes import cut, split
from .log import Log, positions, predecessors, successors
from .motion import JUMP, Motion, jumps, leads_to

_REMEDY = (
    "If this is a replay buffer that has wrapped around, one episode joins its newest and oldest "
    "steps. Save its write position as pos, with full, or put its rows in order."
)


def unwrap_ring(log: Log, limit: int | None) -> None:
    """Start each stream at its oldest row. Where only a suspicion remains, say so."""
    streams, flagged = log.streams, log.flagged
    if log.stage is not None or log.episode is not None or log.whole or log.wrapped:
        return
    if not flagged.any():
        return
    following, place = successors(streams), positions(streams)
    first, last = np.flatnonzero(predecessors(streams) < 0), np.flatnonzero(following < 0)
    first, last = first[np.argsort(streams[first])], last[np.argsort(streams[last])]
    lengths = np.bincount(ids := cut(streams, flagged))[ids]
    # Where the capacity is a whole number of episodes, the flags of all rounds fall together.
    is_periodic = np.ptp(lengths) == 0 and (lengths[0] == limit or ids.max() >= len(first))
    first, last = first[~flagged[last]], last[~flagged[last]]
    if not (last.size or is_periodic):
        return
    motion = Motion(log)
    joined = lengths[first] + lengths[last]
    adds_up = bool(last.size) and (joined == (limit or lengths.max())).all() and flagged.sum() > 1
    starts = following[flagged & (following >= 0)]
    apart = motion.typical(starts, np.resize(first, len(starts))) if first.size else 0
    is_cut = adds_up or (
        len(starts) > 1 and apart > JUMP * motion.typical(starts, np.roll(starts, 1))
    )
    if log.next_observations is not None and log.borrowed is None:
        may_close = bool(leads_to(log, last, first).all())
        seams = np.unique(place[jumps(log, following)])
        is_certain = may_close
    else:
        gap = motion.typical(last, first)
        may_close = not motion.is_smooth or gap < JUMP
        # Where starts are scattered, a log seldom stops just where its first episode began.
        is_cut |= bool(last.size) and motion.is_smooth and apart > 2 * JUMP * max(gap, 0.5)
        seams = _sudden_moves(log, motion, limit, adds_up) if motion.is_smooth else place[:0]
        is_certain = may_close and is_cut and log.borrowed is None
    if is_certain and len(seams) == 1:  # all environments share one write position
        log.keep(np.lexsort((place, place <= seams[0], streams)))
        log.wrapped = True
    elif may_close and is_cut:
        log.notes.append(f"The log seems to begin within the episode that it stops in. {_REMEDY}")
    elif may_close and len(seams) == 1:
        log.notes.append(f"The observation jumps after row {seams[0]}, with no flag. {_REMEDY}")


def _sudden_moves(log: Log, motion: Motion, limit: int | None, has_seam: bool) -> np.ndarray:
    """The place in the streams, if any, where the observations jump far more than elsewhere."""
    streams = log.streams
    following, before, place = successors(streams), predecessors(streams), positions(streams)
    # Resets jump too: in the row after an end, and at a time limit that is not flagged.
    age = positions(split(log)) + 1
    rows = np.flatnonzero((following >= 0) & ~log.flagged & (age > 1) & (age != limit))
    moves = np.zeros(log.steps + 1)
    moves[rows] = motion.between(rows, following[rows])
    sudden = moves[:-1] / np.maximum(np.maximum(moves[before], moves[following]), 1)
    scores = np.bincount(place, sudden, 2) / (streams.max() + 1)
    second, best = np.sort(scores)[-2:]
    is_clear = best > (1.25 * max(second, 1) if has_seam else max(2 * second, JUMP))
    return np.flatnonzero((scores == best) & is_clear)
