"""The numbers in the `info` of someone else's steps, as feature maps expect them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_NUMBER = (int, float, np.number, np.bool_)


def numbers_in(info: Mapping[str, Any]) -> dict[str, Any]:
    single = {
        k: v.item() if isinstance(v, np.ndarray) and v.size == 1 else v for k, v in info.items()
    }
    return {key: value for key, value in single.items() if isinstance(value, _NUMBER)}


def join_numbers(
    parts: Sequence[Mapping[str, np.ndarray]], sizes: Sequence[int]
) -> dict[str, np.ndarray]:
    """The info of several sets of environments as one, with NaN where a set lacks a key."""
    pairs = list(zip(parts, sizes, strict=True))
    return {
        key: np.concatenate([part[key] if key in part else np.full(n, np.nan) for part, n in pairs])
        for key in set().union(*parts)
    }


def stack_numbers(steps: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """One (N,) array a key, with NaN where a step lacks it."""
    return {
        key: np.array([step.get(key, np.nan) for step in steps], np.float64)
        for key in set().union(*steps)
    }
