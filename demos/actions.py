"""Loose actions as the flat actions of a space."""

import math

import numpy as np
from gymnasium import spaces

from ..errors import OnlookerError
from .clipping import infer_bounds, was_clipped
from .log import Log
from .reading import ReadSettings, TaskLike
from .rows import as_float32, refuse_outside
from .spaces import ACTION_SPACES, Choices, action_shape, describe

_MOST_CHOICES = 10_000
_STATES_ALONE = (
    "No actions were found, so these are demonstrations of states alone. If they are there under "
    """another name, give it: --set 'columns={"action": "NAME"}'."""
)


def action_space_of(log: Log, task: TaskLike | None, settings: ReadSettings) -> spaces.Space | None:
    if task:
        return task.action_space
    if settings.discrete_actions:
        return spaces.Discrete(settings.discrete_actions)
    return log.action_space


def flat_actions(
    log: Log, task: TaskLike | None, settings: ReadSettings
) -> tuple[np.ndarray, spaces.Space, bool]:
    """The actions, their space, and whether they were logged after clipping."""
    space = action_space_of(log, task, settings)
    if not isinstance(space, ACTION_SPACES | None):
        raise OnlookerError(
            f"Its actions are {space}. Flatten them to Box, Discrete, MultiDiscrete or MultiBinary."
        )
    if not log.has_actions:
        log.notes.append(_STATES_ALONE)
        return np.zeros((log.steps, 0), np.float32), space or spaces.Box(0, 0, (0,)), False
    actions = as_float32("actions", log.actions, log.notes).reshape(log.steps, -1)
    clipped = log.clipped if settings.clipped_actions is None else settings.clipped_actions
    if space is None:
        _note_choices(actions, log.notes)
        return actions, *infer_bounds(actions, clipped, log.notes)
    if isinstance(space, spaces.Discrete) and actions.shape[1] == space.n and _is_one_hot(actions):
        log.notes.append("The actions are one-hot rows, and were read as choices.")
        actions = actions.argmax(axis=1)[:, None] + space.start
    if actions.shape[1] != math.prod(action_shape(space)):
        raise OnlookerError(
            f"actions are {actions.shape[1]} wide, which does not fit {describe(space)}"
            f"{f' of {task.name}' if task else ''}. Use the task that they were recorded in."
        )
    if isinstance(space, spaces.Box):
        if not log.exact:
            _note_rescaling(actions, space, log.notes)
        if clipped is None:
            clipped = was_clipped(actions, space, log.notes)
        return actions, space, clipped
    choices = Choices.of(space)
    assert choices is not None
    refuse_outside("actions", actions, choices, space)
    return choices.actions(choices.indices(actions)), space, False


def _is_one_hot(actions: np.ndarray) -> bool:
    is_binary = np.isin(actions, (0, 1)).all()
    return bool(actions.shape[1] > 1 and is_binary and (actions.sum(axis=1) == 1).all())


def could_be_choices(actions: np.ndarray) -> bool:
    # Large floats are all whole.
    return bool((actions == np.round(actions)).all() and np.abs(actions).max() < _MOST_CHOICES)


def _note_choices(actions: np.ndarray, notes: list[str]) -> None:
    is_whole = could_be_choices(actions)
    if is_whole and (actions.shape[1] == 1 or _is_one_hot(actions)):
        notes.append(
            "The actions are whole numbers, but are taken as continuous. "
            "If they are choices, pass --task or --set discrete_actions=N."
        )
    elif is_whole and actions.any():
        notes.append(
            "The actions are whole numbers, but are taken as continuous. "
            "If they are choices or buttons, pass --task."
        )


def _note_rescaling(actions: np.ndarray, space: spaces.Box, notes: list[str]) -> None:
    """Stable-Baselines3's replay buffers and RescaleAction both hold actions between −1 and 1."""
    low, high = space.low.ravel(), space.high.ravel()
    is_other = np.isfinite([low, high]).all() and ((low != -1) | (high != 1)).any()
    if is_other and -1 <= actions.min() < -0.95 and 0.95 < actions.max() <= 1:
        notes.append(
            "The actions fill the range from −1 to 1, but the task has other bounds. They are "
            "taken as they are. If they were rescaled, as in a replay buffer of "
            "Stable-Baselines3, scale them back."
        )
