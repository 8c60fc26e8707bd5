"""Images stored once each, as bytes, and rows of observations that read them as they are needed.

A frame is one channel of one image. An observation and the next one, and the frames of a stack,
mostly repeat each other, so a row only notes where in a file each of its frames begins.
"""

import hashlib
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
from gymnasium import spaces
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.lib.stride_tricks import sliding_window_view

from ..errors import OnlookerError
from .layout import Layout

FRAMES = "frames.bin"
HELD_BYTES = 2**28  # rows that take no more than this are read at once, into an array
_PIECE_BYTES = 2**24
_SEEK_BYTES = 2**13  # a gap of this size is as quickly read as skipped


class FrameFiles:
    """Files of frames, read as if they were one."""

    def __init__(self, paths: Sequence[Path], checksums: Sequence[int] | None = None) -> None:
        """Without `checksums`, a single file that is still being written."""
        self._paths, self.checksums = [path.resolve() for path in paths], checksums
        self.starts = np.cumsum([0, *(path.stat().st_size for path in paths[:-1])])
        self._stamps = list(map(_stamp, self._paths))
        for path, expected in zip(paths, checksums or (), strict=False):
            if _checksum(path) != expected:
                raise ValueError(f"the checksum of {path.name} in {path.parent.name} differs")

    def read(self, places: np.ndarray, size: int) -> np.ndarray:
        """The frames of `size` bytes that begin at `places`. Mapped pages would count as memory."""
        wanted, order = np.unique(places, return_inverse=True)
        frames = np.empty((len(wanted), size), np.uint8)
        files = np.searchsorted(self.starts, wanted, "right") - 1
        for index in np.unique(files).tolist():
            rows = np.flatnonzero(files == index)
            offsets = wanted[rows] - self.starts[index]
            cuts = (np.diff(offsets) > size + _SEEK_BYTES) | (np.diff(offsets // _PIECE_BYTES) > 0)
            with self._open(index) as file:
                for low, high in pairwise([0, *(np.flatnonzero(cuts) + 1), len(rows)]):
                    near = offsets[low:high] - file.seek(offsets[low])
                    piece = np.frombuffer(file.read(near[-1] + size), np.uint8)
                    is_alone = high - low == 1
                    found = piece if is_alone else sliding_window_view(piece, size)[near]
                    frames[rows[low:high]] = found
        return frames[order]

    def _open(self, index: int) -> IO[bytes]:
        path = self._paths[index]
        if self.checksums and _stamp(path) != self._stamps[index]:
            raise OnlookerError(f"{path} has changed since its demos were loaded. Load them again.")
        return path.open("rb")


class FrameRows(NDArrayOperatorsMixin):
    """A read-only array of flat observations. Indexing reads those rows, and any other use all."""

    ndim = 2

    def __init__(
        self, files: FrameFiles, space: spaces.Space, places: np.ndarray, others: np.ndarray
    ) -> None:
        self.files, self.space = files, space
        self.places = places  # (N, frames in a row)
        self.others = others  # (N, the columns that are no pixels), in the type of the rows
        self._layout = layout = Layout.of(space)
        self.shape, self.dtype = (len(places), len(layout.plain)), others.dtype
        self.size = self.shape[0] * self.shape[1]
        self.nbytes = self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return len(self.places)

    def __repr__(self) -> str:
        return f"FrameRows(shape={self.shape}, dtype={self.dtype})"

    def __getitem__(self, key: Any) -> np.ndarray:
        rows, *columns = key if isinstance(key, tuple) else (key,)
        if rows is None or rows is Ellipsis or any(np.ndim(each) for each in columns[1:]):
            return np.asarray(self)[key]
        if columns and np.ndim(columns[0]) and not isinstance(rows, slice):  # they pair up
            wanted, order = np.unique(np.arange(len(self))[rows], return_inverse=True)
            return self[wanted][order, *columns]
        if (
            columns
            and isinstance(rows, slice)
            and len(parts := pieces(kept := self.select(rows))) > 1
        ):
            return np.concatenate([kept[part, *columns].copy() for part in parts])
        places, others = self.places[rows], self.others[rows]
        leading, count = places.shape[:-1], places.size // places.shape[-1]
        found = self._read(*(each.reshape(count, each.shape[-1]) for each in (places, others)))
        return found.reshape(*leading, self.shape[1])[*[slice(None)] * len(leading), *columns]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._read(self.places, self.others).astype(dtype or self.dtype, copy=False)

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(each, FrameRows) for each in options.get("out", ())):
            del options["out"]  # so `rows /= 2` gives a new array, as it does for a number
        arrays = (np.asarray(each) if isinstance(each, FrameRows) else each for each in inputs)
        return getattr(function, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def select(self, rows: slice | np.ndarray) -> Any:
        """A slice stays on disk, and so do many rows."""
        chosen = FrameRows(self.files, self.space, self.places[rows], self.others[rows])
        return chosen if isinstance(rows, slice) else chosen.held_if_small()

    def held_if_small(self) -> Any:
        return np.asarray(self) if self.nbytes <= HELD_BYTES else self

    def checksum(self, value: int) -> int:
        for part in (self.files.checksums or (), self.places, self.others):
            value = zlib.crc32(np.ascontiguousarray(part).data, value)
        return value

    def _read(self, places: np.ndarray, others: np.ndarray) -> np.ndarray:
        rows = np.empty((len(places), self.shape[1]), self.dtype)
        rows[:, ~self._layout.pixels] = others
        for piece in pieces(rows):
            for column, plane in enumerate(_planes(self._layout)):
                size = len(range(self.shape[1])[plane])
                rows[piece, plane] = self.files.read(places[piece, column], size)
        return rows


class FrameWriter:
    def __init__(self, file: IO[bytes], space: spaces.Space) -> None:
        self._file, self._space, self._layout = file, space, Layout.of(space)
        self._files = FrameFiles([Path(file.name)])
        self._known: dict[bytes, int] = {}
        self.checksum = 0

    def add(self, rows: Any) -> FrameRows:
        """The same rows, with their frames in the file."""
        planes, is_other = _planes(self._layout), ~self._layout.pixels
        places = np.empty((len(rows), len(planes)), np.int64)
        others = np.empty((len(rows), is_other.sum()), rows.dtype)
        for piece in pieces(rows):
            others[piece] = (held := rows[piece])[:, is_other]
            for column, plane in enumerate(planes):
                frames = np.ascontiguousarray(held[:, plane], np.uint8)
                places[piece, column] = [self._place(frame) for frame in frames]
        self._file.flush()
        return FrameRows(self._files, self._space, places, others)

    def _place(self, frame: Any) -> int:
        key = hashlib.sha256(frame).digest()[:16]
        if key not in self._known:
            self._known[key] = self._file.tell()
            self._file.write(frame)
            self.checksum = zlib.crc32(frame, self.checksum)
        return self._known[key]


@contextmanager
def writing_frames(path: Path, space: spaces.Space) -> Iterator[FrameWriter]:
    with path.open("wb") as file:
        yield FrameWriter(file, space)
        os.fsync(file.fileno())


def has_frames(rows: Any, space: spaces.Space) -> bool:
    """Whether these observations hold images whose pixels are all bytes."""
    pixels = Layout.of(space).pixels
    if not pixels.any() or rows.dtype == np.uint8 or isinstance(rows, FrameRows):
        return bool(pixels.any())
    parts = (rows[piece][:, pixels] for piece in pieces(rows))
    return all(np.array_equal(part, part.clip(0, 255).round()) for part in parts)


def pieces(rows: Any) -> list[slice]:
    """Consecutive rows, few enough at a time to be copied as floats."""
    count = max(_PIECE_BYTES // 4 // max(rows.shape[1], 1), 1)
    return [slice(start, start + count) for start in range(0, len(rows), count)]


def selected(column: Any, rows: slice | np.ndarray) -> Any:
    return column.select(rows) if isinstance(column, FrameRows) else column[rows]


def concatenated(parts: Sequence[Any]) -> Any:
    """Rows of the same files stay on disk."""
    first = parts[0]
    if not all(isinstance(each, FrameRows) and each.files is first.files for each in parts):
        return np.concatenate(parts)
    places, others = zip(*((each.places, each.others) for each in parts), strict=True)
    return FrameRows(first.files, first.space, np.concatenate(places), np.concatenate(others))


def _planes(layout: Layout) -> list[slice]:
    return [plane for image in layout.images for plane in image.planes()]


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None


def _checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while piece := file.read(_PIECE_BYTES):
            value = zlib.crc32(piece, value)
    return value
