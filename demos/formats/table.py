"""A table with one row a step: CSV, TSV or Parquet."""

import csv
from collections import Counter
from fnmatch import fnmatchcase
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import OnlookerError
from ..demos import Demos
from ..log import Log
from ..reading import Declared
from .arrow import declared_parquet, parquet_file, to_numpy
from .cells import (
    DELIMITERS,
    LINES,
    WHOLE_LINE,
    Column,
    Row,
    guess_delimiter,
    holds_numbers,
    is_number,
    lines,
    read_columns,
    rows,
)
from .columns import FEATURE, VECTORS, Layout, find_layout, meaning, to_log
from .joining import join
from .names import HINTS
from .source import Source

_PARQUET = b"PAR1"
_LINES_BEFORE_HEADER = 50
_KINDS = {
    "next_observations": "optional",
    **dict.fromkeys(HINTS, "hint"),
    **dict.fromkeys(("episode", "stage"), "label"),
    **dict.fromkeys(("terminated", "truncated", "done", "has_next"), "flag"),
}
_WRITTEN = {
    "episode": "episode",
    "stage": "stage",
    "reward": "rewards",
    "terminated": "terminated",
    "truncated": "truncated",
    "obs": "observations",
    "action": "actions",
    "next_obs": "next_observations",
}
_CELLS_AT_ONCE = 200_000


def recognizes(source: Source) -> bool:
    is_text = source.path.suffix.lower() in (".csv", ".tsv", ".tab", ".txt") and not source.names
    return source.path.is_file() and (is_text or source.start.startswith(_PARQUET))


def read(source: Source) -> Log:
    return _read_parquet(source) if source.start.startswith(_PARQUET) else _read_text(source)


def write_csv(demos: Demos, path: Path, target: Path) -> list[str]:
    held, columns = demos.columns(), {}
    for name, field in _WRITTEN.items():
        if field in held and held[field].ndim == 1:
            columns[name] = held[field]
        elif field in held:
            columns |= {f"{name}_{i}": column for i, column in enumerate(held[field].T)}
    for index, name in enumerate(demos.feature_names):
        # The prefix also keeps a spreadsheet from taking the name for a formula.
        columns[FEATURE + name] = held["features"][:, index]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        block = _CELLS_AT_ONCE // len(columns) + 1
        for start in range(0, demos.steps, block):
            part = slice(start, start + block)
            cells = {name: column[part].astype(str) for name, column in columns.items()}
            for name in cells:
                if name.startswith("next_obs"):
                    cells[name][~demos.has_next[part]] = ""
            writer.writerows(zip(*(column.tolist() for column in cells.values()), strict=True))
    return ["A table has no place for the task and its spaces. Read it back with --task."]


def _read_parquet(source: Source) -> Log:
    with parquet_file(source.path) as file:
        names = file.schema_arrow.names
        layout = find_layout(names, source.setting("columns"), source.states_alone)
        used = {p: names[p] for positions in layout.values() for p in positions}
        source.settings.check_size(declared_parquet(source.path, list(used.values())))
        table = file.read(list(used.values()))
    if _holds_episodes(table[used[layout.get("actions", layout["observations"])[0]]]):
        indices = range(len(table))
        episodes = [{p: _entry(name, table, row) for p, name in used.items()} for row in indices]
        return join({f"Row {i}": to_log(names, layout, e) for i, e in enumerate(episodes)}, source)
    values = {position: to_numpy(name, table[name]) for position, name in used.items()}
    for position, column in _columns(names, layout).items():
        if getattr(values[position], "dtype", None) == "O" and column.kind not in ("label", "hint"):
            cells = (Row(row + 1, [str(cell)]) for row, cell in enumerate(values[position]))
            values[position] = read_columns(cells, 1, {0: column}, source.setting("decimal"))[0]
    return to_log(names, layout, values)


def _entry(name: str, table: Any, row: int) -> np.ndarray:
    cell = table[name][row]
    is_list = "list" in str(cell.type)
    return to_numpy(f"{name} in row {row}", cell.values) if is_list else np.array(cell.as_py())


def _holds_episodes(actions: Any) -> bool:
    """Whether each row has a list of actions, and not all as long."""
    column = actions.combine_chunks()
    if not hasattr(column, "value_lengths"):
        return False
    sizes = Counter(column.value_lengths().to_pylist())
    # One vector of another length among many is a mistake.
    return len(sizes.keys() - {0, None}) > 1 and (
        hasattr(column.flatten(), "value_lengths") or max(sizes.values()) <= len(column) / 2
    )


def _columns(names: list[str], layout: Layout) -> dict[int, Column]:
    return {
        position: Column(
            names[position].strip(),
            _KINDS.get(role, "number"),
            may_hold_vectors=role in VECTORS and len(positions) == 1,
            is_action=role == "actions",
        )
        for role, positions in layout.items()
        for position in positions
    }


def _read_text(source: Source) -> Log:
    settings = source.settings
    settings.check_size([Declared("its text", (source.path.stat().st_size // 4,), 4)])
    delimiter, header, layout = _find_header(source)
    names = header.cells
    # Logs that were appended to repeat their header.
    body = (
        row
        for row in rows(lines(source.path), delimiter)
        if row.line > header.line and row.cells != names and not row.cells[0].startswith("# ")
    )
    columns = _columns(names, layout)
    width = max(position for position, name in enumerate(names) if name.strip()) + 1
    first = list(islice(body, 1))
    has_units = bool(first) and not any(map(holds_numbers, first[0].cells))
    values = read_columns(
        body if has_units else chain(first, body), width, columns, source.setting("decimal")
    )
    log = to_log(names, layout, values)
    log.line = values[LINES]
    if has_units:
        log.notes.append(f"Line {first[0].line} holds no number, and was taken for a row of units.")
    return log


def _find_header(source: Source) -> tuple[str, Row, Layout]:
    """The delimiter and the line that give the most names we know. Titles come before it."""
    head = list(islice(lines(source.path), _LINES_BEFORE_HEADER))
    mapping: dict[str, Any] = source.setting("columns")
    candidates = [(d, row) for d in DELIMITERS for row in rows(head, d)]
    if not candidates:
        raise OnlookerError("It is empty. Give a header and one row a step.")
    entries = [e for v in mapping.values() for e in (v if isinstance(v, list | tuple) else [v])]
    wanted = [entry.casefold() for entry in entries if isinstance(entry, str)]

    def known(row: Row) -> int:
        names = [cell.lstrip("# ").strip().casefold() for cell in row.cells]
        return sum(
            (name[:1].isalpha() and meaning(name) is not None)
            or any(name == w or fnmatchcase(name, w) for w in wanted)
            for name in names
        )

    delimiter, header = max(candidates, key=lambda candidate: known(candidate[1]))
    if known(header) < 2:
        delimiter = guess_delimiter(head).replace(WHOLE_LINE, ",")
        found = [row for d, row in candidates if d == delimiter]
        if not found:
            raise OnlookerError("All its cells are empty. Give a header and one row a step.")
        header = next(row for row in found if len(row.cells) == len(found[-1].cells))
        if mapping and any(map(is_number, header.cells)):
            # Without a header, columns go by their positions.
            header = Row(header.line - 1, [str(position) for position in range(len(header.cells))])
    header.cells[0] = header.cells[0].lstrip("# ")  # as numpy.savetxt writes it
    if delimiter == " " and not header.cells[0]:
        del header.cells[0]
    return delimiter, header, find_layout(header.cells, mapping, source.states_alone)
