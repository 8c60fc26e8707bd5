"""The KL weight and the value over a state space of two or three dimensions."""

from typing import Any

import numpy as np
from gymnasium import spaces
from scipy.stats import binned_statistic_2d

from ...demos.demos import Demos
from .base import Improver

_BINS = 32
_MOST_STATES = 100_000
_CHUNK = 4096


def state_maps(improver: Improver, demos: Demos) -> dict[str, Any] | None:
    """Means over the logged states in each cell, so that nothing is drawn where there are none.

    Three dimensions give one map for each pair of them.
    """
    space, states = demos.observation_space, demos.observations[:: demos.steps // _MOST_STATES + 1]
    if not isinstance(space, spaces.Box) or states.shape[1] not in (2, 3):
        return None
    parts = np.array_split(states, len(states) // _CHUNK + 1)
    surveys = [improver.survey(part) for part in parts]
    surveyed = np.hstack([list(each.values()) for each in surveys])
    maps: dict[str, Any] = {name: [] for name in surveys[0]}
    for x, y in [(0, 1), (0, 2), (1, 2)][: 2 * states.shape[1] - 3]:
        places = states[:, [x, y]].T.astype(np.float64)
        means, x_edges, y_edges, _ = binned_statistic_2d(*places, surveyed, bins=_BINS)
        for name, mean in zip(maps, means, strict=True):
            maps[name].append(
                {
                    "x": x_edges.tolist(),
                    "y": y_edges.tolist(),
                    "values": np.ma.masked_invalid(_rounded(mean)).T.tolist(),
                    "x_label": demos.column_names[x],
                    "y_label": demos.column_names[y],
                }
            )
    return maps


def _rounded(values: np.ndarray) -> np.ndarray:
    """To six significant digits, which keeps the page small in any units."""
    return np.char.mod("%.6g", values).astype(float)
