"""Rows of delimited text as arrays, however a spreadsheet spelled the numbers."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import OnlookerError

DELIMITERS = ",;\t| "
_CHUNK = 20_000
_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "t": 1.0, "f": 0.0, "y": 1.0, "n": 0.0}
_MISSING = ("", "nan", "na", "n/a", "null", "none")
# By decimal mark: a number whose digits are grouped in thousands.
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other}'’\s]\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}


class Row(NamedTuple):
    line: int
    cells: list[str]


class Column(NamedTuple):
    name: str
    kind: str = "number"  # or "optional", "flag" or "label"


def lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from file
    except UnicodeDecodeError as error:
        raise OnlookerError("It is not UTF-8 text. Save it again as CSV UTF-8.") from error


def rows(text: Iterable[str], delimiter: str) -> Iterator[Row]:
    """The rows that hold anything."""
    if delimiter == " ":
        text = (line.strip() for line in text)
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    try:
        yield from (Row(reader.line_num, cells) for cells in reader if "".join(cells).strip())
    except csv.Error as error:
        raise OnlookerError(f"Line {reader.line_num} is not CSV ({error}). Mend it.") from error


def read_columns(
    body: Iterator[Row], width: int, columns: Mapping[int, Column], decimal: str | None
) -> dict[int, np.ndarray]:
    """The chosen columns of rows that must be `width` cells long."""
    parts: dict[int, list[np.ndarray]] = {position: [] for position in columns}
    numeric = [position for position, column in columns.items() if column.kind != "label"]
    while chunk := list(islice(body, _CHUNK)):
        for line, cells in chunk:
            if len(cells) < width or "".join(cells[width:]).strip():
                raise OnlookerError(
                    f"Line {line} has {len(cells)} values instead of {width}: the row is ragged, "
                    "or the file is cut off. Mend or remove that line."
                )
        decimal = decimal or _decimal_mark(chunk, numeric)
        for position, column in columns.items():
            parts[position].append(_convert(chunk, position, column, decimal or "."))
    if not all(parts.values()):
        raise OnlookerError("It holds no rows of data. Give one a step.")
    return {p: _as_labels(np.concatenate(parts[p]), decimal or ".") for p in columns}


def number(cell: str, decimal: str) -> float | None:
    text = cell.strip().replace("−", "-")
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^\d+{decimal}-]", "", text)
    elif decimal == "," and "." in text:
        return None
    try:
        return float(text.replace(decimal, "."))
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    return any(number(cell, mark) is not None for mark in ".,")


def guess_delimiter(head: Sequence[str]) -> str:
    """From the last of a file's first lines that has a digit, where no header can tell."""
    line = next((line for line in reversed(head) if re.search(r"\d", line) and line[0] != "#"), "")
    if found := [delimiter for delimiter in ";\t|" if delimiter in line.strip()]:
        return found[0]
    return " " if re.search(r"[^,\s] +[^,\s]", line) else ","


def _decimal_mark(chunk: Sequence[Row], positions: Sequence[int]) -> str | None:
    """The mark of the first number that can be read in only one way."""
    doubtful = None
    for line, cells in chunk:
        for cell in (cells[position] for position in positions):
            if "," in cell or "." in cell:
                marks = [mark for mark in ".," if number(cell, mark) is not None]
                if len(marks) == 1:
                    return marks[0]
                if marks and "," in cell:
                    doubtful = doubtful or (line, cell)
    if doubtful:
        raise OnlookerError(
            f"Line {doubtful[0]} holds {doubtful[1]!r}, whose comma may mark decimals or "
            "thousands. Pass --set decimal=, or --set decimal=."
        )
    return None


def _convert(chunk: Sequence[Row], position: int, column: Column, decimal: str) -> np.ndarray:
    cells = [row.cells[position] for row in chunk]
    if column.kind != "label" and decimal == ".":
        try:
            values = np.array(cells, np.float64)
        except ValueError:
            pass  # the slow way below knows more spellings, and the line
        else:
            if (np.isin(values, (0, 1)) if column.kind == "flag" else np.isfinite(values)).all():
                return values
    return np.array([_value(row.line, row.cells[position], column, decimal) for row in chunk])


def _value(line: int, cell: str, column: Column, decimal: str) -> float | str:
    word = cell.strip().casefold()
    if word in _MISSING and column.kind == "optional":
        return math.nan
    if word not in _MISSING and column.kind == "label":
        return cell.strip()
    value = _WORDS.get(word) if word in _WORDS else number(cell, decimal)
    if column.kind == "flag" and value not in (0, 1):
        needed = "true, false, 1 or 0"
    elif word in _MISSING or (value is not None and not math.isfinite(value)):
        needed = "a value that is not missing, NaN or infinite"
    elif value is None or (len(word) == 1 and word in _WORDS and column.kind != "flag"):
        needed = f"a number with the decimal mark {decimal!r}"
    else:
        return value
    raise OnlookerError(
        f"Line {line}, column {column.name}, holds {cell[:40]!r}, but needs {needed}. "
        "Mend that line, or remove its episode."
    )


def _as_labels(values: np.ndarray, decimal: str) -> np.ndarray:
    """Text that is all numbers becomes numbers, so that stage 10 follows stage 9."""
    if values.dtype.kind != "U":
        return values
    distinct, index = np.unique(values, return_inverse=True)
    numbers = [number(label, decimal) for label in distinct]
    # Long ids do not survive as floats.
    if None in numbers or any(abs(value or 0) > 2**53 for value in numbers):
        return values
    return np.array(numbers)[index]
