"""A table and a chart, each of which can stand on a page or in a paper."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..terminal import number
from .palette import Pen


class Estimate(NamedTuple):
    """A number with its 95% interval, or with its standard deviation."""

    value: float
    interval: Sequence[float] | None = None
    std: float | None = None

    def text(self, decimals: int | None = None) -> str:
        def written(value: float) -> str:
            return (number(value) if decimals is None else f"{value:z.{decimals}f}").replace(
                "-", "−"
            )

        if self.interval:
            return "{} [{}, {}]".format(*map(written, (self.value, *self.interval)))
        return written(self.value) + ("" if self.std is None else f" ± {written(self.std)}")


Cell = str | int | Estimate | None


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    decimals: int | None = None  # by default they follow the size of each number

    @property
    def is_text(self) -> list[bool]:
        """For each column."""
        return [any(isinstance(row[i], str) for row in self.rows) for i in range(len(self.header))]

    def texts(self) -> list[list[str]]:
        def text(cell: Cell) -> str:
            if isinstance(cell, Estimate):
                return cell.text(self.decimals)
            return "–" if cell is None else str(cell)

        return [[text(cell) for cell in row] for row in self.rows]

    def columns(self) -> list[tuple[str, list[Any]]]:
        """Unrounded. An interval's ends and a standard deviation have columns of their own."""
        found = []
        for index, name in enumerate(self.header):
            cells = [_parts(row[index]) for row in self.rows]
            for part in dict.fromkeys(["", *(part for cell in cells for part in cell)]):
                found.append((name + part, [cell.get(part) for cell in cells]))
        return found


@dataclass(frozen=True)
class Chart:
    name: str  # of its files
    title: str
    draw: Callable[[Any], object]  # onto a matplotlib figure
    height: float = 3.3  # in inches, at a page's width
    caption: str = ""
    legend: Sequence[tuple[str, Pen]] = ()

    def rendered(self, kind: str = "svg", for_paper: bool = False, legend: bool = True) -> bytes:
        from .drawing import rendered  # matplotlib is slow to load

        return rendered(self.draw, self.height, self.legend if legend else (), kind, for_paper)


class Section(NamedTuple):
    title: str
    exhibits: Sequence[Table | Chart]
    text: Sequence[str] = ()


def _parts(cell: Cell) -> dict[str, Any]:
    if not isinstance(cell, Estimate):
        return {"": cell}
    ends = dict(zip((" low", " high"), cell.interval or (), strict=False))
    return {"": cell.value, **ends, **({} if cell.std is None else {" std": cell.std})}
