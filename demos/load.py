"""Demos from a path, in whichever format it holds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from gymnasium import spaces

from .demos import Demos
from .store import read_store

FORMATS = {"onlooker": "our own store, written by record"}


class TaskLike(Protocol):
    """What reading needs to know about the task that the user named."""

    name: str
    observation_space: spaces.Space
    action_space: spaces.Space
    time_limit: int


@dataclass(frozen=True, kw_only=True)
class ReadSettings:
    pass


def read_demos(path: Path, task: TaskLike | None, settings: ReadSettings) -> Demos:
    return read_store(path)
