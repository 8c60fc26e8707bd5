"""Bringing other people's demos into our store, and taking demos, policies and rewards out."""

import functools
import json
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike as FilePath
from pathlib import Path
from typing import Any

from ..demos.demos import Demos
from ..demos.files import PathLike, reading
from ..demos.folders import claim
from ..demos.formats import flat, minari, table
from ..demos.load import ReadSettings
from ..demos.states import need_actions
from ..demos.store import stage_folders, writing_stage
from ..demos.targets import check_not_input
from ..errors import OnlookerError, unknown
from .command import command
from .envs.task import Task, TaskSettings, TaskSource
from .fingerprints import demos_record
from .interop.onnx_policy import write_policy_onnx
from .interop.onnx_reward import write_reward_onnx
from .loading import (
    Network,
    PolicySource,
    as_policy,
    holds_reward,
    load_reward,
    name_of,
    open_demos,
    open_policy,
    open_reward,
    open_task,
    paths_of,
)
from .models.policy import Policy
from .models.reward import Reward
from .settings import as_json, configure, warn_unused


def _film(suffix: str, demos: Demos, path: Path, _: Path) -> list[str]:
    from .scoring.video import write_recorded

    return write_recorded(demos, path, suffix)


# Each writes to a scratch path, knows the final one, and returns notes for the user.
_DEMOS_WRITERS: dict[str, Callable[[Demos, Path, Path], list[str]]] = {
    "minari": minari.write,
    "d4rl": flat.write_hdf5,
    "npz": flat.write_npz,
    "csv": table.write_csv,
    "mp4": functools.partial(_film, ".mp4"),
    "gif": functools.partial(_film, ".gif"),
}
_MODEL_FORMATS = ("sb3", "onnx")


@command
def import_demos(
    source: PathLike | Demos,
    out: PathLike,
    *,
    task: TaskSource | None = None,
    resume: bool = False,
    force: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Convert demos in any format to our store. A failure leaves an earlier `out` as it was.

    Args:
        source: A path in any format that we read, or `Demos`.
        out: The folder to write.
        task: Supplies the spaces and the time limit where the data lacks them.
        resume: Continue the work in `out`.
        force: Replace earlier work in `out`.
        settings: For reading the demos.
    """
    read_settings, task_settings = configure(settings, ReadSettings, TaskSettings)
    demos = open_demos(source, open_task(task, task_settings), read_settings)
    made_by = {
        "source": name_of(source),
        **demos_record(demos),
        "task": demos.task,
        "reading_settings": as_json(read_settings),
    }
    options: dict[str, Any] = {"force": force, "resume": resume, "inputs": paths_of(source, demos)}
    with claim(out, "demos", made_by, **options) as folder:
        if len(stage_folders(folder.path)) < demos.stages:
            folder.write_aside()  # a part of an import is not worth keeping
            for index, stage in enumerate(demos.by_stage()):
                with writing_stage(folder.path, index, stage):
                    pass
        folder.finish(result := demos.summary())
    return {**result, "out": str(out)}


@command
def export(
    path: PolicySource,
    format: str,
    out: PathLike,
    *,
    task: TaskSource | None = None,
    network: Network = None,
    force: bool = False,
    trust_pickle: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Write demos as minari, d4rl, npz or csv; a policy as sb3 or onnx; a reward as onnx.

    The formats mp4 and gif play back the frames of demos. The folder of `recover` stands for its
    reward where the format can hold one. Name its policy.safetensors for the clone.

    Args:
        path: The demos, policy or reward, as a path or as an object.
        format: One of those above.
        out: The file to write, or Minari's folder.
        task: Supplies the spaces and the time limit where the data lacks them.
        network: The class of a stored network of your own, or a list of such classes.
        force: Replace `out`.
        trust_pickle: Read the pickled parts of a Stable-Baselines3 model, which can run code.
        settings: For reading demos.
    """
    if format not in (*_DEMOS_WRITERS, *_MODEL_FORMATS):
        raise unknown("format", format, [*_DEMOS_WRITERS, *_MODEL_FORMATS])
    read_settings, task_settings = configure(settings, ReadSettings, TaskSettings)
    fitted_to, target = open_task(task, task_settings), Path(out)
    check_not_input(target, paths_of(path), "--out")
    _check_target(target, format, force)
    is_path = isinstance(path, str | FilePath)
    if format in _MODEL_FORMATS:
        warn_unused(read_settings, None, "on what is not demos")
    with _placing(target, format) as partial:
        if format in _DEMOS_WRITERS and (is_path or isinstance(path, Demos)):
            demos = open_demos(path, fitted_to, read_settings)
            check_not_input(target, paths_of(demos), "--out")  # a Minari id names no path
            if format == "minari":
                need_actions(demos, "A Minari dataset")
            kind, notes = "demos", _DEMOS_WRITERS[format](demos, partial, target)
        elif format == "onnx" and (
            holds_reward(Path(path)) if is_path else isinstance(path, Reward)
        ):
            kind, notes = "reward", write_reward_onnx(_reward(path, fitted_to, network), partial)
        elif format in _MODEL_FORMATS and not isinstance(path, Demos | Reward):
            opener = as_policy if fitted_to is None else open_policy
            policy = opener(path, fitted_to, trust_pickle, network)  # type: ignore[arg-type]
            kind, notes = "policy", _write_policy(policy, format, partial)
        else:
            raise OnlookerError(
                f"The format {format} cannot hold {name_of(path)}. Demos go to "
                f"{', '.join(_DEMOS_WRITERS)}, a policy to sb3 or onnx, and a reward to onnx."
            )
    return {"kind": kind, "format": format, "notes": notes, "out": str(out)}


def _reward(source: Any, task: Task | None, network: Network) -> Reward:
    if task is not None:
        return open_reward(source, task, network=network)
    return source if isinstance(source, Reward) else load_reward(source, network=network)


def _write_policy(policy: Policy, format: str, path: Path) -> list[str]:
    if format == "onnx":
        return write_policy_onnx(policy, path)
    from .interop.sb3_write import write_sb3

    return write_sb3(policy, path)


def _check_target(target: Path, format: str, force: bool) -> None:
    if not target.exists():
        return
    if format != "minari":
        if target.is_dir():
            raise OnlookerError(f"{target} is a folder. Give --out the name of a file.")
    elif target.is_dir() and not any(target.iterdir()):
        return
    elif minari.data_folder(target) != target / "data":
        raise OnlookerError(f"{target} exists and is no Minari dataset. Choose a new --out.")
    else:
        with reading(metadata := target / "data" / "metadata.json"):
            is_ours = "onlooker" in json.loads(metadata.read_bytes())
        if not is_ours:
            raise OnlookerError(
                f"{target} is a Minari dataset that Onlooker did not write. Choose a new --out."
            )
    if not force:
        raise OnlookerError(f"{target} exists. Pass --force to replace it, or another --out.")


@contextmanager
def _placing(target: Path, format: str) -> Iterator[Path]:
    """A path to write, which becomes `target` only if nothing fails."""
    nearest = next(folder for folder in target.resolve().parents if folder.exists())
    with tempfile.TemporaryDirectory(".onlooker-export", ".", nearest) as scratch:
        yield (partial := Path(scratch, "export"))
        target.parent.mkdir(parents=True, exist_ok=True)
        if format == "minari" and target.exists():
            # Whatever else the user keeps in the dataset's folder stays.
            (target / "data").mkdir(exist_ok=True)
            for file in (partial / "data").iterdir():
                file.replace(target / "data" / file.name)
        else:
            partial.replace(target.resolve())
