"""The figures on the page of a run, a study or an offline training."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from .drawing import MUTED, add_legend, label_text, line_style, new_figure, saved
from .exhibits import Chart
from .palette import Pen, Pens, assign_pens
from .tables import MOST_DRAWN, Agent, Group, curve_points, first_step, label_of

_FAR_BEHIND = -1.0
_ROLES = ("learner", "expert", "observer", "offline", "oracle", "control")


def overview_png(groups: Sequence[Group]) -> bytes:
    """The learning curves of all groups, over one legend."""
    shown = [group for group in groups if group["agents"]][:MOST_DRAWN]
    pens = assign_pens(groups)
    count = max(len(shown), 1)
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    width, height = (7.6, 4.0) if count == 1 else (4.4 * columns, 3.3 * rows)
    keys = sorted(pens, key=lambda key: _ROLES.index(key[0]))
    labels = {(x["role"], x["name"]): label_of(x) for group in groups for x in group["agents"]}
    # Estimates in inches. In one row each entry has its own width, and in several the widest's.
    widths = [0.8 + 0.085 * min(len(label), 36) for label in labels.values()] or [1.0]
    across = len(widths) if sum(widths) < width else int(width / max(widths))
    legend_rows = math.ceil(len(widths) / across)
    with new_figure(width, height + 0.25 * legend_rows) as figure:
        for number, group in enumerate(shown, 1):
            axes = figure.add_subplot(rows, columns, number)
            _draw_curves(axes, group, pens)
            axes.set_title(label_text(group["title"], int(9 * width / columns)), pad=17)
        if shown:
            entries = [(labels[key], pens[key]) for key in keys]
            add_legend(figure, entries, math.ceil(len(keys) / legend_rows))
        else:
            figure.text(0.5, 0.5, "No agent finished", ha="center", color=MUTED)
        return saved(figure, "png", dpi=160 if count <= 6 else 100)


def curves_chart(group: Group, pens: Pens, name: str = "") -> Chart:
    def draw(figure: Figure) -> None:
        _draw_curves(figure.add_subplot(), group, pens)

    legend = [(label_of(agent), pens[agent["role"], agent["name"]]) for agent in group["agents"]]
    return Chart(name, f"Learning curves of {group['title']}", draw, legend=legend)


def gaps_chart(agents: Sequence[Agent], pens: Pens, name: str = "") -> Chart:
    """Gap closed of each of `agents`: its mean, its interquartile mean and its seeds."""

    def draw(figure: Figure) -> None:
        axes = figure.add_subplot()
        for row, agent in enumerate(agents):
            gap, colour = agent["gap_closed"], pens[agent["role"], agent["name"]].colour
            if gap is None:
                axes.text(0.5, row, "undefined", ha="center", va="center", color=MUTED)
                continue
            if agent["role"] == "control" and gap["mean"] < _FAR_BEHIND:
                # On the same scale, a random policy would squeeze the observers into a corner.
                text = f"← {gap['mean']:.2f}".replace("-", "−")
                edge = axes.get_yaxis_transform()
                axes.text(0.03, row, text, transform=edge, va="center", color=MUTED)
                axes.update_datalim([(_FAR_BEHIND / 2, row)])
                continue
            seeds = gap["per_seed"]
            if len(seeds) == 1:
                axes.plot(gap["mean"], row, "o", color=colour)
                continue
            axes.plot(seeds, [row - 0.25] * len(seeds), "|", color=colour, markersize=5)
            for y, value, interval, marker in (
                (row, gap["mean"], gap["interval"], {"marker": "o"}),
                (row + 0.25, gap["iqm"], gap["iqm_interval"], {"marker": "D", "mfc": "w", "ms": 5}),
            ):
                if interval:
                    axes.plot(interval, [y, y], color=colour)
                axes.plot(value, y, color=colour, **marker)
        for share, role in enumerate(("learner", "oracle")):
            pen = next((pen for key, pen in pens.items() if key[0] == role), Pen(MUTED, (), 1))
            axes.axvline(share, **line_style(pen._replace(width=1)), zorder=1)
        axes.update_datalim([(0, 0), (1, 0)])
        axes.autoscale_view()
        axes.set_yticks(range(len(agents)), [label_text(agent["name"], 16) for agent in agents])
        axes.set(ylim=(len(agents) - 0.45, -0.55), xlabel="gap closed (0: learner, 1: oracle)")
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.tick_params(axis="y", length=0, labelcolor="black")
        axes.grid(False, axis="y")
        axes.spines["left"].set_visible(False)

    return Chart(name, "Gap closed", draw, 0.9 + 0.55 * len(agents))


def segments_chart(segments: Sequence[Sequence[float]], pen: Pen, name: str = "") -> Chart:
    true, recovered = np.array(segments, float).T

    def draw(figure: Figure) -> None:
        axes = figure.add_subplot(xlabel="true reward", ylabel="recovered reward")
        axes.plot(true, recovered, "o", color=pen.colour, alpha=0.45, markersize=4, mew=0)
        axes.locator_params(nbins=6)

    return Chart(name, "Recovered against true reward", draw)


def column_chart(
    log: Sequence[dict[str, Any]],
    column: str,
    title: str,
    caption: str,
    level: float | None,
    x_label: str = "gradient steps",
) -> Chart:
    """One column of an offline training's log, and a `level` to compare it with."""
    points = np.array([(row["steps"], row[column]) for row in log if row.get(column) is not None])

    def draw(figure: Figure) -> None:
        axes = figure.add_subplot(xlabel=x_label, ylabel=column.replace("_", " "))
        axes.plot(*points.T, "o-", color="#0072b2", markersize=3, clip_on=False)
        if level is not None:
            axes.axhline(level, color=MUTED, linestyle="--", linewidth=1)
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.locator_params(nbins=6)

    return Chart(column, title, draw, 2.8, caption)


def heat_map_chart(
    heat_map: dict[str, Any], label: str = "recovered reward", name: str = ""
) -> Chart:
    values = np.ma.masked_invalid(np.array(heat_map["values"], float))

    def draw(figure: Figure) -> None:
        axes = figure.add_subplot(
            xlabel=label_text(heat_map["x_label"], 44), ylabel=label_text(heat_map["y_label"], 36)
        )
        axes.grid(False)
        axes.locator_params(nbins=5)
        mesh = axes.pcolormesh(heat_map["x"], heat_map["y"], values, rasterized=True)
        figure.colorbar(mesh, label=label).outline.set_visible(False)

    title = f"The {label} over {heat_map['x_label']} and {heat_map['y_label']}"
    return Chart(name, title, draw, 3.7)


def _draw_curves(axes: Axes, group: Group, pens: Pens) -> None:
    handover = end = 0
    for agent in group["agents"]:
        pen = pens[agent["role"], agent["name"]]
        # An observer that matches its oracle must not hide the oracle's dashes.
        layer = {"control": 2, "oracle": 4}.get(agent["role"], 3)
        if points := curve_points(agent):
            steps, mean, low, high = np.array(points, float).T
            start = first_step(group, agent)
            handover, end = max(handover, start), max(end, start + steps[-1])
            # A stage in which no episode ended has no return, and must not break the line.
            known = np.isfinite(mean)
            steps = start + steps[known]
            marker = "o" if len(steps) == 1 else ""
            axes.fill_between(steps, low[known], high[known], color=pen.colour, alpha=0.14, lw=0)
            axes.plot(
                steps, mean[known], **line_style(pen), marker=marker, zorder=layer, clip_on=False
            )
        elif agent["mean_return"] is not None:
            axes.axhline(
                agent["mean_return"], **line_style(pen._replace(width=1.3)), zorder=layer - 0.5
            )
            axes.update_datalim([(0, agent["mean_return"])])
    axes.autoscale_view()
    if handover:
        _mark_handover(axes, handover)
    axes.set(xlim=(0, end or 1), xlabel="environment steps", ylabel="true return")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.locator_params(axis="y", nbins=6)
    if not end:
        axes.set(xticks=[], xlabel="")


def _mark_handover(axes: Axes, step: int) -> None:
    axes.axvspan(0, step, color="#f6f6f6", lw=0, zorder=0)
    for text, side, shift in (("learner", "right", -5), ("from its clone", "left", 5)):
        axes.annotate(
            text,
            (step, 1),
            (shift, 3),
            xycoords=("data", "axes fraction"),
            textcoords="offset points",
            ha=side,
            color=MUTED,
            fontsize="small",
        )
