"""Running mean and variance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .kernels import standardize


@dataclass(frozen=True, eq=False)
class Normalizer:
    """Standardises rows and clips them to ±`limit`, as Stable-Baselines3's VecNormalize does."""

    mean: np.ndarray
    variance: np.ndarray
    count: float = 0.0
    limit: float = 10.0
    epsilon: float = 1e-8

    @classmethod
    def identity(cls, width: int) -> "Normalizer":
        return cls(np.zeros(width), np.ones(width))

    @classmethod
    def fit(cls, rows: np.ndarray) -> "Normalizer":
        normalizer = cls.identity(rows.shape[1])
        for start in range(0, len(rows), 65_536):
            normalizer = normalizer.updated(rows[start : start + 65_536])
        return normalizer

    @cached_property
    def scale(self) -> np.ndarray:
        return 1 / np.sqrt(self.variance + self.epsilon)

    def updated(self, rows: np.ndarray) -> "Normalizer":
        total = self.count + len(rows)
        share = len(rows) / total
        shift = rows.mean(axis=0, dtype=np.float64) - self.mean
        variance = (1 - share) * self.variance + share * rows.var(axis=0, dtype=np.float64)
        variance += share * (1 - share) * shift**2
        return Normalizer(self.mean + share * shift, variance, total, self.limit, self.epsilon)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return standardize(
            np.ascontiguousarray(rows, np.float32), self.mean, self.scale, self.limit
        )

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        constants = np.array([self.count, self.limit, self.epsilon])
        named = {"mean": self.mean, "variance": self.variance, "constants": constants}
        return {f"{prefix}.{name}": array for name, array in named.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], prefix: str) -> "Normalizer":
        constants = arrays[f"{prefix}.constants"].tolist()
        return cls(arrays[f"{prefix}.mean"], arrays[f"{prefix}.variance"], *constants)
