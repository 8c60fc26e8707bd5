"""A folder with observations.csv and actions.csv, as `numpy.savetxt` writes them."""

import re
from itertools import chain, dropwhile, islice
from pathlib import Path

import numpy as np

from ...errors import OnlookerError
from ..log import FLAGS, Log
from ..reading import Declared
from .cells import (
    WHOLE_LINE,
    Column,
    Row,
    guess_delimiter,
    holds_numbers,
    is_value,
    lines,
    read_columns,
    rows,
)
from .joining import natural
from .names import meaning, to_log
from .source import Source

_SUFFIXES = (".csv", ".tsv", ".txt")
_COMMENT = re.compile(r"#(?!#*$|N/A|[A-Z/0]+[!?])")  # and not a spreadsheet's error, like #DIV/0!
_KINDS = {**dict.fromkeys((*FLAGS, "starts"), "flag"), "episode": "number", "stage": "number"}
_ROLES = ("observations", "actions", "next_observations", "rewards", *_KINDS)


def recognizes(source: Source) -> bool:
    needed = {"observations"} if source.states_alone else {"observations", "actions"}
    return source.path.is_dir() and needed <= _files(source.path).keys()


def read(source: Source) -> Log:
    paths = _files(source.path)
    source.settings.check_size(
        Declared(p.name, (p.stat().st_size // 4,), 4) for p in paths.values()
    )
    arrays, notes = {}, list[str]()
    delimiter, numbered_header = ",", False
    for name, path in paths.items():
        try:
            head = list(islice(lines(path), 50))
            # In a file of one column, a comma is whatever it is in the observations.
            guessed = guess_delimiter(head)
            delimiter = (
                delimiter if guessed == "," and delimiter not in (" ", WHOLE_LINE) else guessed
            )
            if name == "observations":
                numbered_header = _is_numbering(next(rows(head, delimiter), Row(0, [])))
            arrays[name] = _matrix(
                path, delimiter, numbered_header, _KINDS.get(name, "number"), source, notes
            )
        except OnlookerError as error:
            raise OnlookerError(f"{path.name}: {error}") from error
    log, _ = to_log(arrays, {role: path.stem for role, path in paths.items()})
    log.notes += notes
    return log


def _files(folder: Path) -> dict[str, Path]:
    """By role, observations first."""
    texts = [path for path in folder.iterdir() if path.suffix.lower() in _SUFFIXES]
    known = sorted(
        (m.rank, m.role, path) for path in texts if (m := meaning(path.stem)) and not m.is_terse
    )
    found = {role: path for _, role, path in reversed(known)}
    return {role: found[role] for role in _ROLES if role in found}


def _matrix(
    path: Path, delimiter: str, numbered_header: bool, kind: str, source: Source, notes: list[str]
) -> np.ndarray:
    found = (row for row in rows(lines(path), delimiter) if not _COMMENT.match(row.cells[0]))
    header: list[str] = next(found, Row(0, [])).cells if numbered_header else []
    for first in found:
        if any(
            holds_numbers(cell) or cell.strip().casefold() in ("true", "false")
            for cell in first.cells
        ):
            break
        header = first.cells
    else:
        raise OnlookerError("It holds no numbers. Give one row a step.")
    width, names = _width(first.cells), [name.strip() for name in header[: _width(header)]]
    if len(first.cells) >= len(names) >= width > 0 and len(names) > 1:
        width, positions = len(names), _named_columns(names, first.cells, path, notes)
    else:
        positions = list(range(width))
    columns = {position: Column(str(position + 1), kind) for position in positions}
    values = read_columns(chain([first], found), width, columns, source.setting("decimal"))
    return np.column_stack([values[position] for position in columns])


def _width(cells: list[str]) -> int:
    return len(list(dropwhile(lambda cell: not cell.strip(), reversed(cells))))


def _named_columns(names: list[str], first: list[str], path: Path, notes: list[str]) -> list[int]:
    """The positions of those to read: no index and no remarks, and by number if they have one."""
    remarks = [i for i, name in enumerate(names) if _is_remark(name, first[i])]
    if remarks:
        notes.append(f"These columns were not read: {', '.join(names[i] for i in remarks)}.")
    start = int(names[0].casefold() in ("", "index"))
    positions = [position for position in range(start, len(names)) if position not in remarks]
    stems = {re.sub(r"\d+", "#", names[position]) for position in positions}
    if len(stems) == 1:
        return sorted(positions, key=lambda position: natural(names[position]))
    notes.append(f"{path.name} gives {', '.join(names[i] for i in positions)}, in this order.")
    return positions


def _is_remark(name: str, cell: str) -> bool:
    """A word that is neither a number nor a gap, under a name that is not a numbered part."""
    is_word = bool(re.fullmatch(r"[^\W\d][^\d]{3,}", cell.strip())) and not is_value(cell)
    return is_word and not re.search(r"\d", name)


def _is_numbering(row: Row) -> bool:
    """Whether this is the header 0, 1, 2… that pandas gives unnamed columns."""
    cells = row.cells[1:] if row.cells[:1] == [""] else row.cells
    return len(row.cells) > 1 and cells == [str(i) for i in range(len(cells))]
