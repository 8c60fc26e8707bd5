"""Tables as LaTeX and CSV, and charts as PDF and SVG at the width of a column."""

import re
import unicodedata
from collections.abc import Iterable

from .exhibits import Chart, Table
from .tables import csv_bytes

PAPER = "paper/"

_COMMANDS = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': "{'}{'}"},
    **{"`": r"\textasciigrave{}", "–": "--", "—": "---", "…": r"\dots{}", "’": "'"},
    **{"−": "$-$", "±": r"$\pm$", "×": r"$\times$", "‖": r"$\|$", "²": "$^2$", "°": r"$^\circ$"},
}
_PLAIN_LETTERS = "ßøØłŁæÆœŒ"
# Grave to caron, which every font encoding can set over a letter, and the cedilla.
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c]|[cCsS]\u0327")
_GREEK = "αβγδεζηθικμνξπρστυφχψω"


def paper_files(exhibits: Iterable[Table | Chart]) -> dict[str, bytes]:
    """By path. all.tex is a whole document that shows the others."""
    files, floats = {}, []
    for each in exhibits:
        stem, caption = PAPER + each.name, latex_text(f"{each.title}. {each.caption}".strip())
        if isinstance(each, Table):
            names, columns = zip(*each.columns(), strict=True)
            files[f"{stem}.tex"] = latex_table(each).encode()
            files[f"{stem}.csv"] = csv_bytes(names, zip(*columns, strict=True))
            floats.append(rf"\fitted{{\input{{{each.name}.tex}}}}{{{caption}}}")
        else:
            for kind in ("pdf", "svg"):
                files[f"{stem}.{kind}"] = each.rendered(kind, for_paper=True)
            floats.append(rf"\fitted{{\includegraphics{{{each.name}.pdf}}}}{{{caption}}}")
    return files and files | {f"{PAPER}all.tex": _DOCUMENT.replace("…", "\n".join(floats)).encode()}


def latex_table(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        # In braces, a cell that starts with [ or * is no argument of the line break before it.
        return " & ".join(f"{{{latex_text(cell)}}}" for cell in cells) + r" \\"

    alignment = "".join("l" if is_text else "r" for is_text in table.is_text)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", line(table.header), r"\midrule"]
    lines += [*map(line, table.texts()), r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def latex_text(text: str) -> str:
    """What pdfLaTeX has no glyph for is written as its code point."""

    def written(sign: str) -> str:
        if sign in _COMMANDS or sign.isascii():
            return _COMMANDS.get(sign, sign if sign.isprintable() else " ")
        if sign in _GREEK:
            return f"$\\{unicodedata.name(sign).split()[-1].lower()}$"
        is_latin = sign < "\u0180" and _ACCENTED.fullmatch(unicodedata.normalize("NFD", sign))
        return sign if is_latin or sign in _PLAIN_LETTERS else f"[U+{ord(sign):04X}]"

    signs = unicodedata.normalize("NFC", text)
    # Two hyphens would be set as a dash.
    return "".join(written(x) + "{}" * (signs[i : i + 2] == "--") for i, x in enumerate(signs))


_DOCUMENT = r"""\documentclass{article}
\usepackage{booktabs,graphicx}
\newsavebox{\exhibit}
\newcommand{\fitted}[2]{\sbox{\exhibit}{#1}\begin{center}\begin{minipage}{\linewidth}\centering
\ifdim\wd\exhibit>\linewidth\resizebox{\linewidth}{!}{\usebox{\exhibit}}\else\usebox{\exhibit}\fi
\par\smallskip\small #2\end{minipage}\end{center}}
\begin{document}
…
\end{document}
"""
