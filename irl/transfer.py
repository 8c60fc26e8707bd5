"""Saying so when a policy, a reward or demos are used on something that they were not made on."""

import logging
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..demos.demos import Demos
from ..demos.origin import Origin
from ..demos.spaces import column_order, leaves

_UNLIMITED = 1e30  # some tasks write the largest float32 for no bound
_HARMLESS = ("render_mode", "width", "height", "camera_id", "camera_name")

log = logging.getLogger(__name__)


def announce_transfer(subject: str, made: Any, target: Any) -> None:
    """Both have the two spaces, and perhaps an `origin`. What either does not know is left out."""
    then, now = (getattr(each, "origin", Origin()) for each in (made, target))
    found = [*_task_differences(then, now), *_space_differences(made, target)]
    if found:
        log.warning(
            "%s was made with %s. If that is not meant, give it the task and settings that it "
            "was made with.",
            subject,
            "; ".join(f"{old}, but is used with {new}" for old, new in found),
        )


def announce_other_limit(subject: str, demos: Demos, task: Any) -> None:
    """For returns from a file that does not say its time limit, but whose episodes show it."""
    lengths = demos.episode_sums(np.ones(demos.steps))
    cut = lengths[demos.episode_sums(demos.truncated) > 0]
    is_other = lengths.max() > task.time_limit or (len(cut) and cut.max() < task.time_limit)
    if is_other and demos.time_limit in (None, task.time_limit):
        log.warning(
            "%s has episodes of up to %d steps, but the time limit here is %d, so its returns "
            "cannot be compared. Match them with --set max_episode_steps=N.",
            subject,
            lengths.max(),
            task.time_limit,
        )


def origin_in(manifest: dict[str, Any]) -> Origin:
    """What a manifest tells of files of format version 1, which hold no origin of their own."""
    settings = manifest["settings"]
    played = manifest["kind"] in ("demos", "training") and "task_settings" in settings
    task = settings.get("task")
    if not played:
        return Origin(task)
    given = settings["task_settings"]
    spec = _spec(task)
    limit = given["max_episode_steps"] or (spec and spec.max_episode_steps)
    return Origin(task, given["env_kwargs"], limit, given["true_reward"])


def _task_differences(then: Origin, now: Origin) -> list[tuple[str, str]]:
    if then.task and now.task and _id(then.task) != _id(now.task):
        return [(f"the task {then.task}", now.task)]
    found = []
    if then.env_kwargs is not None and now.env_kwargs is not None:
        old, new = (_arguments(each) for each in (then, now))
        if keys := sorted(k for k in {*old, *new} - set(_HARMLESS) if old.get(k) != new.get(k)):
            found.append((f"the env_kwargs {_shown(old, keys)}", _shown(new, keys)))
        if then.true_reward != now.true_reward:
            own = "the task's own"
            found.append((f"{then.true_reward or own} as true reward", now.true_reward or own))
    if then.time_limit and now.time_limit and then.time_limit != now.time_limit:
        found.append((f"a time limit of {then.time_limit} steps", f"one of {now.time_limit}"))
    return found


def _space_differences(made: Any, target: Any) -> list[tuple[str, str]]:
    found = []
    for name in ("observation", "action"):
        ours, theirs = (getattr(each, f"{name}_space") for each in (made, target))
        old, new = leaves(ours), leaves(theirs)
        if column_order(ours, theirs) is not None:
            found.append((f"the keys {_keys(old)}", f"the order {_keys(new)}, matched by name"))
        elif () not in old and () not in new and list(old) != list(new):
            found.append((f"the keys {_keys(old)}", f"{_keys(new)}, matched by position"))
        for key in [key for key in old if key in new and _bounds_differ(old[key], new[key])][:1]:
            found.append((f"{name}s in the bounds {_bounds(old[key])}", _bounds(new[key])))
    return found


def _bounds_differ(one: spaces.Space, other: spaces.Space) -> bool:
    """An infinite bound often stands for an unknown one, and does not count."""
    if not (isinstance(one, spaces.Box) and isinstance(other, spaces.Box)):
        return bool(np.any(getattr(one, "start", 0) != getattr(other, "start", 0)))
    if one.low.size != other.low.size:
        return False
    old, new = (np.array([box.low.ravel(), box.high.ravel()], float) for box in (one, other))
    known = (np.abs(old) < _UNLIMITED) & (np.abs(new) < _UNLIMITED)
    # A zip holds its bounds as text, with eight decimals.
    return not np.allclose(old[known], new[known], rtol=1e-4, atol=0)


def _bounds(space: spaces.Space) -> str:
    if not isinstance(space, spaces.Box):
        return str(space)
    low, high = (np.array2string(each.ravel(), threshold=6) for each in (space.low, space.high))
    return f"{low} to {high}"


def _keys(parts: dict[tuple, spaces.Space]) -> str:
    return ", ".join(".".join(map(str, key)) for key in parts)


def _shown(arguments: dict[str, Any], keys: list[str]) -> str:
    return ", ".join(
        f"{k}={arguments[k]!r}" if k in arguments else f"the default {k}" for k in keys
    )


def _arguments(origin: Origin) -> dict[str, Any]:
    """A live recording lists the registered arguments too."""
    spec = _spec(origin.task)
    registered = spec.kwargs if spec else {}
    return {k: v for k, v in (origin.env_kwargs or {}).items() if registered.get(k, ...) != v}


def _spec(task: str | None) -> Any:
    return gym.registry.get(_id(task or ""))


def _id(task: str) -> str:
    """Without the module that registers it."""
    name = task.rpartition(":")[2]
    return name if name in gym.registry or "-v" in name else task
