"""Pairs of equally long pieces of episodes, one from a worse stage and one from a better."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....demos.demos import Demos
from ...models.reward import Reward, logged_values

_HELD_OUT_EVERY = 5  # episodes
_ROWS_AT_ONCE = 2048


class Snippets(NamedTuple):
    length: int
    starts: list[np.ndarray]  # for each stage from worst to best, the rows where one can start

    @classmethod
    def of(cls, demos: Demos, ranking: Sequence[int], length: int) -> "Snippets":
        """`length` is halved until every ranked stage has a snippet."""
        breaks = np.flatnonzero(~demos.continues)
        room = breaks[np.searchsorted(breaks, np.arange(demos.steps))] - np.arange(demos.steps) + 1
        bounds = [np.searchsorted(demos.stage, [k, k + 1]) for k in ranking]
        while any(room[low:high].max() < length for low, high in bounds):
            length //= 2
        return cls(length, [low + np.flatnonzero(room[low:high] >= length) for low, high in bounds])

    def split(self, episode: np.ndarray) -> tuple["Snippets", "Snippets | None"]:
        """Those to train on, and those of held-out episodes if every stage can spare some."""
        held = [episode[each] % _HELD_OUT_EVERY == 0 for each in self.starts]
        if not all(mask.any() and not mask.all() for mask in held):
            return self, None
        both = list(zip(self.starts, held, strict=True))
        return (
            Snippets(self.length, [each[~mask] for each, mask in both]),
            Snippets(self.length, [each[mask] for each, mask in both]),
        )

    def pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The rows of `count` worse snippets, then those of `count` better ones."""
        starts = self.starts
        one = rng.integers(len(starts), size=count)
        other = (one + rng.integers(1, len(starts), size=count)) % len(starts)
        ranks = np.concatenate([np.minimum(one, other), np.maximum(one, other)])
        draws = zip(ranks, rng.random(len(ranks)), strict=True)
        first = [starts[k][int(draw * len(starts[k]))] for k, draw in draws]
        return (np.array(first)[:, None] + np.arange(self.length)).ravel()

    def accuracy(self, reward: Reward, demos: Demos, count: int, rng: np.random.Generator) -> float:
        """The share of `count` pairs that `reward` puts in the right order."""
        rows, place = np.unique(self.pairs(count, rng), return_inverse=True)
        parts = map(demos.select, np.array_split(rows, -(-len(rows) // _ROWS_AT_ONCE)))
        values = [logged_values(reward, each) for each in parts]
        worse, better = np.concatenate(values)[place].reshape(2, count, self.length).sum(axis=2)
        return float(np.mean(better > worse))


def most_telling(rows: np.ndarray, stage: np.ndarray, count: int) -> np.ndarray:
    """The `count` standardised columns whose means and mean sizes differ most between stages."""
    parts = np.split(rows, np.flatnonzero(np.diff(stage)) + 1)
    moments = np.array([(part.mean(axis=0), np.abs(part).mean(axis=0)) for part in parts])
    return np.sort(np.argsort(-moments.var(axis=0).sum(axis=0))[:count])
