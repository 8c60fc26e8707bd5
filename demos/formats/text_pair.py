"""A folder with observations.csv and actions.csv, as `numpy.savetxt` writes them."""

from itertools import chain, dropwhile, islice
from pathlib import Path

import numpy as np

from ...errors import OnlookerError
from ..log import FLAGS, Log
from ..reading import Declared
from .cells import Column, Row, guess_delimiter, holds_numbers, lines, read_columns, rows
from .names import meaning, to_log
from .source import Source

_SUFFIXES = (".csv", ".tsv", ".txt")
_KINDS = {**dict.fromkeys((*FLAGS, "starts"), "flag"), "episode": "number", "stage": "number"}
_ROLES = ("observations", "actions", "next_observations", "rewards", *_KINDS)


def recognizes(source: Source) -> bool:
    return source.path.is_dir() and {"observations", "actions"} <= _files(source.path).keys()


def read(source: Source) -> Log:
    paths = _files(source.path)
    source.settings.check_size(
        Declared(p.name, (p.stat().st_size // 4,), 4) for p in paths.values()
    )
    arrays = {}
    delimiter, numbered_header = ",", False
    for name, path in paths.items():
        try:
            head = list(islice(lines(path), 50))
            # In a file of one column, a comma is whatever it is in the observations.
            guessed = guess_delimiter(head)
            delimiter = delimiter if guessed == "," and delimiter != " " else guessed
            if name == "observations":
                numbered_header = _is_numbering(next(rows(head, delimiter), Row(0, [])))
            arrays[name] = _matrix(
                path, delimiter, numbered_header, _KINDS.get(name, "number"), source
            )
        except OnlookerError as error:
            raise OnlookerError(f"{path.name}: {error}") from error
    return to_log(arrays, {role: path.stem for role, path in paths.items()})[0]


def _files(folder: Path) -> dict[str, Path]:
    """By role, observations first."""
    texts = [path for path in folder.iterdir() if path.suffix.lower() in _SUFFIXES]
    known = sorted(
        (m.rank, m.role, path) for path in texts if (m := meaning(path.stem)) and not m.is_terse
    )
    found = {role: path for _, role, path in reversed(known)}
    return {role: found[role] for role in _ROLES if role in found}


def _matrix(
    path: Path, delimiter: str, numbered_header: bool, kind: str, source: Source
) -> np.ndarray:
    found = (row for row in rows(lines(path), delimiter) if not row.cells[0].startswith("#"))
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
    width = len(list(dropwhile(lambda cell: not cell.strip(), reversed(first.cells))))
    has_index = len(header) == width > 1 and header[0].strip().casefold() in ("", "index")
    columns = {position: Column(str(position + 1), kind) for position in range(has_index, width)}
    values = read_columns(chain([first], found), width, columns, source.setting("decimal"))
    return np.column_stack([values[position] for position in columns])


def _is_numbering(row: Row) -> bool:
    """Whether this is the header 0, 1, 2… that pandas gives unnamed columns."""
    cells = row.cells[1:] if row.cells[:1] == [""] else row.cells
    return len(row.cells) > 1 and cells == [str(i) for i in range(len(cells))]
