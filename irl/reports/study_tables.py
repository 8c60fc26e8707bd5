"""The tables of a run or study."""

import statistics
from collections.abc import Sequence
from typing import Any

from .exhibits import Cell, Estimate, Table
from .tables import (
    METRICS,
    Agent,
    Group,
    label_of,
    main_metric,
    seed_entries,
    seed_values,
    task_of,
    value_text,
)

_MOST_COLUMNS = 6
_OVER_SEEDS = "Means over seeds, ± their standard deviation."
_BOOTSTRAP = "Brackets hold 95% stratified bootstrap intervals."
_AGGREGATES = {"iqm": "IQM", "mean": "mean", "median": "median"}


def scores_table(groups: Sequence[Group]) -> Table:
    """With one short swept list, a column for each of its values."""
    metric, axes = main_metric(groups), list(groups[0].get("point", {}))
    values = list(dict.fromkeys(value_text(group["point"][x]) for group in groups for x in axes))
    if len(axes) == 1 and len(values) <= _MOST_COLUMNS:
        cells: dict[tuple[str, str], dict[str, Cell]] = {}
        for group in groups:
            for agent in group["agents"]:
                row = cells.setdefault((task_of(group, groups), label_of(agent)), {})
                row[value_text(group["point"][axes[0]])] = _over_seeds(group, agent, metric)
        header = ["task", "agent", *(f"{axes[0]} = {value}" for value in values)]
        rows = [[*who, *map(row.get, values)] for who, row in cells.items()]
    else:
        metrics = list(dict.fromkeys(["mean_return", metric]))
        header = ["task", *axes, "agent", *map(METRICS.__getitem__, metrics)]
        rows = [
            [task_of(group, groups), *_point(group), label_of(agent)]
            + [_over_seeds(group, agent, each) for each in metrics]
            for group in groups
            for agent in group["agents"]
        ]
    decimals = None if "return" in header or metric == "mean_return" else 2
    return Table("scores", METRICS[metric].capitalize(), header, rows, _OVER_SEEDS, decimals)


def aggregate_tables(points: Sequence[dict[str, Any]]) -> list[Table]:
    axes, metric = list(points[0]["point"]), points[0]["metric"]
    rows = [
        [*_point(at), agent["label"], *(Estimate(**agent[name]) for name in _AGGREGATES)]
        for at in points
        for agent in at["agents"]
    ]
    pairs = [
        [*_point(at), pair["agent"], pair["over"], Estimate(pair["value"], pair["interval"])]
        for at in points
        for pair in at["improvement"]
    ]
    tables = [
        Table(
            "aggregates",
            f"{METRICS[metric].capitalize()} over all tasks",
            [*axes, "agent", *_AGGREGATES.values()],
            rows,
            "The interquartile mean (IQM) is of all runs, and the mean and the median are of the "
            f"tasks' means. {_BOOTSTRAP}",
            None if metric == "mean_return" else 2,
        ),
        Table(
            "improvement",
            "Probability of improvement",
            [*axes, "agent", "over", "probability"],
            pairs,
            f"That a run of one method beats a run of the other on the same task. {_BOOTSTRAP}",
            2,
        ),
    ]
    return [table for table in tables if table.rows]


def group_tables(group: Group, stem: str) -> list[Table]:
    """Those on the page of one group."""
    entries = [(agent, entry) for agent in group["agents"] for entry in seed_entries(group, agent)]
    metrics = [x for x in METRICS if any(entry.get(x) is not None for _, entry in entries)]
    names = [METRICS[metric] for metric in metrics]
    means = [[label_of(x), *(_over_seeds(group, x, m) for m in metrics)] for x in group["agents"]]
    seeds = [
        [label_of(agent), entry["seed"], *(_plain(entry.get(metric)) for metric in metrics)]
        for agent, entry in entries
    ]
    title = group["title"]
    return [
        Table(f"{stem}-agents", title, ["agent", *names], means, _OVER_SEEDS),
        Table(f"{stem}-seeds", f"{title}: each seed", ["agent", "seed", *names], seeds),
    ]


def weights_table(terms: Sequence[dict[str, Any]], name: str, title: str) -> Table:
    def label(term: dict[str, Any]) -> str:
        centre = f", from {term['centre']:.3g}" if term.get("centre") else ""
        return term.get("label", term["name"]) + centre

    rows: list[list[Cell]]
    rows = [[label(x), Estimate(x["weight"], x["interval"]), Estimate(x["share"])] for x in terms]
    return Table(name, title, ["term", "weight", "share"], rows, "Brackets hold 95% intervals.")


def _point(group: dict[str, Any]) -> list[str]:
    return [value_text(value) for value in group.get("point", {}).values()]


def _plain(value: float | None) -> Estimate | None:
    return None if value is None else Estimate(value)


def _over_seeds(group: Group, agent: Agent, metric: str) -> Estimate | None:
    if not (values := seed_values(group, agent, metric)):
        return None
    return Estimate(statistics.fmean(values), std=statistics.stdev(values) if values[1:] else None)
