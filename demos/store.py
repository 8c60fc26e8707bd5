"""Our own store of demos: one folder a stage, which counts only once it is whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import OnlookerError
from .demos import Demos
from .files import PARTIAL, read_arrays, reading, write_arrays
from .folders import TRANSITIONS, read_manifest
from .frames import FRAMES, FrameFiles, FrameRows, concatenated, has_frames, writing_frames
from .layout import unpack_rows
from .naming import usual_names
from .spaces import space_from_json, space_to_json

_OBSERVED = ("observations", "next_observations")
_UNFINISHED = "The recording has not finished. These are the stages that it has so far."
_PLAIN_FIELDS = ("feature_map", "task", "learner", "clipped")
_ORIGIN_FIELDS = ("env_kwargs", "time_limit", "true_reward")  # which format version 1 lacks


def stage_folders(folder: Path) -> list[Path]:
    """The finished stages, in order."""
    found = sorted(file.parent for file in folder.glob(f"stages/{'[0-9]' * 6}/{TRANSITIONS}"))
    for index, stage in enumerate(found):
        if int(stage.name) != index:
            raise OnlookerError(
                f"Stage {index} of {folder} is missing. Restore it, or record again."
            )
    return found


@contextmanager
def writing_stage(folder: Path, index: int, demos: Demos) -> Iterator[Path]:
    """Write `demos` as stage `index`. Files put into the yielded folder appear together with it."""
    partial = folder / f".stage{PARTIAL}"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    columns = demos.columns()
    del columns["stage"]
    header = {
        **{name: getattr(demos, name) for name in (*_PLAIN_FIELDS, "feature_names", "notes")},
        **{name: getattr(demos, name) for name in _ORIGIN_FIELDS},
        "observation_space": space_to_json(demos.observation_space),
        "action_space": space_to_json(demos.action_space),
    }
    if demos.observation_names != usual_names(
        demos.observation_space, demos.task, demos.env_kwargs
    ):
        header["observation_names"] = demos.observation_names
    try:
        if all(has_frames(columns[name], demos.observation_space) for name in _OBSERVED):
            with writing_frames(partial / FRAMES, demos.observation_space) as writer:
                for name in _OBSERVED:
                    rows = writer.add(columns[name])
                    columns |= {name: rows.others, f"{name}.places": rows.places}
            header["frames_checksum"] = writer.checksum
        write_arrays(partial / TRANSITIONS, columns, header)
        yield partial
        # The folder may exist, with files of the user's. A stage counts once it has transitions.
        (stage := folder / "stages" / f"{index:06d}").mkdir(parents=True, exist_ok=True)
        for file in sorted(partial.iterdir(), key=lambda file: file.name == TRANSITIONS):
            file.replace(stage / file.name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def read_store(folder: Path) -> Demos:
    manifest = read_manifest(folder)
    if manifest["kind"] != "demos":
        raise OnlookerError(
            f"{folder} holds {manifest['kind']}, not demos. Give the folder of `onlooker record`."
        )
    stages = stage_folders(folder)
    if not stages:
        raise OnlookerError(f"{folder} holds no finished stage. Record again, with --resume.")
    with reading(folder):
        if manifest["result"] and manifest["result"]["stages"] > len(stages):
            raise ValueError(f"stage {len(stages)} is missing")
        parts = [read_arrays(stage / TRANSITIONS) for stage in stages]
        header = parts[-1][1]
        space = space_from_json(header["observation_space"])
        _attach_images(stages, parts, space)
        sizes = [len(arrays["observations"]) for arrays, _ in parts]
        # Each column leaves its stages as it is joined, so that the data is never held twice.
        columns: dict[str, Any] = {
            name: concatenated([arrays.pop(name) for arrays, _ in parts])
            for name in list(parts[0][0])
        }
        for name in _OBSERVED:
            if isinstance(columns[name], FrameRows):
                columns[name] = columns[name].held_if_small()
        columns |= {name: header.get(name) for name in _ORIGIN_FIELDS}
        return Demos(
            **columns,
            **{name: header[name] for name in _PLAIN_FIELDS},
            stage=np.repeat(np.arange(len(sizes)), sizes),
            observation_space=space,
            action_space=space_from_json(header["action_space"]),
            observation_names=tuple(map(str, header.get("observation_names", ()))),
            feature_names=tuple(header["feature_names"]),
            notes=(*map(str, header["notes"]), *([] if manifest["result"] else [_UNFINISHED])),
        )


def _attach_images(stages: list[Path], parts: list[tuple[Any, Any]], space: spaces.Space) -> None:
    """Make whole rows of each stage's observations. Format version 1 kept pixels in the rows."""
    framed = [index for index, (_, header) in enumerate(parts) if "frames_checksum" in header]
    checksums = [parts[index][1]["frames_checksum"] for index in framed]
    files = FrameFiles([stages[index] / FRAMES for index in framed], checksums)
    starts = dict(zip(framed, files.starts, strict=False))
    for index, (arrays, _) in enumerate(parts):
        for name in _OBSERVED:
            if index in starts:
                places = arrays.pop(f"{name}.places") + starts[index]
                arrays[name] = FrameRows(files, space, places, arrays[name])
            else:
                arrays[name] = unpack_rows(name, arrays, space)
                arrays.pop(f"{name}.pixels", None)
