"""Bringing other people's demos into our store, and taking demos, policies and rewards out."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..demos.demos import Demos
from ..demos.files import PARTIAL, PathLike
from ..demos.folders import claim, remove
from ..demos.formats import flat, minari, table
from ..demos.load import ReadSettings
from ..demos.store import writing_stage
from ..errors import OnlookerError, unknown
from .envs.task import Task, TaskSettings
from .interop.onnx_policy import write_policy_onnx
from .interop.onnx_reward import write_reward_onnx
from .loading import holds_reward, load_policy, load_reward, name_of, open_demos, open_policy
from .models.policy import Policy
from .models.reward import Reward
from .settings import as_json, configure

# Each writes to a scratch path, knows the final one, and returns notes for the user.
_DEMOS_WRITERS: dict[str, Callable[[Demos, Path, Path], list[str]]] = {
    "minari": minari.write,
    "d4rl": flat.write_hdf5,
    "npz": flat.write_npz,
    "csv": table.write_csv,
}
_MODEL_FORMATS = ("sb3", "onnx")


def import_demos(
    source: PathLike | Demos,
    out: PathLike,
    *,
    task: str | None = None,
    resume: bool = False,
    force: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Convert demos in any format to our store. A failure leaves `out` as it was."""
    reading, task_settings = configure(settings, ReadSettings, TaskSettings)
    demos = open_demos(source, Task(task, task_settings) if task else None, reading)
    made_by = {
        "source": name_of(source),
        "demos_checksum": demos.checksum(),
        "task": demos.task,
        "reading_settings": as_json(reading),
    }
    with (
        claim(out, "demos", made_by, force=force, resume=resume, inputs=[source]) as folder,
        _scratch(folder.path) as scratch,
    ):
        for index, stage in enumerate(demos.by_stage()):
            with writing_stage(scratch, index, stage):
                pass
        folder.begin()
        # Stages that a resume finds are whole, since they all arrived in one step.
        if not (folder.path / "stages").exists():
            (scratch / "stages").rename(folder.path / "stages")
        folder.finish(result := demos.summary())
    return {**result, "out": str(out)}


def export(
    path: PathLike | Demos | Policy | Reward,
    format: str,
    out: PathLike,
    *,
    task: str | None = None,
    force: bool = False,
    trust_pickle: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Write demos as minari, d4rl, npz or csv; a policy as sb3 or onnx; a reward as onnx.

    The folder of `recover` stands for its reward where the format can hold one. Name its
    policy.safetensors for the clone.
    """
    if format not in (*_DEMOS_WRITERS, *_MODEL_FORMATS):
        raise unknown("format", format, [*_DEMOS_WRITERS, *_MODEL_FORMATS])
    reading, task_settings = configure(settings, ReadSettings, TaskSettings)
    world = Task(task, task_settings) if task else None
    target = Path(out)
    _check_target(target, path, format, force)
    with _placing(target, format) as partial:
        if format in _DEMOS_WRITERS and not isinstance(path, Policy | Reward):
            kind = "demos"
            notes = _DEMOS_WRITERS[format](open_demos(path, world, reading), partial, target)
        elif format == "onnx" and (reward := _reward_in(path)):
            kind, notes = "reward", write_reward_onnx(reward, partial)
        elif format in _MODEL_FORMATS and not isinstance(path, Demos | Reward):
            kind, notes = "policy", _write_policy(path, world, trust_pickle, format, partial)
        else:
            raise OnlookerError(
                f"The format {format} cannot hold {name_of(path)}. Demos go to "
                f"{', '.join(_DEMOS_WRITERS)}, a policy to sb3 or onnx, and a reward to onnx."
            )
    return {"kind": kind, "format": format, "notes": notes, "out": str(out)}


def _reward_in(source: PathLike | Demos | Policy | Reward) -> Reward | None:
    if isinstance(source, Demos | Policy | Reward):
        return source if isinstance(source, Reward) else None
    return load_reward(source) if holds_reward(Path(source)) else None


def _write_policy(
    source: PathLike | Policy, task: Task | None, trust_pickle: bool, format: str, path: Path
) -> list[str]:
    if task:
        source = open_policy(source, task, trust_pickle)
    elif not isinstance(source, Policy):
        source = load_policy(source, trust_pickle=trust_pickle)
    if format == "onnx":
        return write_policy_onnx(source, path)
    from .interop.sb3_write import write_sb3

    return write_sb3(source, path)


def _check_target(target: Path, source: object, format: str, force: bool) -> None:
    if isinstance(source, str | Path) and Path(source).resolve().is_relative_to(target.resolve()):
        raise OnlookerError(f"--out {target} is or holds the input. Choose another --out.")
    if not target.exists():
        return
    if format != "minari":
        if target.is_dir():
            raise OnlookerError(f"{target} is a folder. Give --out the name of a file.")
    elif target.is_dir() and not any(target.iterdir()):
        return
    elif minari.data_folder(target) != target / "data":
        raise OnlookerError(f"{target} exists and is no Minari dataset. Choose a new --out.")
    if not force:
        raise OnlookerError(f"{target} exists. Pass --force to replace it, or another --out.")


@contextmanager
def _placing(target: Path, format: str) -> Iterator[Path]:
    """A path to write, which becomes `target` only if nothing fails."""
    nearest = next(folder for folder in target.resolve().parents if folder.exists())
    with _scratch(nearest) as scratch:
        yield (partial := scratch / "export")
        target.parent.mkdir(parents=True, exist_ok=True)
        if format == "minari" and target.exists():
            # Whatever else the user keeps in the dataset's folder stays.
            remove(target / "data")
            (partial / "data").rename(target / "data")
        else:
            partial.replace(target.resolve())


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(PARTIAL, ".", folder) as name:
        yield Path(name)
