"""Rows of a log as they arise: for TensorBoard, the user's callback, and the times by phase."""

import csv
import io
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from typing import Any

from ..demos.files import write_bytes
from ..demos.folders import OutputFolder
from ..errors import OnlookerError, require

TIMES_FILE = "times.csv"  # apart from log.csv, which is the same in every run of one seed
FIT_FILE = "fit.csv"
PHASES = ("collecting", "reward", "learning", "evaluation", "saving")
FIT_INTERVAL = 100
_EVENTS = "tensorboard/events.out.tfevents.{}.onlooker"

Callback = Callable[[dict[str, float]], Any]

_current: ContextVar["LiveLog | None"] = ContextVar("live_log", default=None)


class LiveLog:
    """Of one command. It is checked when it is made, and takes rows within `writing_to`."""

    def __init__(self, tensorboard: bool, callback: Callback | None) -> None:
        if tensorboard:
            require("tensorboard", "tensorboard")
        if callback is not None and not callable(callback):
            raise OnlookerError(f"callback must be a function of one row, not {callback!r}.")
        self.files = [TIMES_FILE, *[_EVENTS.format("?" * 10)] * tensorboard]
        self._callback = callback
        self._events = _EVENTS.format(int(time.time())) if tensorboard else None
        self._phase: str | None = None
        self._seconds = dict.fromkeys(PHASES, 0.0)
        self._unsaved: list[list[float]] = []
        self._fits: list[tuple[str, int, str, float]] = []
        self._fit_steps: Counter[str] = Counter()

    @contextmanager
    def writing_to(self, folder: OutputFolder) -> Iterator[None]:
        self._folder, self._since = folder, time.perf_counter()
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def add(self, row: Mapping[str, Any]) -> None:
        seconds, self._seconds = self._seconds, dict.fromkeys(PHASES, 0.0)
        seconds["learning"] = time.perf_counter() - self._since - sum(seconds.values())
        self._unsaved.append([row["steps"], *(round(each, 4) for each in seconds.values())])
        self._send({**row, **{f"time/{phase}": each for phase, each in seconds.items()}})
        self._since = time.perf_counter()

    def add_fit(self, name: str, steps: int, metrics: Mapping[str, float]) -> None:
        self._fit_steps[name] += steps
        done = self._fit_steps[name]
        self._fits += [(name, done, *pair) for pair in metrics.items()]
        self._send({"steps": done, **{f"{name}/{key}": each for key, each in metrics.items()}})

    def save(self) -> None:
        path = self._folder.path
        if self._unsaved:
            file = path / TIMES_FILE
            earlier = file.read_bytes() if file.exists() else _csv([("steps", *PHASES)])
            write_bytes(file, earlier + _csv(self._unsaved))
            self._unsaved = []
        if self._fits and FIT_FILE in self._folder.files:
            write_bytes(path / FIT_FILE, _csv([("fit", "steps", "metric", "value"), *self._fits]))

    def _send(self, row: Mapping[str, Any]) -> None:
        numbers: dict[str, Any] = {name: x for name, x in row.items() if isinstance(x, Real)}
        if self._events:
            step, file = int(row["steps"]), self._folder.path / self._events
            tagged = {x if "/" in x else f"train/{x}": numbers[x] for x in numbers if x != "steps"}
            if is_new := not file.exists():
                self._folder.begin()
                file.parent.mkdir(exist_ok=True)
            with file.open("ab") as events:
                events.write(event_records([(*pair, step) for pair in tagged.items()], is_new))
        if self._callback:
            self._callback(numbers)


def log_row(row: Mapping[str, Any]) -> None:
    """A row of log.csv."""
    if live := _current.get():
        live.add(row)


def log_fit(name: str, steps: int, **metrics: float) -> None:
    """The metrics of the fit `name`, which has taken so many `steps` since it last logged."""
    if live := _current.get():
        live.add_fit(name, steps, metrics)


def log_descent(name: str, optimizer: Any) -> None:
    """After every hundredth step of a `FlatAdam`, its loss and gradient norm."""
    if optimizer.steps % FIT_INTERVAL == 0:
        log_fit(name, FIT_INTERVAL, **optimizer.metrics())


def save_live_log() -> None:
    if live := _current.get():
        live.save()


@contextmanager
def timed(phase: str) -> Iterator[None]:
    """What no phase claims counts as learning. Within another phase, the outer one counts."""
    live = _current.get()
    if live is None or live._phase:
        yield
        return
    live._phase, start = phase, time.perf_counter()
    try:
        yield
    finally:
        live._phase = None
        live._seconds[phase] += time.perf_counter() - start


def event_records(scalars: Iterable[tuple[str, float, int]], begins_file: bool = True) -> bytes:
    """Each (tag, value, step) in TensorBoard's format. Its own writers would import torch."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter

    writer, now = RecordWriter(content := io.BytesIO()), time.time()
    if begins_file:
        writer.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
    for tag, value, step in scalars:
        summary = Summary(value=[Summary.Value(tag=tag, simple_value=value)])
        writer.write(Event(wall_time=now, step=step, summary=summary).SerializeToString())
    return content.getvalue()


def _csv(rows: Iterable[Iterable[Any]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()
