"""Pieces of episodes that can be compared, named by their episode and their first step."""

import zlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...demos.demos import Demos
from ...errors import OnlookerError


class Pair(NamedTuple):
    """Steps count from 0 within an episode. A segment is shorter only if its episode terminates."""

    first_episode: int
    first_step: int
    second_episode: int
    second_step: int
    steps: int


class Pool:
    """The steps of `demos`, with each episode in one piece."""

    def __init__(self, demos: Demos) -> None:
        ordered = demos.select(np.argsort(demos.episode, kind="stable"))
        self.demos = replace(ordered, stage=np.zeros_like(ordered.stage))
        episode = self.demos.episode
        self._starts = np.searchsorted(episode, episode)
        self._stops = np.searchsorted(episode, episode, "right")

    def starts(self, length: int) -> np.ndarray:
        """The rows at which a segment can start."""
        room = self._stops - np.arange(self.demos.steps)
        return np.flatnonzero((room >= length) | self.demos.terminated[self._stops - 1])

    def pair(self, first: int, second: int, length: int) -> Pair:
        """Of the segments that start at these rows."""
        places = [(self.demos.episode[row], row - self._starts[row]) for row in (first, second)]
        return Pair._make([*map(int, np.ravel(places)), length])

    def rows(self, pair: Pair) -> list[slice]:
        return [self._span(*place, pair.steps) for place in (pair[:2], pair[2:4])]

    def segments(self, pair: Pair) -> list[Demos]:
        return [self.demos.select(rows) for rows in self.rows(pair)]

    def checksum(self, pair: Pair) -> str:
        """It starts with a letter, or a spreadsheet might take it for a number."""
        shown = np.concatenate([self.demos.observations[rows] for rows in self.rows(pair)])
        return f"c{zlib.crc32(shown.tobytes()):08x}"

    def _span(self, episode: int, step: int, length: int) -> slice:
        start, stop = np.searchsorted(self.demos.episode, [episode, episode + 1]).tolist()
        if start == stop:
            raise OnlookerError(
                f"There is no episode {episode}. They are numbered from {self.demos.episode[0]} to "
                f"{self.demos.episode[-1]}, as `onlooker export --format csv` shows."
            )
        last = stop - start - (1 if self.demos.terminated[stop - 1] else length)
        if step > last:
            raise OnlookerError(
                f"Episode {episode} has {stop - start} steps, so no segment of {length} starts at "
                f"its step {step}. Steps count from 0."
            )
        return slice(start + step, min(start + step + length, stop))
