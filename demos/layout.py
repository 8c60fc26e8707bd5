"""Where images and graphs lie in a flat observation, and how images stay bytes."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from ..errors import OnlookerError
from .spaces import width

GRAPH_KEYS = ("adjacency", "mask", "nodes")
_LEAST_SIDE = 5


class Image(NamedTuple):
    columns: slice
    shape: tuple[int, ...]

    @property
    def channels_last(self) -> bool:
        """Channels, or stacked frames, lie along the shorter of its two outer axes."""
        return len(self.shape) == 2 or self.shape[2] <= self.shape[0]

    @property
    def channels(self) -> int:
        return 1 if len(self.shape) == 2 else self.shape[2 * self.channels_last]

    def planes(self) -> list[slice]:
        """The columns of each channel."""
        start, stop, count = self.columns.start, self.columns.stop, self.channels
        if self.channels_last:
            return [slice(start + channel, stop, count) for channel in range(count)]
        size = (stop - start) // count
        return [slice(first, first + size) for first in range(start, stop, size)]

    def picture(self, pixels: np.ndarray) -> np.ndarray:
        """Its flat `pixels` in RGB, shape (height, width, 3). Of a stack, the newest frame."""
        image = np.atleast_3d(pixels.reshape(self.shape)).astype(np.uint8)
        image = image if self.channels_last else np.moveaxis(image, 0, 2)
        return image[..., -3:] if self.channels % 3 == 0 else image[..., -1:].repeat(3, axis=2)


class Graph(NamedTuple):
    adjacency: slice
    mask: slice
    nodes: slice
    node_width: int


class Layout(NamedTuple):
    images: list[Image]
    graphs: list[Graph]
    plain: np.ndarray  # (width,) the columns that belong to neither

    @classmethod
    def of(cls, space: spaces.Space) -> "Layout":
        layout = cls([], [], np.ones(width(space), bool))
        for part in _structures(space, 0):
            if isinstance(part, Image):
                layout.images.append(part)
                layout.plain[part.columns] = False
            else:
                layout.graphs.append(part)
                layout.plain[np.r_[part.adjacency, part.mask, part.nodes]] = False
        return layout

    @property
    def is_plain(self) -> bool:
        return bool(self.plain.all())

    @property
    def pixels(self) -> np.ndarray:
        """(width,) the columns of images."""
        marks = np.zeros_like(self.plain)
        for image in self.images:
            marks[image.columns] = True
        return marks


def row_type(space: spaces.Space) -> type:
    """Bytes for images, alone or beside choices such as a goal. Anything else needs floats."""
    return np.uint8 if Layout.of(space).images and _fits_bytes(space) else np.float32


def is_image_shape(shape: tuple[int, ...]) -> bool:
    return len(shape) in (2, 3) and sorted(shape)[-2] >= _LEAST_SIDE


def as_bytes(values: np.ndarray) -> np.ndarray:
    """Unless that would lose something."""
    if values.dtype == np.uint8:
        return values
    with np.errstate(invalid="ignore"):
        converted = values.astype(np.uint8)
    return converted if np.array_equal(converted, values) else values


def pack_rows(name: str, rows: np.ndarray, space: spaces.Space) -> dict[str, np.ndarray]:
    """Observations as arrays to store: the pixels apart, as bytes."""
    pixels = Layout.of(space).pixels
    if rows.dtype == np.uint8 or not pixels.any():
        return {name: rows}
    return {name: rows[..., ~pixels], f"{name}.pixels": as_bytes(rows[..., pixels])}


def unpack_rows(name: str, arrays: Mapping[str, np.ndarray], space: spaces.Space) -> np.ndarray:
    if f"{name}.pixels" not in arrays:
        return arrays[name]
    pixels = Layout.of(space).pixels
    rows = np.empty((*arrays[name].shape[:-1], len(pixels)), np.float32)
    rows[..., pixels], rows[..., ~pixels] = arrays[f"{name}.pixels"], arrays[name]
    return rows


def _structures(space: spaces.Space, start: int) -> Iterator[Image | Graph]:
    if _is_image(space):
        yield Image(slice(start, start + width(space)), space.shape or ())
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return
    parts: dict = dict(space.items() if isinstance(space, spaces.Dict) else enumerate(space))
    edges = np.cumsum([start, *map(width, parts.values())]).tolist()
    columns = {key: slice(edges[i], edges[i + 1]) for i, key in enumerate(parts)}
    if all(key in parts for key in GRAPH_KEYS):
        node_width = _node_width(*(parts.pop(key).shape or () for key in GRAPH_KEYS))
        yield Graph(columns["adjacency"], columns["mask"], columns["nodes"], node_width)
    for key, part in parts.items():
        yield from _structures(part, columns[key].start)


def _node_width(adjacency: tuple[int, ...], mask: tuple[int, ...], nodes: tuple[int, ...]) -> int:
    if len(nodes) != 2 or mask != nodes[:1] or adjacency != 2 * mask:
        raise OnlookerError(
            "A padded graph needs adjacency (n, n), mask (n,) and nodes (n, features), not "
            f"{adjacency}, {mask} and {nodes}. Fix the task's observation space."
        )
    return nodes[1]


def _is_image(space: spaces.Space) -> bool:
    if not (isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.high.min() == 255):
        return False
    return is_image_shape(space.shape)


def _fits_bytes(space: spaces.Space) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return all(map(_fits_bytes, space.values() if isinstance(space, spaces.Dict) else space))
    return not isinstance(space, spaces.Box) or space.dtype == np.uint8
