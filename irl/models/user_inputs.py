"""Observations as a user's policy network gets them."""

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
