"""A command's result in Jupyter, and as a DataFrame."""

import csv
from pathlib import Path
from typing import Any

from ...demos.notebook import data_frame, fields_html, table_html
from . import analysis, plots
from .contents import study_sections
from .exhibits import Chart, Section, Table
from .page import embedded
from .study_tables import group_tables, weights_table
from .tables import result_rows

_MOST_CHARTS = 8
_LOG_CURVES = {"true_return": "True return", "eval_return": "Return of deterministic actions"}

Results = dict[str, Any]


def result_html(result: Results) -> str:
    parts, charts = [], 0
    for section in _sections(result):
        parts.append(
            table_html([section.title], [[line] for line in section.text]) * bool(section.text)
        )
        for each in section.exhibits:
            if isinstance(each, Table):
                parts.append(table_html(each.header, each.texts()))
            elif (charts := charts + 1) <= _MOST_CHARTS:
                parts.append(f'<img src="{embedded(each.rendered())}" style="background: white">')
    is_tabled = "groups" in result or result.get("kind") in analysis.KINDS
    shown = ("report",) if is_tabled else [x for x in result if x not in ("terms", "planned")]
    return fields_html({name: result.get(name) for name in shown}) + "".join(parts)


def result_frame(result: Results) -> Any:
    if "groups" in result:
        columns, rows = result_rows(result["groups"])
        return data_frame(list(rows), columns)
    for name in ("pairs", "inputs", "terms", "planned"):
        if result.get(name):
            return data_frame(result[name]).drop(columns=["curve", "episodes"], errors="ignore")
    return data_frame(_log(result) or [result])


def _sections(result: Results) -> list[Section]:
    if result.get("kind") in analysis.KINDS and "settings" not in result:
        return analysis.sections_of(result)
    if "groups" in result:
        if len(result["groups"]) > 1:
            return study_sections(result)
        return [
            Section(x["title"], group_tables(x, "")[:1], x["verdict"]) for x in result["groups"]
        ]
    exhibits: list[Table | Chart] = []
    if result.get("terms"):
        exhibits.append(weights_table(result["terms"], "", ""))
    if result.get("planned"):
        jobs = [[each["job"], "yes" if each["done"] else "no"] for each in result["planned"]]
        exhibits.append(Table("", "", ["job", "done"], jobs))
    log = _log(result)
    for column, title in _LOG_CURVES.items():
        if any(row.get(column) is not None for row in log):
            exhibits.append(plots.column_chart(log, column, title, "", None, "steps"))
    return [Section("", exhibits)]


def _log(result: Results) -> list[dict[str, float | None]]:
    if "out" not in result or not (file := Path(result["out"]) / "log.csv").is_file():
        return []
    rows = csv.DictReader(file.read_text("utf-8").splitlines())
    return [{name: _number(cell) for name, cell in row.items()} for row in rows]


def _number(cell: str) -> Any:
    try:
        return float(cell) if cell else None
    except ValueError:  # a method of the user's may log text
        return cell
