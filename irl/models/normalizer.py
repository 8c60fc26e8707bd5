"""Running mean and variance."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from gymnasium import spaces

from ...demos.layout import Layout
from ..accel.kernels import standardize


@dataclass(frozen=True, eq=False)
class Normalizer:
    """Standardises rows and clips them to ±`limit`, as Stable-Baselines3's VecNormalize does."""

    mean: np.ndarray
    variance: np.ndarray
    count: float = 0.0
    limit: float = 10.0
    epsilon: float = 1e-8
    adapts: np.ndarray | None = None  # the columns that are updated and clipped, if not all

    @classmethod
    def identity(cls, width: int) -> "Normalizer":
        return cls(np.zeros(width), np.ones(width))

    @classmethod
    def for_space(cls, space: spaces.Space) -> "Normalizer":
        """Pixels go from 0 to 1 and graphs stay as they are, since their columns can swap."""
        layout = Layout.of(space)
        if layout.is_plain:
            return cls.identity(len(layout.plain))
        variance = np.where(layout.pixels, 255.0**2, 1)
        return cls(np.zeros(len(variance)), variance, adapts=layout.plain)

    @classmethod
    def fit(cls, rows: np.ndarray, start: "Normalizer | None" = None) -> "Normalizer":
        normalizer = start or cls.identity(rows.shape[1])
        for first in range(0, len(rows), 65_536):
            normalizer = normalizer.updated(rows[first : first + 65_536])
        return normalizer

    @cached_property
    def scale(self) -> np.ndarray:
        return 1 / np.sqrt(self.variance + self.epsilon)

    def without_constants(self) -> "Normalizer":
        """A number that never moved in the data must not be magnified once it does."""
        return replace(self, variance=np.where(self.variance > 1e-12, self.variance, 1))

    def updated(self, rows: np.ndarray) -> "Normalizer":
        total = self.count + len(rows)
        share = len(rows) / total
        at = slice(None) if self.adapts is None else self.adapts
        rows, mean, variance = rows[:, at], self.mean.astype(float), self.variance.astype(float)
        shift = rows.mean(axis=0, dtype=np.float64) - mean[at]
        mean[at] += share * shift
        variance[at] = (1 - share) * variance[at] + share * rows.var(axis=0, dtype=np.float64)
        variance[at] += share * (1 - share) * shift**2
        return replace(self, mean=mean, variance=variance, count=total)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(rows, np.float32)
        if self.adapts is None:
            return standardize(rows, self.mean, self.scale, self.limit)
        scaled = standardize(rows, self.mean, self.scale, np.inf)
        scaled[:, self.adapts] = scaled[:, self.adapts].clip(-self.limit, self.limit)
        return scaled

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        constants = np.array([self.count, self.limit, self.epsilon])
        named = {"mean": self.mean, "variance": self.variance, "constants": constants}
        if self.adapts is not None:
            named["adapts"] = self.adapts
        return {f"{prefix}.{name}": array for name, array in named.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], prefix: str) -> "Normalizer":
        count, limit, epsilon = arrays[f"{prefix}.constants"].tolist()
        mean, variance = arrays[f"{prefix}.mean"], arrays[f"{prefix}.variance"]
        return cls(mean, variance, count, limit, epsilon, arrays.get(f"{prefix}.adapts"))
