"""The files that present results: JSON, CSV tables, a picture, a page and event logs."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...demos.files import PathLike, read_json, reading, write_bytes, write_json
from ...demos.folders import claim, read_manifest
from ...errors import OnlookerError, require
from .events import write_events
from .tables import curves_csv, results_csv

RESULTS_FILE = "results.json"
PAGE_FILE = "report.html"
EVENTS_FOLDER = "tensorboard"
_BULKY = ("curve", "segments", "heat_map")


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
    with claim(path, kind, manifest["settings"], resume=True, may_change=None):
        if not (path / RESULTS_FILE).exists():
            again = "again" if kind == "study" else "with --resume"
            raise OnlookerError(
                f"{path} has no {RESULTS_FILE}, so the {kind} has not finished. "
                f"Run its `onlooker {kind}` command {again}."
            )
        results = read_json(path / RESULTS_FILE)
        return _present(path, results, tensorboard)


def write_report(
    folder: Path, results: dict[str, Any], tensorboard: bool = False
) -> dict[str, Any]:
    """Write every file into `folder`, which the caller has locked.

    Returns `results` without curves, segments and heat maps, and with the page's path as "report".
    """
    # The numbers go first, so that a failure to draw them cannot lose them.
    write_json(folder / RESULTS_FILE, results)
    return _present(folder, results, tensorboard)


def _present(folder: Path, results: dict[str, Any], tensorboard: bool) -> dict[str, Any]:
    # Imported here because matplotlib is slow to load, and a study's workers never draw.
    from .page import render_page
    from .plots import overview_png

    with reading(folder / RESULTS_FILE):
        files = {PAGE_FILE: render_page(results)}
        if results["kind"] != "offline":
            files["results.csv"] = results_csv(results["groups"])
            files["curves.csv"] = curves_csv(results["groups"])
            files["curves.png"] = overview_png(results["groups"])
    for name, content in files.items():
        write_bytes(folder / name, content)
    if results["kind"] == "offline":
        return {"report": str(folder / PAGE_FILE)}
    # Logs that an earlier command asked for must not fall behind the page.
    if tensorboard or ((folder / EVENTS_FOLDER).is_dir() and find_spec("tensorboard")):
        write_events(folder / EVENTS_FOLDER, results["groups"])
    groups = [
        {**group, "agents": [_without_bulk(agent) for agent in group["agents"]]}
        for group in results["groups"]
    ]
    return {**results, "groups": groups, "report": str(folder / PAGE_FILE)}


def _without_bulk(agent: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in agent.items() if key not in _BULKY}
