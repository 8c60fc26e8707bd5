"""The curves and final numbers of a report as TensorBoard logs."""

import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...demos.files import PARTIAL
from ...demos.folders import remove
from ...errors import require
from .tables import Agent, Group, curve_points, first_step

_FINAL = ("mean_return", "mean_length", "mean_distance", "score")


def write_events(folder: Path, groups: Sequence[Group]) -> None:
    """Replace `folder`. An agent is one run in all groups, so that it keeps its colour."""
    require("tensorboard", "tensorboard")
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.event_file_writer import EventFileWriter

    runs: dict[str, list[tuple[str, int, float | None]]] = {}
    for group in groups:
        for agent in group["agents"]:
            runs.setdefault(agent["name"], []).extend(_scalars(group, agent))
    partial = folder.with_name(f".{folder.name}{PARTIAL}")
    remove(partial)
    partial.mkdir()
    for number, (name, scalars) in enumerate(runs.items(), 1):
        # A name may hold anything, a path included. The number keeps the folders apart.
        slug = re.sub(r"\W+", "-", name).strip("-")[:50]
        writer = EventFileWriter(str(partial / f"{number:02}-{slug}"))
        for tag, step, value in scalars:
            if value is not None:
                summary = Summary(value=[Summary.Value(tag=tag, simple_value=value)])
                writer.add_event(Event(wall_time=time.time(), step=step, summary=summary))
        writer.close()
    remove(folder)
    partial.rename(folder)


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
