"""The files that present results: JSON, CSV tables, a picture, a page and event logs."""

import logging
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...demos.files import PathLike, read_json, reading, write_bytes, write_json
from ...demos.folders import OutputFolder, claim, read_manifest, remove_if_empty
from ...errors import OnlookerError, require
from ..command import command
from .events import event_files
from .tables import curves_csv, results_csv

RESULTS_FILE = "results.json"
PAGE_FILE = "report.html"
_TABLES = ("results.csv", "curves.csv", "curves.png")
_EVENTS = "tensorboard/"
_BULKY = ("curve", "segments", "heat_map")

log = logging.getLogger(__name__)


def report_files(kind: str) -> list[str]:
    return [RESULTS_FILE, PAGE_FILE, *(() if kind == "offline" else _TABLES)]


@command
def report(folder: PathLike, *, tensorboard: bool = False) -> dict[str, Any]:
    """Write the page, tables and picture of a run, study or offline training again."""
    path = Path(folder)
    manifest = read_manifest(path)
    kind = manifest["kind"]
    if kind not in ("run", "study", "offline"):
        raise OnlookerError(
            f"{path} holds {kind}, not a run or a study. "
            "Give the --out of `onlooker run`, `study` or `offline`, or use `onlooker inspect`."
        )
    if tensorboard:
        require("tensorboard", "tensorboard")
    if tensorboard and kind == "offline":
        log.warning("An offline training has no TensorBoard logs, so --tensorboard has no effect.")
    files = report_files(kind)
    with claim(path, kind, manifest["settings"], files, resume=True, may_change=None) as claimed:
        if not (path / RESULTS_FILE).exists():
            again = "again" if kind == "study" else "with --resume"
            raise OnlookerError(
                f"{path} has no {RESULTS_FILE}, so the {kind} has not finished. "
                f"Run its `onlooker {kind}` command {again}."
            )
        results = read_json(path / RESULTS_FILE)
        if claimed.files != manifest["files"]:
            claimed.relist(claimed.files)
        return _present(claimed, results, tensorboard)


def write_report(
    folder: OutputFolder, results: dict[str, Any], tensorboard: bool = False
) -> dict[str, Any]:
    """Write every file into `folder`.

    Returns `results` without curves, segments and heat maps, and with the page's path as "report".
    """
    # The numbers go first, so that a failure to draw them cannot lose them.
    write_json(folder.path / RESULTS_FILE, results)
    return _present(folder, results, tensorboard)


def _present(folder: OutputFolder, results: dict[str, Any], tensorboard: bool) -> dict[str, Any]:
    # Imported here because matplotlib is slow to load, and a study's workers never draw.
    from .page import render_page
    from .plots import overview_png

    with reading(folder.path / RESULTS_FILE):
        files = {PAGE_FILE: render_page(results)}
        if results["kind"] != "offline":
            files["results.csv"] = results_csv(results["groups"])
            files["curves.csv"] = curves_csv(results["groups"])
            files["curves.png"] = overview_png(results["groups"])
    for name, content in files.items():
        write_bytes(folder.path / name, content)
    if results["kind"] == "offline":
        return {"report": str(folder.out / PAGE_FILE)}
    # Logs that an earlier command asked for must not fall behind the page.
    earlier = [name for name in folder.files if name.startswith(_EVENTS)]
    if tensorboard or (earlier and find_spec("tensorboard")):
        _replace_events(folder, earlier, event_files(results["groups"]))
    groups = [
        {**group, "agents": [_without_bulk(agent) for agent in group["agents"]]}
        for group in results["groups"]
    ]
    return {**results, "groups": groups, "report": str(folder.out / PAGE_FILE)}


def _replace_events(folder: OutputFolder, earlier: list[str], files: dict[str, bytes]) -> None:
    folder.relist(dict.fromkeys([*folder.files, *files]))
    for name, content in files.items():
        (folder.path / name).parent.mkdir(parents=True, exist_ok=True)
        write_bytes(folder.path / name, content)
    outdated = [name for name in earlier if name not in files]
    for name in outdated:
        (folder.path / name).unlink(missing_ok=True)
    remove_if_empty([folder.path / name for name in outdated], folder.path)
    folder.relist(name for name in folder.files if name not in outdated)


def _without_bulk(agent: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in agent.items() if key not in _BULKY}
