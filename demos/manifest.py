"""The manifest of an output folder: what made it, and which of its files are Onlooker's."""

import json
import platform
import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Any

from ..errors import OnlookerError
from .files import read_json, reading

MANIFEST = "onlooker.json"
KINDS: tuple[str, ...] = ("demos", "recovery", "check", "training", "offline", "run", "study")
KINDS += ("comparison", "explanation")
EACH_STAGE = "stages/??????/"
_PACKAGES = "onlooker gymnasium mujoco numba numpy scikit-learn stable-baselines3 torch"


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{p: version(p) for p in _PACKAGES.split()}}


def read_manifest(folder: Path) -> dict[str, Any]:
    """{kind, settings, versions, result, files}; `result` is None until the work has finished."""
    manifest = read_any_manifest(folder)
    if manifest["replacing"]:
        raise OnlookerError(
            f"{folder} was being replaced when its command stopped. Run that command again."
        )
    return manifest


def read_any_manifest(folder: Path) -> dict[str, Any]:
    if not folder.exists():
        raise OnlookerError(f"{folder} does not exist. Check the path.")
    if not (folder / MANIFEST).is_file():
        raise OnlookerError(
            f"{folder} is not an Onlooker folder: it has no {MANIFEST}. "
            "Give the folder that a command's --out named."
        )
    stored = read_json(folder / MANIFEST)
    with reading(folder / MANIFEST):
        manifest = {key: stored[key] for key in ("kind", "settings", "versions", "result")}
        tables = manifest["settings"], manifest["result"] or {}
        if manifest["kind"] not in KINDS or not all(isinstance(each, dict) for each in tables):
            raise ValueError("it does not describe a known kind of folder")
        files = stored["files"] if "files" in stored else _files_of_version_1(folder, manifest)
        for entry in map(PurePosixPath, files):
            if entry.is_absolute() or ".." in entry.parts or not entry.parts:
                raise ValueError(f"it lists {entry}, which is not within the folder")
        return {**manifest, "files": list(files), "replacing": stored.get("replacing", False)}


def present(folder: Path, entries: Iterable[str]) -> Iterator[Path]:
    """What exists of these entries: paths, patterns with ?, and inner folders, which end in /."""
    for entry in entries:
        paths = sorted(folder.glob(entry)) if "?" in entry else [folder / entry]
        is_inner = entry.endswith("/")
        for path in paths:
            if (path / MANIFEST).exists() if is_inner else path.exists():
                yield path


def lister_of(path: Path) -> Path | None:
    """The output folder that counts this file as its own, if any."""
    path = path.resolve()
    for folder in path.parents if path.exists() else ():
        if (folder / MANIFEST).is_file():
            listed = [MANIFEST, *read_any_manifest(folder)["files"]]
            if path in present(folder, listed):
                return folder
    return None


def _files_of_version_1(folder: Path, manifest: dict[str, Any]) -> list[str]:
    """That version listed no files, so they follow from what the command was."""
    settings, result = manifest["settings"], manifest["result"]
    policy, progress = "policy.safetensors", ["checkpoint.safetensors", "log.csv"]
    match manifest["kind"]:
        case "demos":
            names, learned = ["transitions.safetensors"], "learner_settings" in settings
            names += [policy] * (learned or "policy" in settings) + progress[:1] * learned
            return [EACH_STAGE + name for name in names] + progress[1:] * learned
        case "recovery":
            has_reward = result is None or bool(result.get("has_reward"))
            has_log = "steps" in settings.get("method_settings", ())
            optional = ["reward.safetensors"] * has_reward + ["log.csv"] * has_log
            return [policy, "figures.json", *optional]
        case "training":
            return [policy, *progress]
        case "offline":
            has_steps = settings.get("method") != "bc"
            return [policy, "report.html", "results.json", *progress * has_steps]
    report = ["report.html", "results.json", "results.csv", "curves.csv", "curves.png"]
    return [*report, *_jobs_of_version_1(folder), *_events_of_version_1(folder)]


def _jobs_of_version_1(folder: Path) -> Iterator[str]:
    in_run = {"record": "demos", "recover": "recovered/{}", "train": "agents/{}"}
    for file in (*folder.glob("scores/*.json"), *folder.glob("work/*/seed-*/*.json")):
        work, _, name = file.stem.partition("-")
        is_job = work in (*in_run, "offline", "score", "score_log")
        if is_job and file.read_bytes().startswith(b'{\n "format_version"'):
            yield (entry := file.relative_to(folder).as_posix())
            if entry.startswith("work"):
                yield entry.removesuffix(".json") + "/"
            elif work in in_run:
                yield in_run[work].format(name) + "/"
    # A job that was interrupted has no result yet.
    for pattern in ("demos", "recovered/*", "agents/*", "work/*/seed-*/*"):
        for file in folder.glob(f"{pattern}/{MANIFEST}"):
            if file.read_bytes().endswith(b'"result": null\n}'):
                yield file.parent.relative_to(folder).as_posix() + "/"


def _events_of_version_1(folder: Path) -> Iterator[str]:
    if not ((folder / "tensorboard").is_dir() and (folder / "results.json").is_file()):
        return
    groups = json.loads((folder / "results.json").read_bytes())["groups"]
    names = dict.fromkeys(agent["name"] for group in groups for agent in group["agents"])
    for number, name in enumerate(names, 1):
        for file in (folder / events_folder(number, name)).glob("events.out.tfevents.*"):
            yield file.relative_to(folder).as_posix()


def events_folder(number: int, name: str) -> str:
    """Of an agent's TensorBoard log. A name may hold anything; the number keeps them apart."""
    slug = re.sub(r"\W+", "-", name).strip("-")[:50]
    return f"tensorboard/{number:02}-{slug}"
