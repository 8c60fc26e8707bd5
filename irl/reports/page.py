"""The report as one HTML page that holds its own style and figures."""

import base64
import json
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, UndefinedError

from ..scoring.agreement import SEGMENT
from ..terminal import number
from . import analysis, plots
from .contents import offline_sections, study_sections
from .exhibits import Table
from .palette import assign_pens
from .tables import MOST_DRAWN, has_gap, in_words, label_of, seed_entries

_REWARD_PARTS = ("segments", "segment_correlation", "terms", "in_words", "heat_map")


def render_page(results: dict[str, Any]) -> bytes:
    if results["kind"] in analysis.KINDS:
        return render("analysis.html", results, sections=analysis.sections_of(results))
    if "groups" not in results:
        return render("offline.html", results, sections=offline_sections(results))
    names = {"pens": assign_pens(results["groups"]), "segment": SEGMENT, "most_drawn": MOST_DRAWN}
    return render("report.html", results, sections=study_sections(results), **names)


def render(template: str, results: dict[str, Any], **names: Any) -> bytes:
    """A template that extends base.html, which shows the kind, name, settings and versions."""
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        number=_number, share=_share, embedded=embedded, leaves=_leaves, seed_entries=seed_entries
    )
    templates.filters.update(label=label_of, in_runs=_in_runs, in_words=in_words)
    templates.tests.update(in_gap=has_gap, rewarded=_has_reward)
    try:
        page = templates.get_template(template).render(results=results, plots=plots, **names)
    except UndefinedError as error:
        # The same kind of error as a key that Python code misses, so that callers need know one.
        raise LookupError(error.message) from error
    return page.encode(errors="replace")


def _in_runs(exhibits: list[Any]) -> list[tuple[bool, list[Any]]]:
    """Neighbours of one kind, with whether they are tables."""
    return [(key, list(run)) for key, run in groupby(exhibits, lambda x: isinstance(x, Table))]


def _has_reward(agent: Mapping[str, Any]) -> bool:
    return agent["held_out_score"] is not None or any(agent[part] for part in _REWARD_PARTS)


def _number(value: float | None) -> str:
    return "–" if value is None else number(value).replace("-", "−")


def _share(value: float | None) -> str:
    return "–" if value is None else f"{value:z.2f}".replace("-", "−")


def embedded(svg: bytes) -> str:
    # As an image, an SVG can neither run scripts nor clash with the ids of another.
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def _leaves(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Nested settings under dotted names, without those that are not set."""
    for name, value in settings.items():
        if isinstance(value, list) and any(isinstance(each, Mapping) for each in value):
            value = {str(position): each for position, each in enumerate(value, 1)}
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{name}.")
        elif value is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield f"{prefix}{name}", text
