"""Which tables and charts present the results of each command."""

from collections.abc import Iterator
from typing import Any

from . import plots
from .exhibits import Chart, Section, Table
from .palette import assign_pens
from .study_charts import aggregate_charts, sweep_charts
from .study_tables import aggregate_tables, group_tables, scores_table, weights_table
from .tables import MOST_DRAWN, has_gap, label_of, slug

_OFFLINE_COLUMNS = {
    "eval_return": (
        "Return",
        "Of deterministic actions. It is only logged, and selects nothing. The dashes are the "
        "data's mean.",
    ),
    "value": (
        "Estimated value",
        "The critic's discounted value of the logged states, in the units of the reward that was "
        "trained on.",
    ),
    "kl_weight": (
        "KL weight",
        "Its mean over the logged states, for rewards of unit standard deviation.",
    ),
    "kl": ("KL", "From the clone of the data, in nats a step."),
    "hypergradient": (
        "Hypergradient",
        "Of the held-out return by the logarithm of the KL weight. Above zero, the weight rises.",
    ),
    "held_out_loss": (
        "Held-out loss",
        "Of the logged actions. The clone is the one with the least.",
    ),
}


def study_sections(results: dict[str, Any], for_paper: bool = False) -> list[Section]:
    """Of all groups together. A paper's column holds several panels of a sweep."""
    groups, points = results["groups"], results.get("aggregates", [])
    if results["kind"] != "study" or not any(group["agents"] for group in groups):
        return []
    pens = assign_pens(groups)
    curves = sweep_charts(groups, points, pens, stacked=3 if for_paper else 1)
    sections = [Section("Scores", [*curves, scores_table(groups)])]
    if points:
        exhibits: list[Table | Chart]
        exhibits = [*aggregate_charts(points, pens), *aggregate_tables(points)]
        sections.append(Section("Aggregates", exhibits))
    return sections


def offline_sections(results: dict[str, Any]) -> list[Section]:
    log, maps = results["log"], results["maps"] or {"value": []}
    levels = {"eval_return": results["data_return"], "hypergradient": 0}
    columns = [
        plots.column_chart(log, column, title, caption, levels.get(column))
        for column, (title, caption) in _OFFLINE_COLUMNS.items()
        if log and log[-1].get(column) is not None
    ]
    surveys = [
        plots.heat_map_chart(maps[name][place], label, f"map-{name}-{place + 1}")
        for place in range(len(maps["value"]))
        for name, label in (("kl_weight", "KL weight"), ("value", "value"))
        if name in maps
    ]
    note = "Each cell is a mean over the logged states in it, and blank where there are none."
    sections = [Section("Training", columns), Section("Over the states", surveys, [note])]
    return [section for section in sections if section.exhibits]


def group_exhibits(results: dict[str, Any]) -> Iterator[Table | Chart]:
    """All that the page shows of the single groups."""
    groups = results["groups"]
    pens = assign_pens(groups)
    for number, group in enumerate(groups[:MOST_DRAWN], 1):
        if not group["agents"]:
            continue
        stem = f"group-{number}"
        yield from group_tables(group, stem)
        yield plots.curves_chart(group, pens, f"{stem}-curves")
        if any(agent["gap_closed"] for agent in group["agents"]):
            yield plots.gaps_chart([*filter(has_gap, group["agents"])], pens, f"{stem}-gap-closed")
        for place, agent in enumerate(group["agents"], 1):
            own, pen = f"{stem}-{place}-{slug(agent['name'])}", pens[agent["role"], agent["name"]]
            if agent["terms"]:
                title = f"The reward of {label_of(agent)}"
                yield weights_table(agent["terms"], f"{own}-weights", title)
            if agent["segments"]:
                yield plots.segments_chart(agent["segments"], pen, f"{own}-segments")
            if agent["heat_map"]:
                yield plots.heat_map_chart(agent["heat_map"], name=f"{own}-heat-map")
