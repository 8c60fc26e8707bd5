"""Rows that only fill an array: the padding of episodes, and the unused end of a buffer."""

import numpy as np

from .log import (
    Log,
    Nested,
    arrays_of,
    every,
    is_filler,
    is_nan,
    is_zero,
    positions,
    predecessors,
    successors,
)

# Where zeros are an ordinary step, padding is a run of them longer than this and than any other.
_LEAST_RUN = 10


def drop_padding(log: Log) -> None:
    idle = every(_is_idle, log.actions)
    if log.rewards is not None:
        idle &= is_filler(log.rewards)
    # Where each episode has one more observation, the last of them lies beside a padded action.
    shown = log.observations if log.borrowed is None else log.next_observations
    _find_blocks(log, idle & every(is_filler, shown))
    groups = log.groups
    sizes = np.bincount(groups)
    missing = idle & every(is_nan, shown)
    padding = _tail(missing | every(is_nan, log.actions), groups)
    padding &= np.bincount(groups, missing)[groups] > 0
    if len(set(sizes[sizes > 0])) == 1 or log.episode is None:
        zero = every(is_zero, shown)
        if log.next_observations is not None and log.borrowed is None:
            zero &= every(is_filler, log.next_observations)
        padding |= _zeros(log, groups, zero, idle)
        if len(sizes) > 1:
            padding |= _repeats(log, groups)
    is_leading = len(sizes) > 1 and len(set(sizes[sizes > 0])) == 1 and not _is_discrete(log)
    leading = _leading(log, groups, idle) & is_leading
    padding |= leading
    if not padding.any() or padding.all():
        return
    log.notes.append(
        "Rows of zeros, NaN or repeats at an end of an episode or a buffer are taken for padding "
        "or unfilled rows, and not for steps. Keep them with --set rows_are_steps=true."
    )
    before, following = predecessors(groups), successors(groups)
    final = padding & ~padding[before] & (before >= 0) & ~every(is_filler, log.observations)
    if log.borrowed is None:
        final &= ~_same(log.observations, before) & ~_same(log.observations, following)
        final &= following >= 0
    log.whole |= len(set(np.bincount(groups, padding))) > 1
    log.drop(padding, final, groups)
    if log.borrowed is not None and log.has_next is not None:
        last = successors(log.groups) < 0
        lost = every(is_nan if _is_discrete(log) else is_filler, log.next_observations)
        log.has_next = log.has_next & ~(last & lost)


def _find_blocks(log: Log, empty: np.ndarray) -> None:
    """Episodes that were padded to one length and then joined become streams."""
    count = int(log.flagged.sum())
    if log.groups.any() or count < 2 or log.steps % count or _is_discrete(log):
        return
    ends = log.flagged.reshape(count, -1)
    after = (ends.cumsum(axis=1) > ends).ravel()
    if ends.any(axis=1).all() and after.sum() > count and empty[after].all():
        log.stream, log.whole = np.arange(log.steps) // ends.shape[1], True


def _leading(log: Log, groups: np.ndarray, idle: np.ndarray) -> np.ndarray:
    """Padding before the steps, unless every episode starts at zero."""
    empty, is_first = every(is_filler, log.observations), predecessors(groups) < 0
    head = _tail((empty & idle & ~log.flagged)[::-1], groups[::-1])[::-1]
    return head & (not empty[is_first].all()) & (np.bincount(groups, head).max() > 1)


def _comes_to_rest(log: Log, groups: np.ndarray, tail: np.ndarray) -> bool:
    """Whether every episode moves gradually, and is within one step of zero before its `tail`."""
    following = successors(groups)
    rows = np.flatnonzero(~tail & (following >= 0))
    arrivals, rows = rows[tail[following[rows]]], rows[~tail[following[rows]]][:1000]
    if len(arrivals) < 2 or not rows.size:
        return False
    shown = log.observations if log.borrowed is None else log.next_observations
    for part in arrays_of(shown):
        values = part[rows].astype(float)
        steps = np.abs(part[following[rows]] - values)
        is_near = np.abs(part[arrivals]) <= steps.max(axis=0)
        if not is_near.all() or (steps.mean(axis=0) > values.std(axis=0) / 2).any():
            return False
    return True


def _is_idle(actions: np.ndarray) -> np.ndarray:
    return is_filler(actions) | (actions == -1)


def _tail(marked: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The marked rows after which a group has only marked rows."""
    rows, last = np.arange(len(marked)), np.full(groups.max() + 1, -1)
    np.maximum.at(last, groups[~marked], rows[~marked])
    return rows > last[groups]


def _zeros(log: Log, groups: np.ndarray, zero: np.ndarray, idle: np.ndarray) -> np.ndarray:
    """The tails of zeros that cannot be an agent resting at the origin."""
    tail = _tail(zero & idle, groups)
    if not tail.any():
        return tail
    before, flagged = predecessors(groups), log.flagged
    first = tail & (~tail[before] | (before < 0))
    follows_end = first & (before >= 0) & flagged[before]
    size = np.bincount(groups, tail)[groups]
    is_start = (before < 0) | flagged[before]
    if _is_discrete(log) or (zero & ~tail & ~is_start & ~tail[successors(groups)]).any():
        others = zero & idle & ~tail
        run = positions(np.cumsum(~others))[others].max(initial=0)
        certain = (follows_end & (size > run + 2)) | (first & (size > 2 * run + _LEAST_RUN))
        # Stacked episodes are padded all but the longest, or not at all.
        if groups.any() and (certain.any() or (first & (size > 1)).sum() > groups.max() / 2):
            certain = first.copy()
    else:
        certain = first.copy()
        if log.next_observations is not None and log.borrowed is None:
            certain &= (before < 0) | ~every(is_zero, log.next_observations)[before]
        if not follows_end.any() and _comes_to_rest(log, groups, tail):
            certain[:] = False
    # A flag on the last row alone shows that the episode went on until there.
    ends_late = np.bincount(groups, tail & flagged & (successors(groups) < 0))[groups] == 1
    ends_late &= np.bincount(groups, tail & flagged)[groups] == 1
    certain &= follows_end | ~ends_late
    if not _is_discrete(log):
        certain |= follows_end & (log.whole | (size > 1))
    return tail & (np.bincount(groups, certain)[groups] > 0)


def _repeats(log: Log, groups: np.ndarray) -> np.ndarray:
    """What follows an episode's end, if that never changes."""
    before, flagged = predecessors(groups), log.flagged
    if not (flagged & (successors(groups) >= 0)).any():
        return np.zeros(log.steps, bool)
    still = _same(log.observations, before) & _same(log.actions, before)
    run = _tail(still, groups)
    is_after = (before >= 0) & flagged[before]
    # The first padded row may differ from the last step, and may hold its final observation.
    for _ in range(2):
        following = successors(groups)
        leads_in = (following >= 0) & run[following] & ~run & ~(flagged & ~is_after)
        alone = (following < 0) & is_after & _same(log.observations, before)
        run |= (leads_in & (is_after | is_after[before]) & (before >= 0)) | alone
    first = run & ~run[before]
    real = first & flagged & ~is_after
    run &= ~real
    certain = (first & is_after) | real
    is_common = certain.sum() > groups.max() / 2 or not _is_discrete(log)
    return run & (np.bincount(groups, certain)[groups] > 0) & is_common


def _same(values: Nested, others: np.ndarray) -> np.ndarray:
    return every(lambda array: array == array[others], values) & (others >= 0)


def _is_discrete(log: Log) -> bool:
    """Whether observations are a few small whole numbers, among which all zeros are common."""
    parts = [part[:1000] for part in arrays_of(log.observations) if part.dtype.kind in "biuf"]
    is_small = sum(part[0].size for part in parts) < 16
    whole = [np.isin(np.nan_to_num(part), np.arange(-1000, 1000)).all() for part in parts]
    return is_small and all(whole)
