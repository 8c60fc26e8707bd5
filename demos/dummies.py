"""Logs with a row for each observation, in which one action of each episode is a dummy.

Dreamer, DrQ and ExORL put it first, so that a row holds the action that *led to* its observation.
RLDS and many tables put it last, beside the final observation.
"""

import numpy as np

from .episodes import split
from .log import (
    FLAGS,
    Log,
    by_first_appearance,
    every,
    is_filler,
    is_nan,
    predecessors,
    successors,
    take,
)

_CHANCE = 0.01


def drop_dummies(log: Log, limit: int | None, setting: str | None, is_choice: bool) -> bool:
    """Whether the lengths left the alignment open. Where an action `is_choice`, −1 is none."""
    if log.next_observations is not None:
        return False
    ids = split(log)
    if (log.whole or log.episode is not None) and _is_flagged_early(log, log.groups):
        ids = by_first_appearance(log.groups)
    side = setting or _infer(log, ids, limit, is_choice)
    if side in (None, "neither"):
        return True
    following, before = successors(ids), predecessors(ids)
    last = following < 0
    dropped = last.copy()
    if side == "last" and not setting and not every(is_filler, log.actions)[-1]:
        dropped[-1] = False  # the log stops within an episode
    for name in (*FLAGS, "breaks"):
        if (flag := getattr(log, name)) is not None:
            setattr(log, name, flag | (flag & dropped)[following] & ~last)
    if side == "first":
        log.actions, log.features = log.actions[following], take(log.features, following)
    # Some logs leave the last action empty but the first reward, so rewards are looked at apart.
    if log.rewards is not None:
        empty = is_filler(log.rewards)
        if side == "first" or (empty[before < 0].all() and not empty[dropped].all()):
            log.rewards = log.rewards[following]
    log.drop(dropped, dropped, ids)
    if not setting:
        meaning = {
            "first": "each row is taken to hold the action that led to its observation",
            "last": "that row is taken to hold only the final observation",
        }
        log.notes.append(
            f"The {side} action of each episode looks like a dummy, so {meaning[side]}. "
            "If it is a real action, pass --set dummy_action=neither."
        )
    return True


def _is_flagged_early(log: Log, ids: np.ndarray) -> bool:
    """Whether flags mark the last real step, and one more row with the same label follows."""
    following = successors(ids)
    after = following[log.flagged]
    return bool(after.size and (after >= 0).all() and (following[after] < 0).all())


def _infer(log: Log, ids: np.ndarray, limit: int | None, is_choice: bool) -> str | None:
    sizes = np.bincount(ids)
    first, last = predecessors(ids) < 0, successors(ids) < 0
    if sizes.max() < 2:
        return None
    missing = every(is_nan, log.actions)
    if is_choice:
        missing |= every(lambda array: array == -1, log.actions)
    blank = missing | every(is_filler, log.actions)
    if last.sum() > 1 and not blank[-1] and not log.flagged[-1]:
        last[-1] = False  # the log stops within an episode
    unrewarded = None if log.rewards is None else is_filler(log.rewards)
    doubtful = None
    for side, rows in (("first", first), ("last", last)):
        if not blank[rows].all() or blank.all():
            continue
        is_free = unrewarded is None or unrewarded[rows].all()
        if missing[rows].all() and (
            is_free or (unrewarded is not None and unrewarded[first].all())
        ):
            return side
        if not is_free:
            continue
        count, share = rows.sum(), blank[~rows].mean()
        is_unusual = unrewarded is not None and unrewarded[~rows].mean() ** min(count, 3) < _CHANCE
        is_hinted = log.marks_resets or (side == "last" and _is_flagged_early(log, ids))
        if sizes.max() == (limit or -1) + 1 or (is_hinted and (is_unusual or share < _CHANCE)):
            return side
        # Zero actions alone prove nothing, since a controller may start or stop at rest. Nor does
        # a last reward of zero, which many tasks give at their goal.
        if is_unusual and count > 1 and (side == "first" or share**count < _CHANCE):
            return side
        if side == "first" or is_hinted or is_unusual or count > 2 or share**count < _CHANCE:
            doubtful = doubtful or side
    if doubtful:
        log.notes.append(
            f"The {doubtful} action of every episode is zero, and is taken for a real one. If it "
            f"is a dummy, pass --set dummy_action={doubtful}."
        )
    return None
