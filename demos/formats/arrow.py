"""Arrow and Parquet columns as NumPy arrays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import OnlookerError, require
from ..files import reading
from ..reading import Declared


@contextmanager
def parquet_file(path: Path) -> Iterator[Any]:
    """Which is named if it turns out damaged, since it may be one of many."""
    with reading(path), require("pyarrow.parquet", "arrow").ParquetFile(path) as file:
        yield file


def declared_parquet(path: Path, names: Sequence[str] | None = None) -> list[Declared]:
    """The sizes of the columns `names`, or of all, from the file's footer."""
    with parquet_file(path) as file:
        groups = [file.metadata.row_group(i) for i in range(file.metadata.num_row_groups)]
        chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
        return [
            Declared(c.path_in_schema, (c.num_values,), 4 if c.physical_type == "FLOAT" else 8)
            for c in chunks
            if names is None or any(f"{c.path_in_schema}.".startswith(f"{n}.") for n in names)
        ]


def to_numpy(name: str, column: Any) -> Any:
    """One row an entry. Lists, however deeply nested, become further axes, and structs dicts."""
    column = column.combine_chunks() if hasattr(column, "combine_chunks") else column
    if hasattr(column, "dictionary_decode"):
        column = column.dictionary_decode()
    column = getattr(column, "storage", column)
    if str(column.type).startswith("struct"):
        parts = zip(column.type, column.flatten(), strict=True)
        return {key.name: to_numpy(f"{name}.{key.name}", part) for key, part in parts}
    if "string" in str(column.type) and not hasattr(column, "value_lengths"):
        return np.array(column.fill_null("").to_pylist(), object)
    if not hasattr(column, "value_lengths"):
        if column.null_count:
            column = column.cast("float64")  # so that a gap is NaN, which is refused with its row
        return column.to_numpy(zero_copy_only=False, writable=True)
    sizes = column.value_lengths().fill_null(0).to_numpy()
    if len(set(sizes) - {0}) == 1 and not sizes.all():  # a missing vector, as beside a final step
        values = to_numpy(name, column.filter(sizes > 0))
        filled = np.full((len(column), *values.shape[1:]), np.nan)
        filled[sizes > 0] = values
        return filled
    if (sizes != sizes[:1]).any():
        row = int((sizes != sizes[0]).argmax())
        raise OnlookerError(
            f"The rows of {name} are ragged: row {row} has {sizes[row]} entries and row 0 has "
            f"{sizes[0]}. Give every step the same shape."
        )
    values = to_numpy(name, column.flatten())
    return values.reshape(len(column), sizes.max(initial=0), *values.shape[1:])
