"""What the VecEnv wrappers around a Stable-Baselines3 model make of a task's observations.

Transposing and stacking only move numbers, so any chain of them is one index into the latest rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from ...demos.spaces import column_order, leaves, space_from_json, space_to_json, unflatten, width
from .normalizer import Normalizer


@dataclass(frozen=True, eq=False)
class Inputs:
    """From flat rows of a task to the observations, in `space`, that a model is given."""

    space: spaces.Space
    columns: np.ndarray  # of each input, in a history of rows that has the newest first
    blank: np.ndarray  # the row that stands for the time before an episode
    normalizer: Normalizer | None = None  # of the inputs

    @classmethod
    def of(cls, space: spaces.Space) -> Self:
        return cls(space, np.arange(width(space)), np.zeros(width(space), np.float32))

    @property
    def frames(self) -> int:
        return len(self.columns) // len(self.blank)

    @property
    def keeps_order(self) -> bool:
        return np.array_equal(self.columns, np.arange(len(self.blank)))

    def __call__(
        self, rows: np.ndarray, history: np.ndarray | None, starts: np.ndarray
    ) -> tuple[Any, np.ndarray | None]:
        """A batch of observations, and the history to pass next time."""
        if self.frames > 1:
            earlier = np.tile(self.blank, (len(rows), self.frames - 1))
            if history is not None:
                earlier[~starts] = history[~starts, : earlier.shape[1]]
            rows = history = np.hstack([rows, earlier])
        rows = rows[:, self.columns]
        return unflatten(self.space, self.normalizer(rows) if self.normalizer else rows), history

    def transposed(self) -> Self:
        """Under VecTransposeImage."""
        order = self._gather(
            lambda _, leaf, index: index.transpose(2, 0, 1) if is_channels_last(leaf) else index
        )
        return self._taking(channels_first(self.space), order)

    def stacked(self, frames: int, first: Mapping[Any, bool], space: spaces.Space) -> Self:
        """Under VecFrameStack, which has `space` and stacks each key on its first or last axis."""
        size = len(self.columns)

        def stack(key: Any, _: spaces.Space, index: np.ndarray) -> np.ndarray:
            oldest_first = [index + age * size for age in reversed(range(frames))]
            return np.concatenate(oldest_first, axis=0 if first[key] else -1)

        ages, order = np.divmod(self._gather(stack), size)
        stacked = self._taking(space, order)
        blank = self.blank.copy()
        if self.normalizer:  # the stack starts from zeros that are already standardised
            blank[self.columns] = self.normalizer.mean
        return replace(stacked, columns=stacked.columns + ages * size, blank=blank)

    def normalized(self, state: Mapping[str, Any]) -> Self:
        """Under the VecNormalize that has these attributes."""
        if not state["norm_obs"]:
            return self
        moments, epsilon = state["obs_rms"], state["epsilon"]
        moments = moments if isinstance(moments, dict) else {None: moments}
        parts = parts_of(self.space)
        owner = np.repeat(np.arange(len(parts)), [width(leaf) for leaf in parts.values()])
        mean, variance = np.zeros(len(owner)), np.full(len(owner), 1 - epsilon)
        adapts = np.zeros(len(owner), bool)
        for key, each in moments.items():
            at = owner == list(parts).index(key)
            mean[at], variance[at], adapts[at] = each.mean.ravel(), each.var.ravel(), True
        some = None if adapts.all() else adapts
        normalizer = Normalizer(mean, variance, each.count, state["clip_obs"], epsilon, some)
        space = with_parts(self.space, lambda key, leaf: real(leaf) if key in moments else leaf)
        return replace(self, space=space, normalizer=normalizer)

    def reading(self, own: spaces.Space, given: spaces.Space) -> Self:
        """For rows of `given` in place of `own`: with keys in another order, or channels last."""
        order = np.arange(len(self.blank))
        if _shapes(given) != _shapes(own) == _shapes(channels_first(given)):
            order = type(self).of(given).transposed().columns
            given = channels_first(given)
        if (by_key := column_order(own, given)) is not None:
            order = order[by_key]
        ages, columns = np.divmod(self.columns, len(order))
        columns = ages * len(order) + order[columns]
        return replace(self, columns=columns, blank=self.blank[np.argsort(order)])

    def contents(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays = {"inputs.columns": self.columns, "inputs.blank": self.blank}
        arrays |= self.normalizer.arrays("inputs") if self.normalizer else {}
        return arrays, {"input_space": space_to_json(self.space)}

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], header: Mapping[str, Any]) -> Self:
        normalizer = Normalizer.from_arrays(arrays, "inputs") if "inputs.mean" in arrays else None
        space = space_from_json(header["input_space"])
        return cls(space, arrays["inputs.columns"], arrays["inputs.blank"], normalizer)

    def _gather(self, move: Callable[[Any, spaces.Space, np.ndarray], np.ndarray]) -> np.ndarray:
        """Where each new input comes from, if `move` rearranges each part's indices."""
        start, moved = 0, []
        for key, leaf in parts_of(self.space).items():
            index = np.arange(start, start := start + width(leaf))
            shaped = index.reshape(leaf.shape) if isinstance(leaf, spaces.Box) else index
            moved.append(move(key, leaf, shaped).ravel())
        return np.concatenate(moved)

    def _taking(self, space: spaces.Space, order: np.ndarray) -> Self:
        normalizer = self.normalizer and self.normalizer.rearranged(order)
        return replace(self, space=space, columns=self.columns[order], normalizer=normalizer)


def parts_of(space: spaces.Space) -> dict[Any, spaces.Space]:
    """A Dict's parts, or any other space under the key None."""
    return dict(space.items()) if isinstance(space, spaces.Dict) else {None: space}


def with_parts(space: spaces.Space, change: Callable[[Any, Any], spaces.Space]) -> spaces.Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, change(key, leaf)) for key, leaf in space.items()])
    return change(None, space)


def real(space: spaces.Space) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, space.shape)


def is_image(space: spaces.Space) -> bool:
    """By the library's test, which is not quite ours."""
    if not (isinstance(space, spaces.Box) and len(space.shape) == 3 and space.dtype == np.uint8):
        return False
    return bool((space.low == 0).all() and (space.high == 255).all())


def is_channels_last(space: spaces.Space) -> bool:
    return is_image(space) and bool(np.argmin(space.shape or ()))


def channels_first(space: spaces.Space) -> spaces.Space:
    def move(_: Any, leaf: Any) -> spaces.Space:
        if not is_channels_last(leaf):
            return leaf
        return spaces.Box(0, 255, (leaf.shape[2], *leaf.shape[:2]), np.uint8)

    return with_parts(space, move)


def _shapes(space: spaces.Space) -> dict[tuple, Any]:
    return {keys: leaf.shape for keys, leaf in leaves(space).items()}
