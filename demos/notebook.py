"""Tables for Jupyter, and for pandas."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from ..errors import require

_MOST_ITEMS = 40


def data_frame(data: Any, columns: Sequence[str] | None = None) -> Any:
    return require("pandas", "pandas").DataFrame(data, columns=columns)


def table_html(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        start = f'<{tag} style="text-align: left">'
        return f"<tr>{''.join(f'{start}{escape(_text(cell))}</{tag}>' for cell in cells)}</tr>"

    # Without these classes, Jupyter would set a name such as $x$ as a formula.
    table = '<table class="tex2jax_ignore mathjax_ignore">'
    head = f"<thead>{line('th', header)}</thead>" if header else ""
    return f"{table}{head}<tbody>{''.join(line('td', row) for row in rows)}</tbody></table>"


def fields_html(fields: Mapping[str, Any]) -> str:
    """Without the empty ones."""
    return table_html((), [each for each in fields.items() if _text(each[1])])


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        value = [f"{name}: {text}" for name, each in value.items() if (text := _text(each))]
    if isinstance(value, list | tuple):
        return ", ".join([*map(_text, value[:_MOST_ITEMS]), *["…"] * (len(value) > _MOST_ITEMS)])
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
