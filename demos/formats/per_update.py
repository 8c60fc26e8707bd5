"""The folders of the LfL and LOGEL research code: (T + 1, environments, width) per update."""

from typing import Any

import numpy as np

from ...errors import OnlookerError
from ..files import reading
from ..log import Log
from ..motion import Motion
from .source import Source, npy_header, numbered

_STATES = "states_step_"


def recognizes(source: Source) -> bool:
    return bool(_updates(source))


def read(source: Source) -> Log:
    updates = _updates(source)
    kinds = ["states", "actions", "rew_feat"]
    kinds = [kind for kind in kinds if any(source.path.glob(f"{kind}_step_*.npy"))]
    paths = {(kind, k): source.path / f"{kind}_step_{k}.npy" for kind in kinds for k in updates}
    declared = {}
    for key, path in paths.items():
        if not path.is_file():
            raise OnlookerError(f"{path.name} is missing. Restore it, or remove that update.")
        with reading(path), path.open("rb") as file:
            declared[key] = npy_header(path.name, file)
        shape, expected = declared[key].shape, declared["states", key[1]].shape
        if len(shape) < 2 or shape[:2] != expected[:2]:
            raise OnlookerError(
                f"{path.name} has shape {shape}, and that update's states {expected}. "
                "Both must be (steps + 1, environments, width)."
            )
    source.settings.check_size(declared.values())

    def rows(kind: str) -> np.ndarray:
        # Row 0 is padding.
        by_env = [np.load(paths[kind, k])[1:].swapaxes(0, 1) for k in updates]
        return np.concatenate([a.reshape(-1, int(np.prod(a.shape[2:]))) for a in by_env])

    acted: dict[str, Any] = {"actions": rows("actions")} if "actions" in kinds else {}
    log = Log(observations=rows("states"), **acted, only_steps=True)
    log.notes.append(
        "That research code logs states after VecNormalize has normalised them. If it did so here, "
        "a clone or a reward from them will not fit the task's raw observations."
    )
    if "rew_feat" in kinds:
        log.features = {f"rew_feat_{i}": column for i, column in enumerate(rows("rew_feat").T)}
    _mark_steps(log, {int(k): declared["states", k].shape for k in updates}, source.time_limit)
    return log


def _updates(source: Source) -> list[str]:
    stems = (path.stem for path in source.path.glob(f"{_STATES}*.npy"))
    return [name.removeprefix(_STATES) for name in numbered(stems, _STATES)]


def _falls(log: Log) -> np.ndarray | None:
    """Where a feature such as Hopper's bonus for being alive is 0, if resets follow those steps."""
    assert log.has_next is not None
    motion = Motion(log, np.cumsum(~log.has_next) - ~log.has_next)
    for name, values in log.features.items():
        falls = values == 0
        rows = np.flatnonzero(falls & log.has_next)
        is_flag = len(np.unique(values)) == 2 and 0 < falls.mean() < 0.5
        if is_flag and motion.is_reset(motion.typical(rows, rows + 1)):
            log.notes.append(f"Episodes are taken to end where {name} is 0, since resets follow.")
            return falls
    return None


def _mark_steps(log: Log, shapes: dict[int, tuple[int, ...]], limit: int | None) -> None:
    parts, clock, before = [], 0, min(shapes) - 1
    for update, shape in shapes.items():
        steps = shape[0] - 1
        clock += (update - before - 1) * steps  # updates that were not saved
        env, step = np.indices((shape[1], steps)).reshape(2, -1)
        parts.append([np.full(len(env), update), env, clock + step, step < steps - 1])
        clock, before = clock + steps, update
    log.stage, env, time, log.has_next = map(np.concatenate, zip(*parts, strict=True))
    if (falls := _falls(log)) is not None:
        # An update that was not saved breaks every environment's run.
        gaps = np.cumsum(np.diff(list(shapes), prepend=min(shapes)) > 1)
        log.stream = gaps[np.searchsorted(list(shapes), log.stage)] * (env.max() + 1) + env
        log.terminated = falls
        return
    log.episode = (time // limit if limit else log.stage) * (env.max(initial=0) + 1) + env
    log.terminated = np.zeros(len(env), bool)
    log.truncated = time % limit == limit - 1 if limit else log.terminated
    log.notes.append(
        f"No episode ends are stored. Every environment is assumed to restart each {limit} steps."
        if limit
        else "No episode ends are stored, so each environment's update counts as one unfinished "
        "episode, resets included. Pass --task or --set episode_steps=N to cut them."
    )
