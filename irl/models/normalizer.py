"""Running mean and variance."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from ...demos.layout import Layout
from ..accel.kernels import standardize

MOST_NUMBERS = 2**25
_CHUNK_ROWS, _CHUNK_NUMBERS = 65_536, 2**22
_CACHED_NUMBERS = 2**15
# Variation below this share of the mean, or below the floor, is float32's rounding.
_RESOLUTION, _FLOOR = 1e-7, 1e-15
_ORDINARY_SIZES = (1e-3, 100.0)


@dataclass(frozen=True, eq=False)
class Normalizer:
    """Standardises rows and clips them to ±`limit`, as Stable-Baselines3's VecNormalize does.

    A `unit_free` one keeps `epsilon` below a hundredth of each variance, so that small units are
    standardised too. Those of other tools and of the first file format add it as it is.
    """

    mean: np.ndarray
    variance: np.ndarray
    count: float = 0.0
    limit: float = 10.0
    epsilon: float = 1e-8
    adapts: np.ndarray | None = None  # the columns that are updated and clipped, if not all
    unit_free: bool = False

    @classmethod
    def identity(cls, width: int) -> "Normalizer":
        return cls(np.zeros(width), np.ones(width), unit_free=True)

    @classmethod
    def for_space(cls, space: spaces.Space, appended: int = 0) -> "Normalizer":
        """Pixels go from 0 to 1 and graphs stay as they are, since their columns can swap."""
        layout = Layout.of(space)
        if layout.is_plain:
            return cls.identity(len(layout.plain) + appended)
        variance = np.append(np.where(layout.pixels, 255.0**2, 1), np.ones(appended))
        adapts = np.append(layout.plain, np.ones(appended, bool))
        return cls(np.zeros(len(variance)), variance, adapts=adapts, unit_free=True)

    @classmethod
    def fit(cls, rows: np.ndarray, start: "Normalizer | None" = None) -> "Normalizer":
        normalizer = start or cls.identity(rows.shape[1])
        if normalizer.adapts is not None and not normalizer.adapts.any():
            return replace(normalizer, count=normalizer.count + len(rows))
        chunk = min(_CHUNK_ROWS, _CHUNK_NUMBERS // max(rows.shape[1], 1) + 1)
        for first in range(0, len(rows), chunk):
            normalizer = normalizer.updated(rows[first : first + chunk])
        return normalizer

    @property
    def constant(self) -> np.ndarray:
        """Which columns have not moved, but for rounding."""
        return np.sqrt(self.variance) <= np.maximum(_RESOLUTION * np.abs(self.mean), _FLOOR)

    @cached_property
    def scale(self) -> np.ndarray:
        if not self.unit_free:
            return 1 / np.sqrt(self.variance + self.epsilon)
        if_constant = self.epsilon * np.maximum(self.mean**2, 1)
        if_moving = np.minimum(self.epsilon, self.variance / 100)
        return 1 / np.sqrt(self.variance + np.where(self.constant, if_constant, if_moving))

    def without_constants(self) -> "Normalizer":
        """A number that never moved in the data must not be magnified once it does.

        Its unit is taken to be 1, unless its value and the other columns are far from that size.
        """
        constant = self.constant
        moves = ~constant if self.adapts is None else ~constant & self.adapts
        moving = np.sqrt(self.variance[moves])
        size = np.maximum(np.abs(self.mean), np.median(moving) if len(moving) else 0)
        least, most = _ORDINARY_SIZES
        unit = np.where((size > most) | ((size > _FLOOR) & (size < least)), size, 1)
        return replace(self, variance=np.where(constant, unit**2, self.variance))

    def rearranged(self, order: np.ndarray) -> "Normalizer":
        """For `rows[:, order]`."""
        adapts = None if self.adapts is None else self.adapts[order]
        return replace(self, mean=self.mean[order], variance=self.variance[order], adapts=adapts)

    def updated(self, rows: np.ndarray) -> "Normalizer":
        total = self.count + len(rows)
        share = len(rows) / total
        at = slice(None) if self.adapts is None else self.adapts
        rows, mean, variance = rows[:, at], self.mean.astype(float), self.variance.astype(float)
        own_mean, own_variance = _moments(rows)
        shift = own_mean - mean[at]
        mean[at] += share * shift
        variance[at] = (1 - share) * variance[at] + share * own_variance
        variance[at] += share * (1 - share) * shift**2
        return replace(self, mean=mean, variance=variance, count=total)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(rows, np.float32)
        if self.adapts is None:
            return standardize(rows, self.mean, self.scale, self.limit)
        scaled = standardize(rows, self.mean, self.scale, np.inf)
        scaled[:, self.adapts] = scaled[:, self.adapts].clip(-self.limit, self.limit)
        return scaled

    def lazily(self, rows: np.ndarray) -> Any:
        """As a call, but many images are scaled only as they are indexed: floats are large."""
        is_large = self.adapts is not None and rows.size > MOST_NUMBERS
        return ScaledRows(rows, self) if is_large else self(rows)

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        constants = np.array([self.count, self.limit, self.epsilon])
        named = {"mean": self.mean, "variance": self.variance, "constants": constants}
        if self.adapts is not None:
            named["adapts"] = self.adapts
        if self.unit_free:
            named["unit_free"] = np.ones(1, bool)
        return {f"{prefix}.{name}": array for name, array in named.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], prefix: str) -> "Normalizer":
        count, limit, epsilon = arrays[f"{prefix}.constants"].tolist()
        mean, variance = arrays[f"{prefix}.mean"], arrays[f"{prefix}.variance"]
        adapts, unit_free = arrays.get(f"{prefix}.adapts"), f"{prefix}.unit_free" in arrays
        return cls(mean, variance, count, limit, epsilon, adapts, unit_free)


def _moments(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each column, in double precision. Pieces that stay in the cache are much faster."""
    mean, squares = rows.mean(axis=0, dtype=np.float64), np.zeros(rows.shape[1])
    size = _CACHED_NUMBERS // max(rows.shape[1], 1) + 1
    for first in range(0, len(rows), size):
        squares += np.square(rows[first : first + size] - mean).sum(axis=0)
    return mean, squares / len(rows)


class ScaledRows:
    def __init__(self, rows: np.ndarray, normalizer: Normalizer) -> None:
        self._rows, self._normalizer, self.shape = rows, normalizer, rows.shape

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return self._normalizer(self._rows[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self[:]
