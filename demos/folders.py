"""Output folders: who may write one, and the manifest that says what made it."""

import json
import platform
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..errors import OnlookerError
from .files import PARTIAL, PathLike, read_json, reading, write_json

MANIFEST = "onlooker.json"
LOCK = ".lock"
_REPORT = ("report.html", "results.csv", "results.json", "curves.csv", "curves.png", "tensorboard")
# `--force` removes these entries and leaves anything else that the user keeps in the folder.
CONTENTS = {
    "demos": ("stages", "log.csv"),
    "recovery": ("reward.safetensors", "policy.safetensors", "figures.json", "log.csv"),
    "training": ("policy.safetensors", "checkpoint.safetensors", "log.csv"),
    "offline": ("policy.safetensors", "checkpoint.safetensors", "log.csv", *_REPORT),
    "run": ("demos", "recovered", "agents", "scores", *_REPORT),
    "study": ("work", *_REPORT),
}
_PACKAGES = "onlooker gymnasium mujoco numba numpy scikit-learn stable-baselines3 torch"


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{p: version(p) for p in _PACKAGES.split()}}


def read_manifest(folder: Path) -> dict[str, Any]:
    """{kind, settings, versions, result}; `result` is None until the work has finished."""
    if not folder.exists():
        raise OnlookerError(f"{folder} does not exist. Check the path.")
    if not (folder / MANIFEST).is_file():
        raise OnlookerError(
            f"{folder} is not an Onlooker folder: it has no {MANIFEST}. "
            "Give the folder that a command's --out named."
        )
    manifest = read_json(folder / MANIFEST)
    with reading(folder / MANIFEST):
        tables = manifest["settings"], manifest["result"] or {}
        if manifest["kind"] not in CONTENTS or not all(isinstance(each, dict) for each in tables):
            raise ValueError("it does not describe a known kind of folder")
        return {key: manifest[key] for key in ("kind", "settings", "versions", "result")}


class OutputFolder:
    """A folder that this process alone writes. Nothing in it changes before `begin`."""

    def __init__(self, path: Path, kind: str, settings: Mapping[str, Any]) -> None:
        self.path = path
        self.kind = kind
        self.settings = json.loads(json.dumps(settings))
        self._outdated: Iterable[str] = ()
        self._resumed = False

    def begin(self) -> None:
        """Clear what `force` allowed to be replaced, and mark the work as unfinished."""
        for name in self._outdated:
            remove(self.path / name)
        self._outdated = ()
        self.finish(None)

    def earlier_result(self) -> dict[str, Any] | None:
        """Of finished work that is being resumed."""
        return read_manifest(self.path)["result"] if self._resumed else None

    def finish(self, result: Mapping[str, Any] | None) -> None:
        manifest = {"kind": self.kind, "settings": self.settings, "versions": versions()}
        write_json(self.path / MANIFEST, {**manifest, "result": result})

    def _admit(self, force: bool, resume: bool, may_change: Iterable[str] | None) -> None:
        held = {
            entry.name
            for entry in self.path.iterdir()
            if entry.name != LOCK and not entry.name.endswith(PARTIAL)
        }
        if not held or held == {MANIFEST}:
            return
        if MANIFEST not in held:
            if not force or held & set(CONTENTS[self.kind]):
                raise OnlookerError(
                    f"{self.path} already holds other files. Choose an empty or new --out."
                )
        elif force:
            try:
                self._outdated = CONTENTS[read_manifest(self.path)["kind"]]
            except OnlookerError:
                self._outdated = CONTENTS[self.kind]
        elif resume:
            self._check_same_work(may_change)
            self._resumed = True
        else:
            raise OnlookerError(
                f"{self.path} already holds work. "
                "Pass --resume to continue it, --force to replace it, or another --out."
            )

    def _check_same_work(self, may_change: Iterable[str] | None) -> None:
        manifest = read_manifest(self.path)
        if manifest["kind"] != self.kind:
            raise OnlookerError(
                f"{self.path} holds {manifest['kind']}, not {self.kind}. Choose another --out."
            )
        if may_change is None:
            return
        before, now = _leaves(manifest["settings"]), _leaves(self.settings)
        # A setting that the folder lacks was added by a later release, and stops no resume.
        for name in sorted(before.keys() - set(may_change)):
            if before[name] != now.get(name):
                raise OnlookerError(
                    f"{self.path} was started with {name}={before[name]}, not {now.get(name)}. "
                    "Resume with the same settings, or pass --force to start again."
                )
        for name in before.keys() & set(may_change):
            if manifest["result"] is not None and now[name] < before[name]:
                raise OnlookerError(
                    f"{self.path} has finished {name}={before[name]}, and a resume cannot "
                    f"lower that to {now[name]}. Ask for as many, or pass --force to start again."
                )


@contextmanager
def claim(
    out: PathLike,
    kind: str,
    settings: Mapping[str, Any],
    *,
    force: bool = False,
    resume: bool = False,
    may_change: Iterable[str] | None = ("steps",),
    inputs: Iterable[object] = (),
) -> Iterator[OutputFolder]:
    """Lock `out` for writing, or say why it cannot be used.

    Resuming needs the same settings but for those in `may_change`; None allows any change.
    `inputs` are what the command reads: a path among them must not be overwritten.
    """
    path = Path(out)
    if force and resume:
        raise OnlookerError("--force starts again and --resume continues. Pass only one of them.")
    if path.is_file():
        raise OnlookerError(f"{path} is a file. Give --out a folder.")
    for source in inputs:
        if isinstance(source, str | Path) and Path(source).resolve().is_relative_to(path.resolve()):
            raise OnlookerError(f"--out {path} holds the input {source}. Choose another --out.")
    is_new = not path.exists()
    lock = FileLock(path / LOCK, timeout=0)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise OnlookerError(
            f"Another command is writing {path}. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise OnlookerError(f"Cannot write {path}: {error.strerror}. Change --out.") from error
    try:
        folder = OutputFolder(path, kind, settings)
        folder._admit(force, resume, may_change)
        for leftover in path.glob(f".*{PARTIAL}"):  # of a command that was killed
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        yield folder
    finally:
        lock.release()
        if is_new and not (path / MANIFEST).exists():
            shutil.rmtree(path, ignore_errors=True)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        # Renamed first, so that a kill cannot leave a part of it looking whole.
        doomed = path.with_name(f".{path.name}.old{PARTIAL}")
        shutil.rmtree(doomed, ignore_errors=True)
        shutil.rmtree(path.rename(doomed))
    else:
        path.unlink(missing_ok=True)


def _leaves(settings: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        is_group = name.endswith("_settings") and isinstance(value, dict)
        flat |= _leaves(value) if is_group else {name: value}
    return flat
