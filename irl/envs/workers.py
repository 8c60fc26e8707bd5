"""The environments of one task, shared among this process and workers, each stepping several.

Every environment has a seed of its own, so it does not matter which process holds it.
"""

import logging
import os
import tempfile
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
import numpy as np

from ...demos.layout import row_type
from ...demos.spaces import clip_actions, width
from ...errors import OnlookerError
from ..processes import Channel, Child, Closed
from ..user_modules import variables
from ..warning_log import collecting_warnings
from .actors import random_actor
from .base import Envs, Step
from .info import join_numbers

# Only the speed depends on these.
START_SECONDS = 1.5  # that workers take to start
MESSAGE_SECONDS = 6e-5  # that a worker adds to each step
_AWAKE_SECONDS = 1e-3
_PROBE_STEPS, _PROBE_SECONDS = 32, 0.1

log = logging.getLogger(__name__)


class Copies(NamedTuple):
    """What a worker needs to make its share."""

    name: str
    observation_space: gym.Space
    action_space: gym.Space
    open: Callable[[Sequence[int]], Envs]  # one environment for each seed
    modules: tuple[str, ...] = ()  # that other work there will import


class Probe(NamedTuple):
    """A few random steps of one environment."""

    steps: int
    checksum: int
    seconds: float  # of one step
    writes: bool = False  # into the variables of a script, which travel with the task

    @classmethod
    def of(cls, copies: Copies, steps: int | None = None) -> "Probe":
        act, times = random_actor(copies.action_space, 0), list[float]()
        before = _packed(copies)
        with closing(copies.open([0])) as envs:
            checksum = zlib.crc32((obs := envs.reset()).tobytes())
            while len(times) < (steps or _PROBE_STEPS) and (steps or sum(times) < _PROBE_SECONDS):
                actions = clip_actions(copies.action_space, act(obs, np.zeros(1, bool)))
                start = time.perf_counter()
                step = envs.step(actions)
                times.append(time.perf_counter() - start)
                for column in (*step[:4], obs := step.observations):
                    checksum = zlib.crc32(column.tobytes(), checksum)
        return cls(len(times), checksum, float(np.median(times)), _packed(copies) != before)

    def processes(self, count: int, cores: int, steps: float) -> int:
        """How many would take so many `steps` of `count` environments soonest."""

        def seconds(processes: int) -> float:
            each = -(-count // processes) * self.seconds + (processes - 1) * MESSAGE_SECONDS
            return steps / count * each + (processes > 1) * START_SECONDS

        return min(range(1, min(count, cores) + 1), key=seconds)


class Unlike(Exception):
    """Another process cannot make the same task."""


def repeat_probe(child: Child, copies: Copies, probe: Probe) -> None:
    """Ask a `child` that calls `answer_probe`. Then `check_probe` awaits its answer."""
    if probe.writes:
        raise Unlike("it changes variables of your script")
    if not (packed := _packed(copies)):
        raise Unlike("it cannot be pickled")
    child.send((packed, probe))


def answer_probe(channel: Channel) -> Copies:
    sent, probe = channel.receive()
    try:
        copies = cloudpickle.loads(sent)
        with collecting_warnings(quiet=True):
            is_same = Probe.of(copies, probe.steps).checksum == probe.checksum
        for name in copies.modules:
            import_module(name)
    except Exception as error:
        channel.send((f"it cannot be made there ({error})", {}))
        raise Closed from None
    channel.send((None if is_same else "the same seed gives other steps there", variables()))
    return copies


def check_probe(child: Child) -> None:
    """A task may depend on this process, through a global variable or a global generator."""
    try:
        cause, theirs = child.receive()
    except Closed:
        raise Unlike(child.cause_of_death()) from None
    for module, ours in variables().items():
        for name in ours if module in theirs else ():
            if ours[name] != theirs[module].get(name):
                raise Unlike(f"{module}.{name} has another value there")
    if cause:
        raise Unlike(cause)


def _packed(copies: Copies) -> bytes | None:
    try:
        return cloudpickle.dumps(copies)
    except Exception:  # a user's factory may hold anything
        return None


class WorkerEnvs:
    """This process steps the first share of the seeds. Steps come back through shared memory."""

    def __init__(self, copies: Copies, seeds: Sequence[int], processes: int, probe: Probe) -> None:
        self.count, self._name = len(seeds), copies.name
        edges = np.linspace(0, self.count, processes + 1).astype(int).tolist()
        self._shares = list(map(slice, edges, edges[1:]))
        with ExitStack() as stack:
            self.children = [stack.enter_context(closing(Child(_serve))) for _ in edges[2:]]
            for child in self.children:
                repeat_probe(child, copies, probe)
            self._own = stack.enter_context(closing(copies.open(seeds[self._shares[0]])))
            for child in self.children:
                check_probe(child)
            handle, path = tempfile.mkstemp(".onlooker-steps")
            os.close(handle)
            stack.callback(_remove, path)
            self._table = _table(path, copies, self.count, "w+")
            for child, share in zip(self.children, self._shares[1:], strict=True):
                child.send((path, seeds, share))
            self._answers()
            _remove(path)  # where a mapped file can be, so that a kill leaves nothing behind
            self.close = stack.pop_all().close

    def reset(self) -> np.ndarray:
        self._ask([None] * len(self._shares))
        return self._table["observations"].copy()

    def step(self, actions: np.ndarray) -> Step:
        infos = self._ask([actions[share] for share in self._shares])
        info = join_numbers(infos, [share.stop - share.start for share in self._shares])
        return Step(info=info, **{name: self._table[name].copy() for name in _COLUMNS})

    def _ask(self, actions: list[Any]) -> list[dict[str, np.ndarray]]:
        for child, share in zip(self.children, actions[1:], strict=True):
            child.send(share)
        return [_advance(self._own, actions[0], self._table[self._shares[0]]), *self._answers()]

    def _answers(self) -> list[Any]:
        answers = []
        for child in self.children:
            try:
                answer, warnings = child.receive(_AWAKE_SECONDS)
            except Closed:
                raise OnlookerError(
                    f"A worker process that stepped {self._name} died: {child.cause_of_death()}. "
                    "Finished stages are kept, and --resume continues from them. With --threads 1 "
                    "the task runs in this process."
                ) from None
            for warning in warnings:
                log.warning(warning)
            if isinstance(answer, OnlookerError):
                raise answer
            answers.append(answer)
        return answers


_COLUMNS = [name for name in Step._fields if name != "info"]


def _table(path: str, copies: Copies, count: int, mode: Any) -> np.ndarray:
    row = row_type(copies.observation_space), (width(copies.observation_space),)
    fields = list(zip(_COLUMNS, (row, np.float64, bool, bool, row), strict=True))
    return np.asarray(np.memmap(path, np.dtype(fields, align=True), mode, shape=count))


def _remove(path: str) -> None:
    with suppress(OSError):
        Path(path).unlink()


def _advance(envs: Envs, actions: np.ndarray | None, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Step, or without actions reset, into `rows`. Returns the info."""
    if actions is None:
        rows["observations"] = envs.reset()
        return {}
    step = envs.step(actions)
    for name in _COLUMNS:
        rows[name] = getattr(step, name)
    return step.info


def _serve(channel: Channel) -> None:
    copies = answer_probe(channel)
    path, seeds, share = channel.receive()
    rows, answer, said = _table(path, copies, len(seeds), "r+")[share], dict[str, Any](), 0
    with collecting_warnings(quiet=True) as warnings, ExitStack() as stack:
        try:
            envs = stack.enter_context(closing(copies.open(seeds[share])))
            while True:
                channel.send((answer, warnings.messages[said:]))
                said = len(warnings.messages)
                answer = _advance(envs, channel.receive(_AWAKE_SECONDS), rows)
        except OnlookerError as error:
            channel.send((OnlookerError(str(error)), []))
