"""Output folders: who may write one, and how new work takes the place of old."""

import json
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..errors import OnlookerError
from .files import PARTIAL, NewerFormat, PathLike, write_json
from .frames import FRAMES
from .manifest import EACH_STAGE, MANIFEST, present, read_any_manifest, read_manifest, versions
from .resuming import check_same_work

__all__ = ["MANIFEST", "OutputFolder", "claim", "read_manifest", "versions"]

LOCK = ".lock"
TRANSITIONS = "transitions.safetensors"
STAGE_FILES = EACH_STAGE + TRANSITIONS, EACH_STAGE + FRAMES


class OutputFolder:
    """A folder that this process alone writes, and in which it touches only the listed files.

    Work that is to replace an earlier result is written aside until `keep`. So always write to
    `path`, which changes then.
    """

    def __init__(
        self, out: Path, kind: str, settings: Mapping[str, Any], files: Iterable[str]
    ) -> None:
        self.out = self.path = out
        self.kind = kind
        self.settings = json.loads(json.dumps(settings))
        self.files = list(files)
        self.earlier_result: dict[str, Any] | None = None  # of finished work that is resumed
        self._outdated: list[str] = []

    @property
    def is_replacing(self) -> bool:
        return self.path != self.out

    def begin(self) -> None:
        """Mark the work as unfinished."""
        if not self.is_replacing:
            self._write_manifest(None)

    def write_aside(self) -> None:
        """Nothing that is written from now on is in the folder before `keep`."""
        self.path = self.out / f".new{PARTIAL}"
        self.path.mkdir(exist_ok=True)

    def keep(self) -> None:
        """The new work is worth keeping, and takes the place of any that `force` gave up."""
        if not self.is_replacing:
            return
        outdated = list(_owned(self.out, self._outdated))
        # Until the swap is over, the folder is neither result.
        self._write_manifest(None, files=self.files + self._outdated, replacing=True)
        for path in outdated:
            path.unlink(missing_ok=True)
        remove_if_empty(outdated, self.out)
        for file in [each for each in self.path.rglob("*") if each.is_file() and each.name != LOCK]:
            target = self.out / file.relative_to(self.path)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)
        shutil.rmtree(self.path)
        self.path = self.out
        self.begin()

    def finish(self, result: Mapping[str, Any]) -> None:
        """An earlier result stays if nothing at all was written in its place."""
        if self.is_replacing and not any(present(self.path, self.files)):
            return
        self.keep()
        self.files = [entry for entry in self.files if any(present(self.out, [entry]))]
        self._write_manifest(result)

    def relist(self, files: Iterable[str]) -> None:
        """Change which files the manifest lists, and nothing else in it."""
        self.files = list(files)
        stored = read_manifest(self.out)
        self._write_manifest(stored["result"], versions=stored["versions"])

    def _write_manifest(self, result: Mapping[str, Any] | None, **changes: Any) -> None:
        manifest = {"kind": self.kind, "settings": self.settings, "versions": versions()}
        manifest |= {"files": self.files, **changes, "result": result}
        write_json(self.out / MANIFEST, manifest)

    def _earlier_work(self, force: bool, resume: bool) -> dict[str, Any] | None:
        """The manifest of the work that this command resumes or replaces."""
        held = [each.name for each in self.out.iterdir() if not each.name.startswith(".")]
        if MANIFEST not in held:
            if held and not force:
                raise OnlookerError(
                    f"{self.out} already holds other files. Choose an empty or new --out."
                )
            return None
        try:
            manifest = read_any_manifest(self.out)
        except OnlookerError as error:
            is_ours = any(present(self.out, self.files)) and not isinstance(error, NewerFormat)
            if not (force and is_ours):
                raise
            return {"files": self.files, "replacing": True}
        if manifest["result"] is None and not any(present(self.out, manifest["files"])):
            return None
        if manifest["kind"] != self.kind:
            raise OnlookerError(
                f"{self.out} holds {manifest['kind']}, not {self.kind}, and is never replaced by "
                "another kind of work. Choose another --out."
            )
        if not (force or resume or manifest["replacing"]):
            raise OnlookerError(
                f"{self.out} already holds work. "
                "Pass --resume to continue it, --force to replace it, or another --out."
            )
        return manifest

    def _check_room(self, listed: list[str]) -> None:
        unlisted = set(present(self.out, self.files)) - set(present(self.out, listed))
        if unlisted:
            raise OnlookerError(
                f"{self.out} already holds other files: this command would overwrite "
                f"{min(unlisted)}, which it did not write. Move that, or choose another --out."
            )

    def _replace(self, outdated: list[str]) -> None:
        list(_owned(self.out, outdated))  # so that a lock shows before any work
        self._outdated = outdated
        self.write_aside()


@contextmanager
def claim(
    out: PathLike,
    kind: str,
    settings: Mapping[str, Any],
    files: Iterable[str] = STAGE_FILES,
    *,
    force: bool = False,
    resume: bool = False,
    may_change: Collection[str] | None = ("steps",),
    inputs: Iterable[Path] = (),
    later_settings: Collection[str] = (),
) -> Iterator[OutputFolder]:
    """Lock `out` for writing these `files`, or say why it cannot be used.

    Resuming needs the same settings but for those in `may_change`; None allows any change.
    `inputs` are the paths that the command reads, which must not be overwritten.
    """
    path = Path(out)
    if force and resume:
        raise OnlookerError("--force starts again and --resume continues. Pass only one of them.")
    if path.is_file():
        raise OnlookerError(f"{path} is a file. Give --out a folder.")
    for source in inputs:
        if source.resolve().is_relative_to(path.resolve()):
            raise OnlookerError(f"--out {path} holds the input {source}. Choose another --out.")
    with ExitStack() as stack:
        if not path.exists():
            stack.callback(remove_if_empty, [path / LOCK], path.parent)
        stack.enter_context(_locked(path))
        folder = OutputFolder(path, kind, settings, files)
        earlier = folder._earlier_work(force, resume)
        folder._check_room(earlier["files"] if earlier else [])
        _sweep(path)  # of a command that was killed
        stack.callback(_sweep, path)
        if earlier and (force or earlier["replacing"]):
            folder._replace(earlier["files"])
        elif earlier:
            if may_change is not None:
                check_same_work(path, earlier, folder.settings, may_change, later_settings)
            folder.earlier_result = earlier["result"]
            folder.files = list(dict.fromkeys(earlier["files"] + folder.files))
        yield folder


def remove_if_empty(removed: Iterable[Path], root: Path) -> None:
    """Remove the folders below `root` in which the `removed` files were all there was."""
    folders = {up for path in removed for up in path.parents if root in up.parents}
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    file = folder / LOCK
    if file.is_file() and file.stat().st_size:
        raise OnlookerError(f"{file} is another program's. Move it, or choose another --out.")
    lock = FileLock(file, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise OnlookerError(
            f"Another command is writing {folder}. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise OnlookerError(f"Cannot write {folder}: {error.strerror}. Change --out.") from error
    try:
        yield
    finally:
        lock.release()
        if not (folder / MANIFEST).exists():
            file.unlink(missing_ok=True)


def _owned(folder: Path, entries: Iterable[str]) -> Iterator[Path]:
    """The listed files, with those that inner folders list. None of those may be locked."""
    for entry in entries:
        for path in present(folder, [entry]):
            if path.is_symlink() or path.is_file():
                yield path
            elif entry.endswith("/"):
                with _locked(path):
                    _sweep(path)
                with suppress(OnlookerError):  # its own job replaces a damaged one
                    yield from _owned(path, read_any_manifest(path)["files"])
                    yield from (path / MANIFEST, path / LOCK)


def _sweep(folder: Path) -> None:
    for leftover in folder.glob(f".*{PARTIAL}"):
        shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
