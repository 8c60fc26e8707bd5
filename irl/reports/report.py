"""The files that present results: JSON, CSV tables, a picture, a page and event logs."""

import logging
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...demos.files import PathLike, read_json, reading, write_bytes, write_json
from ...demos.folders import OutputFolder, claim, read_manifest, remove_if_empty
from ...errors import OnlookerError, require
from ..command import command
from . import analysis
from .events import event_files
from .exhibits import Chart, Table
from .paper import PAPER, paper_files
from .tables import curves_csv, results_csv

RESULTS_FILE = "results.json"
PAGE_FILE = "report.html"
_TABLES = ("results.csv", "curves.csv", "curves.png")
_OF_GROUPS = ("run", "study")
_EVENTS = "tensorboard/"
_BULKY = ("curve", "segments", "heat_map")

log = logging.getLogger(__name__)


def report_files(kind: str) -> list[str]:
    return [RESULTS_FILE, PAGE_FILE, *_TABLES * (kind in _OF_GROUPS)]


@command
def report(folder: PathLike, *, tensorboard: bool = False, paper: bool = False) -> dict[str, Any]:
    """Write the page, tables and picture of a run, study or offline training again.

    Args:
        folder: The `out` of that command.
        tensorboard: Also write the curves and final numbers as TensorBoard logs.
        paper: Also write every table as LaTeX and CSV, and every figure as PDF and SVG, into
            `paper/`. A study has those of all its groups together there in any case.
    """
    path = Path(folder)
    manifest = read_manifest(path)
    kind = manifest["kind"]
    if kind not in (*_OF_GROUPS, "offline", *analysis.KINDS):
        raise OnlookerError(
            f"{path} holds {kind}, not a run or a study. "
            "Give the --out of `onlooker run`, `study`, `offline`, `compare` or `explain`, or use "
            "`onlooker inspect`."
        )
    if tensorboard:
        require("tensorboard", "tensorboard")
    if tensorboard and kind not in _OF_GROUPS:
        log.warning("Only a run or a study has its curves here, so --tensorboard has no effect.")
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
        return _present(claimed, results, tensorboard, paper)


def write_report(
    folder: OutputFolder, results: dict[str, Any], tensorboard: bool = False
) -> dict[str, Any]:
    """Write every file into `folder`.

    Returns `results` without curves, segments and heat maps, and with the page's path as "report".
    """
    # The numbers go first, so that a failure to draw them cannot lose them.
    write_json(folder.path / RESULTS_FILE, results)
    return _present(folder, results, tensorboard)


def _present(
    folder: OutputFolder, results: dict[str, Any], tensorboard: bool, paper: bool = False
) -> dict[str, Any]:
    # Imported here because matplotlib is slow to load, and a study's workers never draw.
    from .page import render_page
    from .plots import overview_png

    with reading(folder.path / RESULTS_FILE):
        files = {PAGE_FILE: render_page(results)}
        if results["kind"] in _OF_GROUPS:
            files["results.csv"] = results_csv(results["groups"])
            files["curves.csv"] = curves_csv(results["groups"])
            files["curves.png"] = overview_png(results["groups"])
        for_paper = paper_files(_exhibits(results, paper or _has_all_for_paper(folder)))
    for name, content in files.items():
        write_bytes(folder.path / name, content)
    _replace_files(folder, PAPER, for_paper)
    if results["kind"] not in _OF_GROUPS:
        return {"report": str(folder.out / PAGE_FILE)}
    # Logs that an earlier command asked for must not fall behind the page.
    earlier = [name for name in folder.files if name.startswith(_EVENTS)]
    if tensorboard or (earlier and find_spec("tensorboard")):
        _replace_files(folder, _EVENTS, event_files(results["groups"]))
    groups = [
        {**group, "agents": [_without_bulk(agent) for agent in group["agents"]]}
        for group in results["groups"]
    ]
    return {**results, "groups": groups, "report": str(folder.out / PAGE_FILE)}


def _has_all_for_paper(folder: OutputFolder) -> bool:
    """What an earlier command asked for must not fall behind the page."""
    prefix = f"{PAPER}group-" if folder.kind == "study" else PAPER
    return any(name.startswith(prefix) for name in folder.files)


def _exhibits(results: dict[str, Any], everything: bool) -> list[Table | Chart]:
    from .contents import group_exhibits, offline_sections, study_sections

    if results["kind"] in analysis.KINDS:
        return [each for section in analysis.sections_of(results) for each in section.exhibits]
    if results["kind"] == "offline":
        return [x for section in offline_sections(results) for x in section.exhibits] * everything
    together = [
        each for section in study_sections(results, for_paper=True) for each in section.exhibits
    ]
    return [*together, *(group_exhibits(results) if everything else ())]


def _replace_files(folder: OutputFolder, prefix: str, files: dict[str, bytes]) -> None:
    """Of those that the folder lists under `prefix`. A file of the user's keeps its place."""
    earlier = [name for name in folder.files if name.startswith(prefix)]
    for name in [x for x in files if x not in earlier and (folder.path / x).exists()]:
        log.warning("%s is not Onlooker's, and so is kept. Move it to get ours.", folder.out / name)
        del files[name]
    if not (files or earlier):
        return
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
