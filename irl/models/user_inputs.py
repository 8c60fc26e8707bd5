"""Observations as a user's policy network gets them."""

import copy
from typing import Any

import numpy as np
from gymnasium import spaces
from torch import Tensor

from ...demos.layout import Layout
from ...demos.spaces import leaves, width
from .normalizer import Normalizer


def input_normalizer(space: spaces.Space, norm_obs: bool) -> Normalizer:
    """Only vectors of real numbers adapt. Images, graphs, indices and flags keep their values."""
    marks = [
        np.full(width(leaf), np.issubdtype(leaf.dtype, np.floating) and len(leaf.shape or ()) < 2)
        for leaf in leaves(space).values()
    ]
    adapts = np.concatenate(marks) & Layout.of(space).plain & norm_obs
    return Normalizer(np.zeros(len(adapts)), np.ones(len(adapts)), adapts=adapts, unit_free=True)


def in_shape(space: spaces.Space, rows: Tensor) -> Any:
    """A batch in the shape of `space`, with a dict for a Dict. Choices stay one-hot."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return rows
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return rows.reshape(-1, *space.shape or ())
    parts = list(space.values() if isinstance(space, spaces.Dict) else space)
    values = tuple(map(in_shape, parts, rows.split([width(part) for part in parts], dim=1)))
    return dict(zip(space, values, strict=True)) if isinstance(space, spaces.Dict) else values


def sample_rows(space: spaces.Space, count: int = 3) -> np.ndarray:
    """Random observations, to try a network on where no real ones are at hand."""
    space = copy.deepcopy(space)
    space.seed(0)
    rows = np.array([spaces.flatten(space, space.sample()) for _ in range(count)], float)
    return np.where(np.abs(rows) < 1e15, rows, 0)  # some bounds are the largest float32
