"""Saying so when a policy, a reward or demos are used on something that they were not made on."""

import logging
from typing import Any

import gymnasium as gym
import numpy as np

from ..demos.demos import Demos
from ..demos.fitting import differences
from ..demos.origin import Origin
from ..demos.reading import KnownTask
from ..demos.spaces import column_order, leaves

log = logging.getLogger(__name__)


def announce_transfer(subject: str, made: Any, target: Any) -> None:
    """`target` is a task, demos or an environment. What either does not know is left out."""
    own, wanted = made.observation_space, target.observation_space
    if isinstance(target, Demos):
        task = KnownTask("the data", wanted, target.action_space, 0, target.origin)
    else:
        task = KnownTask.of(target)
    notes = differences(made.origin, own, made.action_space, task, subject)
    old, new = ([".".join(map(str, key)) for key in leaves(space)] for space in (own, wanted))
    if old != new and all(old + new):
        way = "position" if column_order(own, wanted) is None else "name"
        notes.append(
            f"{subject} was made with the keys {', '.join(old)}, and is used with "
            f"{', '.join(new)}. They are matched by {way}."
        )
    for note in notes:
        log.warning(note)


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
    task, given = settings.get("task"), settings.get("task_settings")
    # A recovery has these settings even where it was given no task.
    if not (task and given and (manifest["kind"] in ("demos", "training") or given["env_kwargs"])):
        return Origin(task)
    spec = gym.registry.get(task.rpartition(":")[2])
    limit = given["max_episode_steps"] or (spec.max_episode_steps if spec else None)
    return Origin(task, given["env_kwargs"], limit, given["true_reward"])
