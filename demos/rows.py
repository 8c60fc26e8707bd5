"""Loose observations as the flat rows of a space."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import OnlookerError
from .layout import as_bytes, row_type
from .log import OBSERVED, Log, Nested, every, length, space_of
from .reading import Declared, ReadSettings, TaskLike
from .spaces import Choices, describe, leaves, raw_width, version_hint, width

# Rounding that exceeds this share of a column's mean step is worth a note.
_COARSE = 0.05


def leave_out_text(log: Log) -> None:
    if not isinstance(log.observations, Mapping):
        return
    text = [
        k for k, v in log.observations.items() if getattr(v, "dtype", None) and v.dtype.kind in "SU"
    ]
    if text and len(text) < len(log.observations):
        log.notes.append(
            f"These parts of the observation are text, and were left out: {', '.join(text)}."
        )
        for name in OBSERVED:
            if (parts := getattr(log, name)) is not None:
                setattr(log, name, {key: part for key, part in parts.items() if key not in text})
        if isinstance(space := log.observation_space, spaces.Dict):
            log.observation_space = spaces.Dict([(k, v) for k, v in space.items() if k not in text])


def flatten_observations(
    log: Log, space: spaces.Space | None, task: TaskLike | None, settings: ReadSettings
) -> spaces.Space:
    if space is None:
        space = space_of(log.observations)
    # One-hot rows can be far larger than the file that they come from.
    settings.check_size([Declared("observations", (log.steps, width(space)), 4)])
    own = log.observation_space
    for name in OBSERVED:
        if (values := getattr(log, name)) is None:
            continue
        if isinstance(own, spaces.Dict) and not isinstance(space, spaces.Dict):
            # The file's order of the parts holds where the task has none.
            values = flat_rows(name, values, own, None, log.notes)
        setattr(log, name, flat_rows(name, values, space, task.name if task else None, log.notes))
    return space


def flat_rows(
    name: str, values: Nested, space: spaces.Space, task: str | None, notes: list[str]
) -> np.ndarray:
    """Laid out as `flatten` lays out the rows of `space`: float32, or bytes for images."""
    return _flat(name, values, space, task, notes, row_type(space) is np.uint8)


def _flat(
    name: str,
    values: Nested,
    space: spaces.Space,
    task: str | None,
    notes: list[str],
    in_bytes: bool,
) -> np.ndarray:
    if isinstance(values, Mapping | tuple):
        own = space if isinstance(space, spaces.Dict | spaces.Tuple) else space_of(values)
        assert isinstance(own, spaces.Dict | spaces.Tuple)
        given = dict(values) if isinstance(values, Mapping) else dict(enumerate(values))
        parts: dict[Any, spaces.Space] = dict(
            own.items() if isinstance(own, spaces.Dict) else enumerate(own)
        )
        if missing := [key for key in parts if key not in given]:
            raise OnlookerError(
                f"{name} has the parts {list(given)} but lacks {missing}. Add them."
            )
        if unused := [str(key) for key in given if key not in parts]:
            notes.append(
                f"These parts of the observation are not in its space: {', '.join(unused)}."
            )
        if own is not space and len(parts) > 1:
            notes.append(f"The observation is {', '.join(map(str, parts))}, in this order.")
        values = np.hstack(
            [_flat(f"{name}[{k!r}]", given[k], parts[k], None, notes, in_bytes) for k in parts]
        )
    shape, values = values.shape, _channels_as_in(space, name, values, notes)
    if values.dtype != np.uint8 or not in_bytes:
        values = as_float32(name, values, notes)
    rows = values.reshape(len(values), -1)
    edges = np.cumsum([raw_width(leaf) for leaf in leaves(space).values()])
    if rows.shape[1] == edges[-1] < width(space):
        pairs = zip(np.split(rows, edges[:-1], axis=1), leaves(space).values(), strict=True)
        rows = np.hstack([_one_hot(name, *pair) for pair in pairs])
    if rows.shape[1] != width(space):
        hint = task and version_hint(task, rows.shape[1])
        if len(shape) > 2 and shape[-1] == width(space):
            hint = "Give all arrays the axes (episodes, steps) or (steps, environments)."
        elif len(shape) == 2 and shape[0] == width(space):
            hint = hint or "If each column is a step, transpose the arrays."
        raise OnlookerError(
            f"{name}{f' of shape {shape}' if len(shape) > 2 else ''} are {rows.shape[1]} wide, "
            f"but {task or 'their space'} has {width(space)}. "
            f"{hint or 'Use the task that they were recorded in.'}"
        )
    return as_bytes(rows) if in_bytes else rows


def _one_hot(name: str, rows: np.ndarray, leaf: spaces.Space) -> np.ndarray:
    if (choices := Choices.of_observations(leaf)) is None:
        return rows
    refuse_outside(name, rows, choices, leaf)
    return choices.one_hot(rows)


def _channels_as_in(
    space: spaces.Space, name: str, values: np.ndarray, notes: list[str]
) -> np.ndarray:
    """A matrix or an image with other sides must not be poured into the space's as it lies."""
    given, wanted = values.shape[1:], space.shape or ()
    sides = [[side for side in shape if side > 1] for shape in (given, wanted)]
    if sides[0] == sides[1] or min(map(len, sides)) < 2 or np.prod(given) != np.prod(wanted):
        return values
    for moved in (np.moveaxis(values, 1, -1), np.moveaxis(values, -1, 1)):
        if len(given) == 3 and moved.shape[1:] == wanted:
            notes.append(f"The channels of images of shape {given} were moved, to fit {wanted}.")
            return moved
    raise OnlookerError(
        f"{name} has rows of shape {given}, but its space has {wanted}. Transpose or reshape them."
    )


def as_float32(name: str, values: np.ndarray, notes: list[str]) -> np.ndarray:
    """With a note where rounding swallows the changes from step to step."""
    converted = numbers(name, values, np.float32)
    if np.can_cast(values.dtype, np.float32):
        return converted
    if (overflows := np.isinf(converted) & np.isfinite(values)).any():
        rows = overflows.reshape(len(values), -1).any(axis=1)
        refuse(name, values, rows, "That is too large for float32: use larger units.")
    sample = np.s_[: 2**20 // values[0].size + 2]
    exact = values[sample].reshape(len(values[sample]), -1).astype(float)
    with np.errstate(invalid="ignore"):
        error = np.abs(converted[sample].reshape(exact.shape) - exact).sum(axis=0)
        moves = np.abs(np.diff(exact, axis=0)).sum(axis=0)
        # Changes as fine as float64's own rounding are no signal.
        coarse = (error > _COARSE * moves) & (moves > 1e-14 * np.abs(exact).sum(axis=0))
    if coarse.any() and "next_" not in name:
        column = int(coarse.argmax())
        notes.append(
            f"Column {column} of {name} lies near {exact[0, column]:g} and changes too little "
            "for float32, which rounds much of that away. Subtract its offset, or rescale it."
        )
    return converted


def numbers(name: str, values: np.ndarray, dtype: type) -> np.ndarray:
    if values.dtype.kind not in "biuf":
        held = f"values of type {values.dtype}"
        if values.size and isinstance(first := values.flat[0], str | bytes):
            held = f"text, such as {(first if isinstance(first, bytes) else str(first))[:40]!r}"
        raise OnlookerError(f"{name} holds {held}. Give real numbers.")
    with np.errstate(over="ignore"):
        return values.astype(dtype, copy=False)


def refuse_gaps(log: Log) -> None:
    """Demos refuses these too, but no longer knows the file or the line."""
    if log.line is None and not log.stream_names:
        return
    for name in ("observations", "actions", "rewards"):
        values = getattr(log, name)
        if values is None or values.dtype.kind != "f" or len(values) != log.steps:
            continue
        if not (finite := every(np.isfinite, values)).all():
            row = int(finite.argmin())
            file = f" of {log.stream_names[log.streams[row]]}" if log.stream_names else ""
            within = (log.streams[:row] == log.streams[row]).sum()
            place = f"Row {within}" if log.line is None else f"Line {log.line[row]}"
            raise OnlookerError(
                f"{place}{file} has {name} that are missing, NaN or infinite. "
                "Fix that, or remove its episode."
            )


def check_length(name: str, values: Nested, steps: int) -> None:
    if length(values) != steps:
        raise OnlookerError(
            f"{name} has {length(values)} rows, but there are {steps} actions. Give one a step."
        )


def refuse_outside(name: str, rows: np.ndarray, choices: Choices, space: spaces.Space) -> None:
    refuse(name, rows, choices.outside(rows), f"That is not in {describe(space)}: check the task.")


def refuse(name: str, values: np.ndarray, bad: np.ndarray, remedy: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        shown = ", ".join(f"{value:g}" for value in np.ravel(values[row])[:12])
        raise OnlookerError(f"{name} holds {shown} at row {row}. {remedy}")
