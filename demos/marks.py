"""A log with one row a step, whichever way it was stacked, masked or counted."""

import numpy as np
from gymnasium import spaces

from ..errors import OnlookerError
from .log import (
    FLAGS,
    LABELS,
    PER_STEP,
    Log,
    arrays_of,
    by_first_appearance,
    every,
    is_filler,
    is_nan,
    length,
    positions,
    predecessors,
    successors,
    take,
)
from .reading import FLAT, ReadSettings
from .rows import check_length, numbers, refuse
from .stacks import is_stacked, stack_if_states_are, unstack


def as_steps(
    log: Log, space: spaces.Space | None, action_space: spaces.Space | None, settings: ReadSettings
) -> None:
    """Leaves flat arrays, and no marks but flags, labels and breaks."""
    if not isinstance(log.actions, np.ndarray):
        raise OnlookerError(
            "Its actions are not Box, Discrete, MultiDiscrete or MultiBinary. "
            "Flatten them to one array."
        )
    if not log.steps or not log.actions.size:
        raise OnlookerError("The demos hold no steps. Record at least one.")
    if not length(log.observations) or not sum(map(np.size, arrays_of(log.observations))):
        raise OnlookerError("observations is empty. Give one row a step.")
    may_stack = not (log.is_flat or log.only_steps or settings.axes == FLAT)
    if may_stack and not log.has_actions:
        action_space = None
        stack_if_states_are(log, space, settings.axes)
    if may_stack and (settings.axes or is_stacked(log, space, action_space)):
        unstack(log, settings.axes)
    if log.lengths is not None:
        _apply_lengths(log)
    _one_value_a_step(log)
    if log.next_observations is not None:
        check_length("next_observations", log.next_observations, log.steps)
        check_length("observations", log.observations, log.steps)
    elif length(log.observations) == log.steps + 1 and log.episode is None and log.stream is None:
        log.next_observations = take(log.observations, slice(1, None))
        log.observations = take(log.observations, slice(-1))
        log.has_next = np.ones(log.steps, bool)
        log.borrowed = np.arange(log.steps) < log.steps - 1
    if log.stream is not None:
        log.stream = _numbered("The environment", log.stream)
    if log.valid is not None or log.mask is not None:
        _apply_mask(log)
    if log.starts is not None or log.step is not None:
        _mark_breaks(log)


def tidy(log: Log) -> None:
    """Flags as booleans, labels as numbers from 0, and rewards as floats."""
    if log.rewards is not None:
        log.rewards = numbers("rewards", log.rewards, np.float64)
    for name in LABELS:
        if (values := getattr(log, name)) is not None:
            setattr(log, name, _numbered(name, values))
    if log.episode is not None and log.stream is not None:
        log.episode = by_first_appearance(log.stream * log.steps + log.episode)
    for name in (*FLAGS, "has_next"):
        if (values := getattr(log, name)) is not None and values.dtype != bool:
            values = numbers(name, values, np.float64)
            wrong = (values != 0) & (values != 1)
            if wrong.any() and length(log.observations) == log.steps:
                is_void = every(is_nan, log.actions) | every(is_nan, log.observations)
                wrong &= ~(is_nan(values) & is_void)
            refuse(name, values, wrong, "A flag is 0 or 1.")
            setattr(log, name, values == 1)


def end_whole_episodes(log: Log) -> None:
    """A flag that was given for a whole episode belongs to its last step."""
    for name in log.per_episode:
        setattr(log, name, getattr(log, name) & (successors(log.groups) < 0))
    if log.per_episode and log.episode is None:
        log.episode = log.streams
    log.per_episode = frozenset()


def _numbered(name: str, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "OSU":
        return by_first_appearance(values.astype(str))
    refuse(name, values, is_nan(values), "Give every step one.")
    return np.unique(values, return_inverse=True)[1]


def _one_value_a_step(log: Log) -> None:
    steps = log.steps

    def column(name: str, values: np.ndarray) -> np.ndarray:
        check_length(name, values, steps)
        if not isinstance(values, np.ndarray) or values.size != steps:
            raise OnlookerError(f"{name} has shape {np.shape(values)}. Give one value a step.")
        return values.reshape(steps)

    for name in PER_STEP:
        if (values := getattr(log, name)) is None:
            continue
        if name in (*FLAGS, *LABELS) and isinstance(values, np.ndarray) and not values.ndim:
            # One value for a whole episode: its stage, or how it ended.
            values = np.full(steps, values)
            log.per_episode |= {name} & set(FLAGS)
        setattr(log, name, column(name, values))
    log.features = {str(n): column(f"The feature {n}", v) for n, v in log.features.items()}


def _apply_lengths(log: Log) -> None:
    assert log.lengths is not None
    lengths, log.lengths = numbers("lengths", log.lengths, np.float64).ravel(), None
    refuse("lengths", lengths, (lengths < 0) | (lengths != lengths.round()), "Give whole numbers.")
    lengths, count = lengths.astype(np.int64), len(lengths)
    if not log.has_actions and lengths.sum() + count == log.steps:
        lengths = lengths + 1  # each episode has its final state too
    if log.stream is not None:
        sizes = np.bincount(_numbered("The environment", log.stream))
        if count != len(sizes) or (lengths > sizes).any():
            raise OnlookerError(
                f"The lengths do not fit {len(sizes)} episodes of up to {sizes.max()} steps. "
                "Give each episode's number of actions."
            )
        log.valid, log.whole = positions(log.stream) < lengths[log.stream], True
    elif lengths.sum() == log.steps:
        for name in (*FLAGS, "stage"):
            if np.shape(values := getattr(log, name)) == (count,) != (log.steps,):
                setattr(log, name, np.repeat(values, lengths))
                log.per_episode |= {name} & set(FLAGS)
        log.episode = np.repeat(np.arange(count), lengths)
    elif log.episode is None:
        log.notes.append(
            f"The lengths add up to {lengths.sum()} and not to the {log.steps} steps, "
            "so they were not used."
        )


def _apply_mask(log: Log) -> None:
    """Code calls two things a mask: 0 for padding, and 0 for the step that terminates."""
    is_certain = log.valid is not None
    given, log.valid, log.mask = log.valid if is_certain else log.mask, None, None
    assert given is not None
    if given.dtype.kind not in "biuf" or not np.isin(given, (0, 1)).all():
        log.notes.append("The mask holds values other than 0 and 1, and was not used.")
        return
    if length(log.observations) != log.steps:
        log.notes.append("The mask was not used, since there are more observations than actions.")
        return
    groups = log.streams if log.episode is None else _numbered("episode", log.episode)
    before, masked = predecessors(groups), given == 0
    if not is_certain and masked[before < 0].all():
        masked = ~masked  # every episode has a first step
    if not masked.any():
        return
    first = masked & ~np.where(before < 0, False, masked[before])
    if not is_certain:
        idle, later = every(is_filler, log.actions), masked & ~first
        is_tail = not (~masked & (before >= 0) & masked[before]).any()
        acts_last = log.flagged[first].all() or (idle[later].all() and not idle[first].all())
        if not is_tail or (acts_last and not log.flagged[before[first]].all()):
            if log.terminated is None:
                log.terminated = masked
                log.notes.append("A 0 in the mask is taken for a termination.")
            masked = later & is_tail
    if masked.all():
        raise OnlookerError("Every row is masked out. Check the mask or the lengths.")
    if masked.any():
        log.notes.append("Rows that the lengths or the mask leave out are padding, not steps.")
        following = successors(groups)
        if (gaps := ~masked & (following >= 0) & masked[following]).any():
            log.breaks = gaps
        final = masked & first & (log.borrowed is not None) & ~every(is_filler, log.observations)
        log.drop(masked, final, groups)


def _mark_breaks(log: Log) -> None:
    """From flags on first steps, or from a count of the steps within each episode."""
    if log.step is not None and log.episode is not None and length(log.observations) == log.steps:
        _sort_by_step(log)
    groups = log.streams if log.episode is None else _numbered("episode", log.episode)
    following = successors(groups)
    found = np.zeros(log.steps, bool) if log.breaks is None else log.breaks
    if log.starts is not None:
        found = found | (numbers("The flag of first steps", log.starts, float)[following] == 1)
    if log.step is not None:
        after = log.step[following]
        found = found | ((after < log.step) & (after == log.step.min()))
    log.breaks, log.starts, log.step = found & (following >= 0), None, None


def _sort_by_step(log: Log) -> None:
    assert log.step is not None and log.episode is not None
    ids = by_first_appearance(log.streams * log.steps + _numbered("episode", log.episode))
    following, order = successors(ids), np.lexsort((log.step, ids))
    is_repeated = ((np.diff(ids[order]) == 0) & (np.diff(log.step[order]) == 0)).any()
    if not is_repeated and ((following >= 0) & (log.step[following] < log.step)).any():
        log.notes.append("The rows of each episode were sorted by their step number.")
        log.keep(order)
