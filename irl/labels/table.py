"""Comparisons as a CSV file: one row a pair of segments."""

import re
from itertools import islice
from pathlib import Path

from ...demos.formats.cells import DELIMITERS, Row, lines, rows
from ...errors import OnlookerError
from .segments import Pair, Pool

COLUMNS = (*Pair._fields, "preference", "checksum")
PREFERENCES = {
    "first": 1.0,
    "second": 0.0,
    "equal": 0.5,
}  # the probability that the first is better

Labelled = list[tuple[Pair, float | None]]  # None for a pair that was skipped

_ALIASES = {"left": "first", "a": "first", "right": "second", "b": "second"}
_ALIASES |= dict.fromkeys(("tie", "same"), "equal")
_REQUIRED = COLUMNS[:-1]
_LINES_BEFORE_HEADER = 50
_MOST_BYTES = 2**26


def read_comparisons(path: Path, pool: Pool) -> Labelled:
    if not path.is_file():
        raise OnlookerError(f"{path} is no file. Check the setting comparisons.")
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise OnlookerError("It is larger than 64 MB. Give at most about a million pairs.")
        delimiter, header = _header(path)
        body = (row for row in rows(lines(path), delimiter) if row.line > header.line)
        names = _names(header)
        return [_comparison(row, names, pool) for row in body if _names(row) != names]
    except OnlookerError as error:
        raise OnlookerError(f"{path}: {error}") from error


def label_of(preference: str) -> float | None:
    word = _ALIASES.get(preference.casefold(), preference.casefold())
    if word not in (*PREFERENCES, "skip", ""):
        raise OnlookerError(
            f"The preference {preference!r} names no side. Write first, second, equal or skip."
        )
    return PREFERENCES.get(word)


def as_row(pair: Pair, label: float | None, pool: Pool) -> list[int | str]:
    word = next((word for word, value in PREFERENCES.items() if value == label), "skip")
    return [*pair, word, pool.checksum(pair)]


def _names(row: Row) -> list[str]:
    return [re.sub(r"[\W_]+", "_", cell.casefold()).strip("_") for cell in row.cells]


def _header(path: Path) -> tuple[str, Row]:
    head = list(islice(lines(path), _LINES_BEFORE_HEADER))
    candidates = [(delimiter, row) for delimiter in DELIMITERS for row in rows(head, delimiter)]
    delimiter, header = max(
        candidates, key=lambda each: len({*_names(each[1])} & {*COLUMNS}), default=(",", Row(0, []))
    )
    names = _names(header)
    if missing := [name for name in _REQUIRED if name not in names]:
        raise OnlookerError(f"Its header lacks {', '.join(missing)}. Add those columns.")
    if twice := [name for name in COLUMNS if names.count(name) > 1]:
        raise OnlookerError(f"It has two columns named {twice[0]}. Remove one.")
    return delimiter, header


def _comparison(row: Row, names: list[str], pool: Pool) -> tuple[Pair, float | None]:
    cells = dict(zip(names, (cell.strip() for cell in row.cells), strict=False))
    try:
        pair = Pair._make(_whole(name, cells.get(name, "")) for name in Pair._fields)
        if not pair.steps:
            raise OnlookerError("steps is 0. A segment has at least one.")
        if pool.checksum(pair) != (cells.get("checksum") or pool.checksum(pair)).casefold():
            raise OnlookerError(
                "These are not the segments that were labelled. Use the demos, the seed and the "
                "folder that the page was made from."
            )
        return pair, label_of(cells.get("preference", ""))
    except OnlookerError as error:
        raise OnlookerError(f"Line {row.line}: {error}") from error


def _whole(name: str, cell: str) -> int:
    # "1.000" and "1,000" may be one or a thousand.
    if not (found := re.fullmatch(r"([0-9]{1,15})([.,]0{1,2})?", cell)):
        raise OnlookerError(f"{name} is {cell!r}. Give a whole number from 0, in digits alone.")
    return int(found[1])
