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
from .source import refuse_pointer
from .vectors import entries, is_bracketed

DELIMITERS = ",;\t| "
WHOLE_LINE = "\x1f"  # as a delimiter, which leaves a vector on a line of its own in one piece
LINES = -1  # stands for the column of line numbers
_CHUNK = 500_000  # cells
_TEXT = ("label", "hint")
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
    kind: str = "number"  # or "optional", "flag", "label" or "hint"
    may_hold_vectors: bool = False
    is_action: bool = False


def lines(path: Path) -> Iterator[str]:
    refuse_pointer(path)
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from file
    except UnicodeDecodeError as error:
        raise OnlookerError("It is not UTF-8 text. Save it again as CSV UTF-8.") from error


def rows(text: Iterable[str], delimiter: str) -> Iterator[Row]:
    """The rows that hold anything."""
    if delimiter == " ":
        text = (line.strip() for line in text)
    csv.field_size_limit(2**31 - 1)  # a cell may hold an image
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    try:
        yield from (Row(reader.line_num, cells) for cells in reader if not _is_blank(cells))
    except csv.Error as error:
        raise OnlookerError(f"Line {reader.line_num} is not CSV ({error}). Fix it.") from error


def _is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip() or cells[0].startswith("```")


def read_columns(
    body: Iterator[Row], width: int, columns: Mapping[int, Column], decimal: str | None
) -> dict[int, np.ndarray]:
    """The chosen columns of rows that must be `width` cells long, and their `LINES`."""
    parts: dict[int, list[np.ndarray]] = {position: [] for position in (*columns, LINES)}
    actions = [position for position, column in columns.items() if column.is_action]
    vectors: set[int] | None = None
    while chunk := list(islice(body, _CHUNK // width + 1)):
        _check_widths(chunk, width)
        numbers = [row.line for row in chunk]
        if vectors is None:
            vectors = {p for p, column in columns.items() if _holds_vectors(chunk, p, column)}
        numeric = [p for p, c in columns.items() if c.kind not in _TEXT and p not in vectors]
        decimal = decimal or _decimal_mark(chunk, numeric)
        # A row with no action may hold a final observation or padding, and so lack more.
        gaps = {
            row.line for row in chunk if actions and all(_is_missing(row.cells[p]) for p in actions)
        }
        for position, column in columns.items():
            if position in vectors:
                size = parts[position][0].shape[1] if parts[position] else None
                parts[position].append(_vectors(chunk, position, column, decimal, gaps, size))
            else:
                cells = [row.cells[position] for row in chunk]
                parts[position].append(_convert(cells, numbers, column, decimal or ".", gaps))
        parts[LINES].append(np.array(numbers))
    if not all(parts.values()):
        raise OnlookerError("It holds no rows of data. Give one a step.")
    return {p: as_labels(np.concatenate(parts[p]), decimal or ".") for p in parts}


def _check_widths(chunk: Sequence[Row], width: int) -> None:
    for line, cells in chunk:
        if len(cells) < width or "".join(cells[width:]).strip():
            is_split = any(cell.count("[") > cell.count("]") for cell in cells)
            cause = (
                "a vector is not in quotes. Quote each cell that holds one"
                if is_split
                else "the row is ragged, or the file is cut off. Fix or remove that line"
            )
            raise OnlookerError(f"Line {line} has {len(cells)} values instead of {width}: {cause}.")


def _is_missing(cell: str) -> bool:
    return cell.strip().casefold() in _MISSING


def _holds_vectors(chunk: Sequence[Row], position: int, column: Column) -> bool:
    cell = next((row.cells[position] for row in chunk if not _is_missing(row.cells[position])), "")
    if column.kind in _TEXT or is_number(cell):
        return False
    return is_bracketed(cell) or (column.may_hold_vectors and holds_numbers(cell))


def holds_numbers(cell: str) -> bool:
    """Whether it is a number, or a vector of them."""
    try:
        found = entries(cell, ".")
    except ValueError:
        return bool(re.search(r"\d", cell))
    return is_number(cell) or (bool(found) and all(map(is_number, found)))


def _vectors(
    chunk: Sequence[Row],
    position: int,
    column: Column,
    decimal: str | None,
    gaps: set[int],
    size: int | None,
) -> np.ndarray:
    """(rows, size)"""
    found, bracketed = {}, set()
    for index, (line, cells) in enumerate(chunk):
        cell = cells[position]
        try:
            texts = [] if _is_missing(cell) else entries(cell, decimal)
        except ValueError as error:
            raise _refusal(line, cell, column, str(error)) from None
        if not texts and (line in gaps or column.kind == "optional"):
            continue
        bracketed.add(is_bracketed(cell))
        if len(bracketed) > 1:
            raise _refusal(line, cell, column, "the brackets that the rows before it have, or lack")
        size = size or len(texts)
        if len(texts) != size or not size:
            needed = f"{size} numbers, as the rows before it have" if size else "numbers"
            raise _refusal(line, cell, column, needed)
        found[index] = _convert(texts, [line] * size, column, ".", gaps)
    values = np.full((len(chunk), size or 1), np.nan)
    for index, row in found.items():
        values[index] = row
    return values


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


def is_value(cell: str) -> bool:
    """Whether it is a number, a flag or a gap."""
    return is_number(cell) or _is_missing(cell) or cell.strip().casefold() in _WORDS


def guess_delimiter(head: Sequence[str]) -> str:
    """From the last of a file's first lines that has a digit, where no header can tell."""
    line = next((line for line in reversed(head) if re.search(r"\d", line) and line[0] != "#"), "")
    if is_bracketed(line.strip('"')) and not re.search(r'[\])]"?\s*[,;\t|]\s*["\d-]', line):
        return WHOLE_LINE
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


def _convert(
    cells: list[str], line_numbers: list[int], column: Column, decimal: str, gaps: set[int]
) -> np.ndarray:
    if column.kind == "hint":
        return np.array([cell.strip() for cell in cells])
    if column.kind != "label" and decimal == ".":
        try:
            values = np.array(cells, np.float64)
        except ValueError:
            pass  # the slow way below knows more spellings, and the line
        else:
            if (np.isin(values, (0, 1)) if column.kind == "flag" else np.isfinite(values)).all():
                return values
    return np.array(
        [
            _value(line, cell, column, decimal, line in gaps)
            for line, cell in zip(line_numbers, cells, strict=True)
        ]
    )


def _value(line: int, cell: str, column: Column, decimal: str, is_gap: bool) -> float | str:
    word = cell.strip().casefold()
    if word in _MISSING and (column.kind == "optional" or (is_gap and column.kind != "label")):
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
    raise _refusal(line, cell, column, needed)


def _refusal(line: int, cell: str, column: Column, needed: str) -> OnlookerError:
    return OnlookerError(
        f"Line {line}, column {column.name}, holds {cell[:40]!r}, but needs {needed}. "
        "Fix that line, or remove its episode."
    )


def as_labels(values: np.ndarray, decimal: str) -> np.ndarray:
    """Text that is all numbers becomes numbers, so that stage 10 follows stage 9."""
    if values.dtype.kind != "U":
        return values
    distinct, index = np.unique(values, return_inverse=True)
    numbers = [_WORDS.get(label.casefold(), number(label, decimal)) for label in distinct]
    # Long ids do not survive as floats.
    if None in numbers or any(not abs(value or 0) <= 2**53 for value in numbers):
        return values
    return np.array(numbers)[index]
