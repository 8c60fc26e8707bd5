"""A folder with observations.csv and actions.csv, as `numpy.savetxt` writes them."""

from itertools import chain, dropwhile, islice
from pathlib import Path

import numpy as np

from ...errors import OnlookerError
from ..log import Log
from ..reading import Declared, ReadSettings
from .cells import Column, Row, guess_delimiter, is_number, lines, read_columns, rows
from .source import Source

_FILES = ("observations", "actions", "rewards")


def recognizes(source: Source) -> bool:
    return all((source.path / f"{name}.csv").is_file() for name in _FILES[:2])


def read(source: Source) -> Log:
    paths = {name: path for name in _FILES if (path := source.path / f"{name}.csv").is_file()}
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
            arrays[name] = _matrix(path, delimiter, numbered_header, source.settings)
        except OnlookerError as error:
            raise OnlookerError(f"{path.name}: {error}") from error
    return Log(
        observations=arrays["observations"],
        actions=arrays["actions"],
        rewards=arrays.get("rewards"),
    )


def _matrix(
    path: Path, delimiter: str, numbered_header: bool, settings: ReadSettings
) -> np.ndarray:
    found = (row for row in rows(lines(path), delimiter) if not row.cells[0].startswith("#"))
    header: list[str] = next(found, Row(0, [])).cells if numbered_header else []
    for first in found:
        if any(map(is_number, first.cells)):
            break
        header = first.cells
    else:
        raise OnlookerError("It holds no numbers. Give one row a step.")
    width = len(list(dropwhile(lambda cell: not cell.strip(), reversed(first.cells))))
    has_index = len(header) == width > 1 and header[0].strip().casefold() in ("", "index")
    columns = {position: Column(str(position + 1)) for position in range(has_index, width)}
    values = read_columns(chain([first], found), width, columns, settings.decimal)
    return np.column_stack(list(values.values()))


def _is_numbering(row: Row) -> bool:
    """Whether this is the header 0, 1, 2… that pandas gives unnamed columns."""
    cells = row.cells[1:] if row.cells[:1] == [""] else row.cells
    return len(row.cells) > 1 and cells == [str(i) for i in range(len(cells))]
