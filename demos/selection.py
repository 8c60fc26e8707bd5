"""The reading settings that apply to demos of any format: their names, stages and part."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ..errors import OnlookerError
from .assemble import REGROUPED, with_notes
from .demos import Demos
from .reading import ReadSettings
from .spaces import width

SELECTION = ("n_demos", "log_steps")


def as_asked(demos: Demos, settings: ReadSettings, used: Collection[str] = ()) -> Demos:
    """With a note on the settings that were given and had no say, here or among those `used`."""
    used = {*used, *SELECTION, "observation_names"}
    if settings.observation_names:
        demos = _named(demos, tuple(settings.observation_names))
    if settings.stage_steps and demos.stages == 1:
        _check_order(demos, "stage_steps")
        demos = replace(demos, stage=np.arange(demos.steps) // settings.stage_steps)
        used.add("stage_steps")
    unused = [name for name in settings.changed() if name not in used]
    note = f"These settings have no effect on this data, and were ignored: {', '.join(unused)}."
    return with_notes(selected(demos, settings), [note] if unused else [])


def selected(demos: Demos, settings: ReadSettings) -> Demos:
    """A smaller choice is always a part of a larger one."""
    if settings.log_steps:
        demos = _first_steps(demos, settings.log_steps)
    return _first_episodes(demos, settings.n_demos) if settings.n_demos else demos


def without_selection(settings: ReadSettings) -> ReadSettings:
    return replace(settings, n_demos=None, log_steps=None)


def _named(demos: Demos, names: tuple[str, ...]) -> Demos:
    if len(names) != (columns := width(demos.observation_space)):
        raise OnlookerError(
            f"observation_names has {len(names)} names, but an observation has {columns} columns. "
            "Give one name for each."
        )
    for name, count in Counter(names).items():
        if count > 1 or not (isinstance(name, str) and name.strip()):
            fault = "twice" if count > 1 else "which is no name"
            raise OnlookerError(f"observation_names holds {name!r} {fault}. Name each column.")
    return replace(demos, observation_names=names)


def _check_order(demos: Demos, setting: str) -> None:
    """The steps of parallel environments stand one after the other, and so not in their order."""
    breaks_off = demos.ended.any() and (~demos.continues & ~demos.ended)[:-1].any()
    if breaks_off or REGROUPED in demos.notes:
        raise OnlookerError(
            f"{setting} cuts a log by the order of its rows, but these come from several "
            "environments side by side. Give the log a column `stage` in its place."
        )


def _first_steps(demos: Demos, count: int) -> Demos:
    if count > demos.steps:
        raise OnlookerError(
            f"log_steps is {count:,}, but the demos have {demos.steps:,} steps. Lower it."
        )
    if demos.stages == 1:
        _check_order(demos, "log_steps")
    else:
        # A stage holds one environment after the other, so its first rows are not its earliest.
        count = int(np.searchsorted(demos.stage, demos.stage[count - 1], side="right"))
    return demos.select(slice(count))


def _first_episodes(demos: Demos, count: int) -> Demos:
    episodes, first_rows = np.unique(demos.episode, return_index=True)
    if count > len(episodes):
        raise OnlookerError(
            f"n_demos is {count:,}, but the demos have {len(episodes):,} episodes. Lower it."
        )
    return demos.select(np.isin(demos.episode, episodes[np.argsort(first_rows)[:count]]))
