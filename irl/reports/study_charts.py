"""The figures of a study as a whole: a curve for each method along a sweep, and the aggregates."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from numbers import Real
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from .drawing import label_text, line_style
from .exhibits import Chart
from .palette import Pen, Pens
from .tables import (
    METRICS,
    RANDOM,
    SHARES,
    Group,
    in_words,
    label_of,
    main_metric,
    seed_values,
    slug,
    task_of,
    value_text,
)

_MOST_PANELS = 18  # along one setting
_WIDE_RATIO = 4  # from which a setting's values stand on a logarithmic axis
_AXIS_LABELS = {"n_demos": "demonstrations", "log_steps": "steps in the log"}


class _Point(NamedTuple):
    at: Any
    value: float
    low: float
    high: float


Curves = dict[tuple[str, Pen], list[_Point]]  # by the agent's label and pen


def sweep_charts(
    groups: Sequence[Group], aggregates: Sequence[dict[str, Any]], pens: Pens, stacked: int
) -> list[Chart]:
    """Along each swept setting, a panel for each task and each value of the other settings.

    A chart holds `stacked` panels.
    """
    metric, charts = main_metric(groups), []
    for number, axis in enumerate(groups[0].get("point", {}), 1):
        if len({value_text(group["point"][axis]) for group in groups}) == 1:
            continue
        tasks: dict[str, Curves] = defaultdict(lambda: defaultdict(list))
        pooled: dict[str, Curves] = defaultdict(lambda: defaultdict(list))
        for group in groups:
            title = _title(task_of(group, groups), group, axis)
            for agent in group["agents"]:
                # Random actions are 0 by definition, and would only squeeze the other curves.
                is_zero = agent["name"] == RANDOM and metric in SHARES
                if not is_zero and (values := seed_values(group, agent, metric)):
                    point = _Point(group["point"][axis], fmean(values), min(values), max(values))
                    tasks[title][_key(agent, pens)].append(point)
        for at in [each for each in aggregates if each["tasks"] > 1]:
            for agent in at["agents"]:
                point = _Point(at["point"][axis], agent["iqm"]["value"], *agent["iqm"]["interval"])
                pooled[_title("All tasks", at, axis)][_key(agent, pens)].append(point)
        # The number tells two names apart that differ only in their signs.
        stem = f"sweep-{slug(axis)}" + f"-{number}" * (slug(axis) != axis)
        caption = "Lines are means over seeds, and bands run from the worst seed to the best."
        charts += _along(stem, axis, METRICS[metric], tasks, caption, stacked)
        caption = "Interquartile means of all runs, with 95% stratified bootstrap intervals."
        charts += _along(f"{stem}-iqm", axis, f"IQM of {METRICS[metric]}", pooled, caption, stacked)
    return charts


def aggregate_charts(aggregates: Sequence[dict[str, Any]], pens: Pens) -> list[Chart]:
    charts, metric = [], METRICS[aggregates[0]["metric"]]
    for number, at in enumerate(aggregates, 1):
        if "profile" not in at["agents"][0]:
            break
        suffix, where = (f"-{number}", f" at {in_words(at['point'])}") if at["point"] else ("", "")
        agents = [(_key(agent, pens), agent) for agent in at["agents"]]
        charts.append(
            Chart(
                f"profiles{suffix}",
                f"Performance profiles{where}",
                partial(_draw_profiles, agents, metric),
                3.0,
                "The fraction of runs above each score, with 95% stratified bootstrap intervals.",
                [key for key, _ in agents],
            )
        )
        if not at["point"]:  # a sweep has its own figure of them
            draw = partial(_draw_iqms, agents, metric)
            caption = "Of all runs, with 95% stratified bootstrap intervals."
            charts.append(
                Chart("iqm", "Interquartile means", draw, 1.2 + 0.5 * len(agents), caption)
            )
    return charts


def _key(agent: dict[str, Any], pens: Pens) -> tuple[str, Pen]:
    return label_of(agent), pens[agent["role"], agent["name"]]


def _title(task: str, group: dict[str, Any], axis: str) -> str:
    others = {name: value for name, value in group["point"].items() if name != axis}
    return f"{task}, {in_words(others)}" if others else task


def _along(
    stem: str, axis: str, metric: str, panels: dict[str, Curves], caption: str, stacked: int
) -> list[Chart]:
    titles = list(panels)[:_MOST_PANELS]
    parts = [titles[start : start + stacked] for start in range(0, len(titles), stacked)]
    return [
        Chart(
            stem + f"-part-{number}" * (len(parts) > 1),
            f"{metric[0].upper()}{metric[1:]} against {axis}",
            partial(_draw_panels, {title: panels[title] for title in part}, axis, metric),
            0.9 + 2.1 * len(part),
            caption,
            list(dict.fromkeys(key for title in part for key in panels[title])),
        )
        for number, part in enumerate(parts, 1)
    ]


def _draw_panels(panels: dict[str, Curves], axis: str, metric: str, figure: Figure) -> None:
    swept = [point.at for curves in panels.values() for each in curves.values() for point in each]
    values = {value_text(value): value for value in swept}
    is_numeric = all(isinstance(x, Real) and not isinstance(x, bool) for x in swept)
    places = values if is_numeric else {text: place for place, text in enumerate(values)}
    column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (title, curves) in zip(column, panels.items(), strict=True):
        for (_, pen), points in curves.items():
            x, mean, low, high = np.array(
                sorted((places[value_text(p.at)], *p[1:]) for p in points)
            ).T
            axes.fill_between(x, low, high, color=pen.colour, alpha=0.14, lw=0)
            axes.plot(x, mean, **line_style(pen), marker="o", markersize=1.8 * pen.width)
        axes.set(title=label_text(title, 40), ylabel=metric)
        axes.locator_params(axis="y", nbins=5)
    _mark_values(column[-1], places, is_numeric)
    column[-1].set_xlabel(label_text(_AXIS_LABELS.get(axis, axis), 44))


def _mark_values(axes: Axes, places: dict[str, Any], is_numeric: bool) -> None:
    if is_numeric and 0 < _WIDE_RATIO * min(places.values()) <= max(places.values()):
        axes.set_xscale("log")
    if is_numeric and len(places) > 8:
        return
    large = EngFormatter(sep="")
    labels = [
        large(float(f"{x:.3g}"))
        if is_numeric and abs(x) >= 10_000 and not text.endswith(".0")
        else label_text(text, 12)
        for text, x in places.items()
    ]
    axes.set_xticks(list(places.values()), labels if len({*labels}) == len(labels) else [*places])
    axes.minorticks_off()


def _draw_profiles(agents: list[tuple[tuple[str, Pen], Any]], metric: str, figure: Figure) -> None:
    axes = figure.add_subplot(xlabel=f"{metric} τ", ylabel="fraction of runs above τ")
    for (_, pen), agent in agents:
        profile = agent["profile"]
        axes.fill_between(
            profile["thresholds"], *profile["interval"], color=pen.colour, alpha=0.14, lw=0
        )
        axes.plot(profile["thresholds"], profile["value"], **line_style(pen))
    axes.locator_params(nbins=6)


def _draw_iqms(agents: list[tuple[tuple[str, Pen], Any]], metric: str, figure: Figure) -> None:
    axes = figure.add_subplot(xlabel=f"IQM of {metric}", ylim=(len(agents) - 0.5, -0.5))
    for row, ((_, pen), agent) in enumerate(agents):
        axes.plot(agent["iqm"]["interval"], [row, row], color=pen.colour, linewidth=3)
        axes.plot(agent["iqm"]["value"], row, "o", color=pen.colour, mec="white", markersize=8)
    axes.set_yticks(range(len(agents)), [label_text(label, 16) for (label, _), _ in agents])
    axes.locator_params(axis="x", nbins=5)
    axes.grid(False, axis="y")
