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


def stack_numbers(steps: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """One (N,) array a key, with NaN where a step lacks it."""
    return {
        key: np.array([step.get(key, np.nan) for step in steps], np.float64)
        for key in set().union(*steps)
    }
