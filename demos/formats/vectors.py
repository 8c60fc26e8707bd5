"""A whole vector in one cell, as JSON, Python, NumPy and torch print it."""

import re

_BRACKETS = re.compile(r"[\[\](){}]")
# Calls around the numbers, and the keywords within those.
_WRAPPING = re.compile(
    r"(,\s*)?\b(dtype|device|requires_grad|grad_fn)=[^,)]*|(,\s*)?\bshape=\([^)]*\)"
    r"|\b(np\.|numpy\.|torch\.)?(array|tensor|u?int\d+|float\d+|bool_?)(?=\()"
)
# As spreadsheets show a negative number. Python would print a comma in a tuple of one.
_ACCOUNTING = re.compile(r"\(([\d.]+|\d{1,3}(,\d{3})+\.\d+)\)")


def is_bracketed(cell: str) -> bool:
    return bool(_BRACKETS.search(cell)) and bool(_BRACKETS.match(_WRAPPING.sub("", cell).strip()))


def entries(cell: str, decimal: str | None) -> list[str]:
    """Its numbers as text with decimal points, however deeply they are nested."""
    if _ACCOUNTING.fullmatch(cell.strip()):
        raise ValueError("a minus sign if it is negative, or else no round brackets")
    text = _WRAPPING.sub("", cell) if "(" in cell else cell
    is_nested = text.count("[") + text.count("(") > 1
    if sum(map(text.count, "[({")) != sum(map(text.count, "])}")):
        raise ValueError("brackets that close: put a vector with commas in quotes")
    text = _BRACKETS.sub(" ", text).replace("−", "-").strip()
    if "..." in text or "…" in text:
        raise ValueError("all its numbers, which printing has cut short: write it with tolist()")
    if ";" in text:
        text = text if "." in text else text.replace(",", ".")
    elif not is_nested and "." not in text and re.search(r"\d,\d", text) and re.search(r"\s", text):
        if decimal is None:
            raise ValueError("--set decimal=, or --set decimal=. to say what its commas mark")
        text = re.sub(r"(?<=\d),(?=\d)", "." if decimal == "," else " ", text)
    if re.search(r"^[,;]|[,;]\s*[,;]", text) and not is_nested:
        raise ValueError("a number between every two commas")
    return re.sub(r"[,;|]", " ", text).split()
