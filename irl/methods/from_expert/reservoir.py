"""A uniform sample of all the rows that a training has produced, in bounded memory."""

import numpy as np


class Reservoir:
    """Holds at most `most_rows`, and fewer if they would take over `most_bytes`."""

    def __init__(self, most_rows: int, most_bytes: int, rng: np.random.Generator) -> None:
        self._most_rows, self._most_bytes, self._rng = most_rows, most_bytes, rng
        self._columns: dict[str, np.ndarray] = {}
        self.offered = self.held = 0

    def add(self, **columns: np.ndarray) -> None:
        if not self._columns:
            row_bytes = sum(each.itemsize * np.prod(each.shape[1:]) for each in columns.values())
            self._room = int(np.clip(self._most_bytes // row_bytes, 1, self._most_rows))
            self._columns = {
                name: np.empty((self._room + 1, *each.shape[1:]), each.dtype)
                for name, each in columns.items()
            }
        numbers = self.offered + np.arange(len(next(iter(columns.values()))))
        slots = np.where(numbers < self._room, numbers, self._rng.integers(numbers + 1))
        # The others go to a spare last row, which saves a copy of those that are kept.
        for name, column in columns.items():
            self._columns[name][np.minimum(slots, self._room)] = column
        self.offered += len(numbers)
        self.held = min(self.offered, self._room)

    def state(self, name: str) -> dict[str, np.ndarray]:
        held = {f"{name}/{key}": column for key, column in self.columns().items()}
        return held | {name: np.array([self.offered])}

    def restore(self, state: dict[str, np.ndarray], name: str) -> None:
        """Into an empty one."""
        own = {k.removeprefix(f"{name}/"): v for k, v in state.items() if k.startswith(f"{name}/")}
        if own:
            self.add(**own)
        self.offered = state[name].item()

    def columns(self) -> dict[str, np.ndarray]:
        return {name: column[: self.held] for name, column in self._columns.items()}
