"""The curves and final numbers of a report as TensorBoard logs."""

import time
from collections.abc import Iterator, Sequence

from ...demos.manifest import events_folder
from ...errors import require
from ..live_log import event_records
from .tables import Agent, Group, curve_points, first_step

_FINAL = ("mean_return", "mean_length", "mean_distance", "score")


def event_files(groups: Sequence[Group]) -> dict[str, bytes]:
    """By path. An agent is one run in all groups, so that it keeps its colour."""
    require("tensorboard", "tensorboard")
    runs: dict[str, list[tuple[str, int, float | None]]] = {}
    for group in groups:
        for agent in group["agents"]:
            runs.setdefault(agent["name"], []).extend(_scalars(group, agent))
    files, now = {}, time.time()
    for number, (name, scalars) in enumerate(runs.items(), 1):
        path = f"{events_folder(number, name)}/events.out.tfevents.{now:.0f}.onlooker"
        files[path] = event_records((tag, x, step) for tag, step, x in scalars if x is not None)
    return files


def _scalars(group: Group, agent: Agent) -> Iterator[tuple[str, int, float | None]]:
    title = group["title"]
    start = last = first_step(group, agent)
    for step, mean, *_ in curve_points(agent):
        last = start + step
        yield f"{title}/return", last, mean
    for metric in _FINAL:
        yield f"{title}/final/{metric}", last, agent[metric]
    if agent["gap_closed"]:
        yield f"{title}/final/gap_closed", last, agent["gap_closed"]["mean"]
