"""Films of episodes side by side, whether of actors or recorded, and episodes shown live."""

import itertools
import math
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ...demos.demos import Demos
from ...demos.files import PARTIAL
from ...demos.layout import Layout
from ...errors import OnlookerError, require
from ..envs.actors import Actor
from ..envs.task import Task
from ..runtime import limit_threads, progress
from .camera import Camera, last_words, open_cameras

_FORMATS = {
    # Most players take only this pixel format, and it needs even sides.
    ".mp4": "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -pix_fmt yuv420p -f mp4",
    # A palette for each frame: one for the whole film would hold every frame in memory.
    ".gif": "-vf split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1 -f gif",
}
_MOST_FPS = 30  # drawing is slow without a GPU, so faster tasks skip frames
_PLAYBACK_FPS = 15  # an Atari agent's; demos do not keep their own
_MOST_EPISODES = 4
_LEAST_WIDTH = 240  # room for a label
_BANNER = 32
_GUTTER = 4
_BACKGROUND = "#1a1a1a"


class _Shot(NamedTuple):
    frame: np.ndarray
    steps: int
    ended: bool


def write_video(task: Task, actors: dict[str, Actor], path: Path, seed: int, force: bool) -> None:
    """Write an .mp4 or .gif in real time. An episode that ends early holds its last frame."""
    if path.suffix.lower() not in _FORMATS:
        raise OnlookerError(f"Cannot write a video to {path}. End its name with .mp4 or .gif.")
    if path.is_dir():
        raise OnlookerError(f"{path} is a folder. Give --video a file.")
    if path.exists() and not force:
        raise OnlookerError(f"{path} already exists. Pass --force to replace it, or another name.")
    ffmpeg = _find_ffmpeg()
    with ExitStack() as stack:
        cameras = open_cameras(task, len(actors), seed, stack)
        stack.enter_context(limit_threads(1))
        skip = math.ceil(cameras[0].fps / _MOST_FPS)
        frames = _frames(actors, cameras, skip, task.time_limit)
        _encode(ffmpeg, frames, cameras[0].fps / skip, path, path.suffix.lower())


def write_recorded(demos: Demos, path: Path, suffix: str) -> list[str]:
    """Play back a few episodes, spread evenly over the demos. Returns notes."""
    images = Layout.of(demos.observation_space).images
    if not images:
        raise OnlookerError(
            "These demos hold no images to play back. Film their policy with `evaluate --video`."
        )
    ffmpeg, columns = _find_ffmpeg(), images[0].columns
    ids = demos.episode[np.sort(np.unique(demos.episode, return_index=True)[1])]
    finished = ids[np.isin(ids, demos.episode[demos.ended])]
    ids = finished if len(finished) else ids
    ids = ids[np.unique(np.linspace(0, len(ids) - 1, _MOST_EPISODES).round().astype(int))]
    episodes = [np.flatnonzero(demos.episode == each) for each in ids]
    names = [f"episode {each}" for each in ids]
    if demos.stages > 1:
        names = [f"stage {demos.stage[rows[0]]}" for rows in episodes]

    def shot(rows: np.ndarray, step: int) -> _Shot:
        is_over = step >= len(rows)
        row = demos.next_observations[rows[-1]] if is_over else demos.observations[rows[step]]
        return _Shot(images[0].picture(row[columns]), min(step, len(rows)), is_over)

    steps = range(max(map(len, episodes)) + 1)
    frames = (_side_by_side(names, [shot(rows, step) for rows in episodes]) for step in steps)
    _encode(ffmpeg, frames, _PLAYBACK_FPS, path, suffix)
    return [f"The film shows the episodes {', '.join(map(str, ids))}."]


def show_live(task: Task, actor: Actor, episodes: int, seed: int) -> None:
    with ExitStack() as stack, limit_threads(1), progress("Showing", episodes) as advance:
        (camera,) = open_cameras(task, 1, seed, stack, live=True)
        for episode in range(episodes):
            if episode:
                camera.send(None, True)
                camera.receive()
            starts = np.ones(1, bool)
            while not camera.ended:
                camera.send(actor(camera.observations, starts), True)
                camera.receive()
                starts = np.zeros(1, bool)
            advance(1)


def _frames(
    actors: dict[str, Actor], cameras: list[Camera], skip: int, limit: int
) -> Iterator[Image.Image]:
    yield _side_by_side(list(actors), cameras)
    step = 0
    with progress("Filming", limit) as advance:
        while not all(camera.ended for camera in cameras):
            step += 1
            is_shown = step % skip == 0
            playing = [(a, c) for a, c in zip(actors.values(), cameras, strict=True) if not c.ended]
            # All are asked before any is awaited, so that they draw at the same time.
            for actor, camera in playing:
                camera.send(actor(camera.observations, np.array([step == 1])), is_shown)
            for _, camera in playing:
                camera.receive()
            if is_shown or all(camera.ended for camera in cameras):
                yield _side_by_side(list(actors), cameras)
            advance(1)


def _side_by_side(names: list[str], cameras: Sequence[Camera | _Shot]) -> Image.Image:
    height, width = cameras[0].frame.shape[:2]
    zoom = math.ceil(_LEAST_WIDTH / width)
    width, height = zoom * width, zoom * height
    size = len(cameras) * (width + _GUTTER) - _GUTTER, _BANNER + height
    sheet = Image.new("RGB", size, _BACKGROUND)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(17)
    for index, (name, camera) in enumerate(zip(names, cameras, strict=True)):
        left = index * (width + _GUTTER)
        picture = Image.fromarray(camera.frame)
        sheet.paste(picture.resize((width, height), Image.Resampling.NEAREST), (left, _BANNER))
        state = f"{'ended at' if camera.ended else 'step'} {camera.steps}"
        pen.text((left + 10, _BANNER / 2), name, "white", font, anchor="lm")
        pen.text((left + width - 10, _BANNER / 2), state, "#b0b0b0", font, anchor="rm")
    return sheet


def _find_ffmpeg() -> str:
    with suppress(RuntimeError):
        if found := shutil.which(require("imageio_ffmpeg", "video").get_ffmpeg_exe()):
            return found
    raise OnlookerError("A video needs ffmpeg. Install it, or set IMAGEIO_FFMPEG_EXE to its path.")


def _encode(
    ffmpeg: str, frames: Iterator[Image.Image], fps: float, path: Path, suffix: str
) -> None:
    """imageio's writers are not used, because they keep a GIF's frames and hide ffmpeg's status."""
    first = next(frames)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.absolute().with_name(f".{path.name}{PARTIAL}")
    source = f"-f rawvideo -pix_fmt rgb24 -s {first.width}x{first.height} -r {fps} -i -"
    options = f"-v error -y {source} {_FORMATS[suffix]}".split()
    with ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile())
        stack.callback(partial.unlink, missing_ok=True)
        encoder = subprocess.Popen(
            [ffmpeg, *options, partial], stdin=subprocess.PIPE, stdout=log, stderr=log
        )
        # If ffmpeg stops reading, its status and its log say why.
        with suppress(BrokenPipeError), encoder:
            assert encoder.stdin is not None
            for frame in itertools.chain([first], frames):
                encoder.stdin.write(frame.tobytes())
        if encoder.returncode:
            raise OnlookerError(
                f"ffmpeg could not write {path}: {last_words(log, encoder.returncode)}. "
                "Check the folder's permissions and free space, or try the other format."
            )
        partial.replace(path)
