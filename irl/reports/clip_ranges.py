"""The clip ranges of `trgppo`'s last update, against the actions that they belong to."""

import numpy as np

from .drawing import MUTED, new_figure, saved

_MOST_PANELS = 4


def clip_ranges_png(actions: np.ndarray, ranges: np.ndarray) -> bytes:
    """`ranges` has shape (N, 2). Each of the first dimensions of the actions has a panel."""
    columns = actions.reshape(len(actions), -1).T[:_MOST_PANELS]
    with new_figure(1.6 + 2.8 * len(columns), 3.3) as figure:
        panels = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
        for index, (axes, column) in enumerate(zip(panels, columns, strict=True)):
            for bound, colour, label in ((1, "#d55e00", "upper"), (0, "#0072b2", "lower")):
                axes.plot(column, ranges[:, bound], ".", color=colour, ms=3, label=f"{label} bound")
            axes.axhline(1, color=MUTED, linewidth=1)
            axes.set_xlabel(f"sampled action[{index}]")
            axes.locator_params(axis="x", integer=column.dtype.kind != "f")
        panels[0].set_ylabel("clip range of the ratio π / π_old")
        legend = panels[0].get_legend_handles_labels()
        figure.legend(*legend, loc="outside lower center", ncols=2, frameon=False, markerscale=3)
        return saved(figure, "png", dpi=150)
