"""One self-contained page on which a person compares segments, and saves the CSV file."""

import base64
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader
from PIL import Image

from ...demos.demos import Demos
from ...demos.layout import Layout
from ...demos.spaces import item_of, unflatten
from ...errors import OnlookerError
from ..models.user_networks import user_code
from ..scoring.intervals import significant
from .segments import Pair, Pool
from .table import COLUMNS, Labelled, as_row

_MOST_SIGNALS, _MOST_ACTIONS = 12, 4
_LARGEST_FRAME = 240, 240
_MOST_FRAMES = 64  # of a clip

Draw = Callable[[Any], np.ndarray]


def labelling_page(
    pool: Pool, pairs: Sequence[Pair], earlier: Labelled, title: str, draw: Draw | None
) -> bytes:
    """Its file holds the `earlier` comparisons too, so that the newest one is all there is."""
    segments = [each for pair in pairs for each in pool.segments(pair)]
    signals = [_signals(each) for each in segments]
    stds = {name: np.concatenate([each[name] for each in signals]).std() for name in signals[0]}
    shown = [
        name
        for kind, most in (("obs", _MOST_SIGNALS), ("action", _MOST_ACTIONS))
        for name in [n for n in stds if n.startswith(kind) and stds[n]][:most]
    ]
    clips = [
        {
            "plots": [significant(values[name]) for name in shown],
            "steps": segment.steps,
            "terminated": bool(segment.terminated[-1]),
            **_film(segment, draw),
        }
        for segment, values in zip(segments, signals, strict=True)
    ]
    content = {
        "columns": COLUMNS,
        "earlier": [as_row(pair, label, pool) for pair, label in earlier],
        "pairs": [as_row(pair, None, pool) for pair in pairs],
        "names": shown,
        "clips": clips,
    }
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    return templates.get_template("label.html").render(title=title, content=content).encode()


def _signals(segment: Demos) -> dict[str, np.ndarray]:
    plain = np.flatnonzero(Layout.of(segment.observation_space).plain)[: 4 * _MOST_SIGNALS]
    actions = segment.transitions().actions.reshape(segment.steps, -1).astype(float)
    names = segment.column_names
    observed = {names[i]: segment.next_observations[:, i].astype(float) for i in plain}
    return observed | {f"action[{i}]": column for i, column in enumerate(actions.T)}


def _film(segment: Demos, draw: Draw | None) -> dict[str, Any]:
    """The frames below one another in one picture, if there is anything to draw."""
    space, images = segment.observation_space, Layout.of(segment.observation_space).images
    rows = segment.next_observations[:: -(-segment.steps // _MOST_FRAMES)]
    if draw is not None:
        with user_code("The setting draw"):
            batch = unflatten(space, rows)
            frames = [np.asarray(draw(item_of(batch, index))) for index in range(len(rows))]
    elif images:
        frames = [row[images[0].columns].reshape(images[0].shape) for row in rows]
    else:
        return {}
    strip, file = np.vstack([_picture(frame) for frame in frames]), io.BytesIO()
    Image.fromarray(strip).save(file, "PNG")
    encoded = base64.b64encode(file.getvalue()).decode()
    return {"film": f"data:image/png;base64,{encoded}", "frames": len(frames)}


def _picture(frame: np.ndarray) -> np.ndarray:
    if frame.ndim not in (2, 3) or frame.dtype.kind not in "biuf":
        raise OnlookerError(
            f"The setting draw gave an array of shape {frame.shape}. Return an image of shape "
            "(height, width, 3), with values from 0 to 255."
        )
    if frame.ndim == 3 and frame.shape[0] < min(frame.shape[1:]):
        frame = np.moveaxis(frame, 0, -1)
    if frame.ndim == 3 and frame.shape[2] != 3:  # grey, RGBA, or a stack of frames
        frame = frame.mean(axis=2)
    if frame.dtype.kind in "bf" and frame.max() <= 1:
        frame = frame * 255
    picture = Image.fromarray(frame.clip(0, 255).astype(np.uint8)).convert("RGB")
    picture.thumbnail(_LARGEST_FRAME)
    return np.asarray(picture)
