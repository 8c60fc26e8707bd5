"""The tables and charts of `compare` and `explain`."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from .exhibits import Chart, Estimate, Section, Table
from .palette import Pen

if TYPE_CHECKING:  # the terminal shows the tables, and does not wait for matplotlib
    from matplotlib.figure import Figure

MEASURES = {
    "segment_correlation": "segment correlation",
    "advantage_correlation": "advantage correlation",
    "epic": "EPIC",
    "starc": "STARC",
}
KINDS = ("comparison", "explanation")
_MOST_PAIRS = 6  # whose episodes are drawn
_MOST_LISTED = 20  # inputs
_BLUE, _ORANGE = "#0072b2", "#d55e00"
_DASHES: tuple[tuple[float, ...], ...] = ((), (4, 1), (1, 1))
_PLACES = {"at_terminations": "where the demos terminate", "elsewhere": "at any logged step"}

Results = dict[str, Any]


def sections_of(results: Results) -> list[Section]:
    return (_comparison if results["kind"] == "comparison" else _explanation)(results)


def _comparison(results: Results) -> list[Section]:
    pairs = results["pairs"]
    rows = [
        [pair["first"], pair["second"]]
        + [_estimate(pair[name], pair[f"{name}_interval"]) for name in MEASURES]
        for pair in pairs
    ]
    caption = (
        "Equal rewards have correlations of 1 and distances of 0. Opposite ones have an EPIC of 1 "
        "and a STARC of 2. All but the segment correlation ignore potential shaping. Brackets hold "
        "95% bootstrap intervals over episodes. A dash means that a reward prefers nothing here, "
        "or that the demos are too short."
    )
    header = ["first", "second", *MEASURES.values()]
    table = Table("distances", "Correlations and distances", header, rows, caption, 2)
    sections = [Section("How far apart the rewards are", [table], results["notes"])]
    for number, pair in enumerate(pairs[:_MOST_PAIRS], 1):
        sections.append(_disagreement(pair, f"pair-{number}"))
    return sections


def _disagreement(pair: Results, stem: str) -> Section:
    names, episodes = (pair["first"], pair["second"]), pair["episodes"]
    pens = Pen(_BLUE, (), 1.5), Pen(_ORANGE, _DASHES[1], 1.5)
    table = Table(
        f"{stem}-episodes",
        "Episodes on which they disagree most",
        ["episode", *(f"return under {name}" for name in names), "difference"],
        [[x["episode"], *map(Estimate, (*x["returns"], x["difference"]))] for x in episodes],
        "The difference is between the two returns, each in standard deviations from its mean.",
    )
    charts = [
        Chart(
            f"{stem}-episode-{each['episode']}",
            f"Episode {each['episode']}",
            partial(
                _draw_over_time, [*zip(each["curves"], pens, strict=True)], "standardised reward"
            ),
            2.4,
            legend=[*zip(names, pens, strict=True)],
        )
        for each in episodes
    ]
    return Section(" against ".join(names), [table, *charts])


def _explanation(results: Results) -> list[Section]:
    inputs = [each for each in results["inputs"] if each["importance"]]
    if not inputs:
        first = Section("What it depends on", [], ["No input changes this reward on these demos."])
        return [
            first._replace(text=[*first.text, *results["notes"]]),
            *_endings_and_episodes(results),
        ]
    unread = len(results["inputs"]) - len(inputs)
    table = Table(
        "inputs",
        "Inputs by importance",
        ["input", "importance"],
        [[each["name"], Estimate(each["importance"])] for each in inputs[:_MOST_LISTED]],
        "The mean squared change of the reward when the input is taken from another step, as a "
        "share of all inputs'." + f" Of the inputs, {unread} change nothing." * bool(unread),
        3,
    )
    drawn = [each for each in inputs if each["curve"]]
    rewards = [value for each in drawn for value in each["curve"]["rewards"]]
    charts = [
        Chart(
            f"input-{place}",
            f"The reward against {x['name']}",
            partial(_draw_curve, x, rewards),
            3.0,
        )
        for place, x in enumerate(drawn, 1)
    ]
    note = (
        "Each curve is the mean reward of the same steps, with that input set to each value. All "
        "have one scale. The grey bars show where the demos' steps lie."
    )
    if results["map"]:
        from .plots import heat_map_chart

        charts.append(replace(heat_map_chart(results["map"], "reward", "map"), height=3.0))
    return [
        Section("What it depends on", [table], results["notes"]),
        *[Section("How it depends on them", charts, [note])] * bool(charts),
        *_endings_and_episodes(results),
    ]


def _endings_and_episodes(results: Results) -> list[Section]:
    terminal = Table(
        "terminal-values",
        "What terminating adds to a step's reward",
        ["where", "mean", "least", "greatest"],
        [
            [_PLACES[place], *map(Estimate, values.values())]
            for place, values in results["terminal_values"].items()
            if values
        ],
    )
    never = ["No episode of the demos terminates."] * (len(terminal.rows) == 1)
    rows, charts = [], []
    for rank, colour in (("best", _BLUE), ("worst", _ORANGE)):
        episodes = results[f"{rank}_episodes"]
        pens = [Pen(colour, _DASHES[i % len(_DASHES)], 1.3) for i in range(len(episodes))]
        for x in episodes:
            ending = "terminated" if x["terminated"] else "cut off"
            rows.append([rank, x["episode"], Estimate(x["return"]), x["length"], ending])
        curves = [(x["curve"], pen) for x, pen in zip(episodes, pens, strict=True)]
        legend = [(f"episode {x['episode']}", pen) for x, pen in zip(episodes, pens, strict=True)]
        draw = partial(_draw_over_time, curves, "reward")
        charts += [Chart(rank, f"The {rank} episodes", draw, 2.6, legend=legend)] * bool(curves)
    header = ["rank", "episode", "return", "length", "ending"]
    listed = Table("episodes", "Returns under this reward", header, rows)
    return [
        Section("Terminal values", [terminal], never),
        Section("Best and worst episodes", [listed, *charts]),
    ]


def _estimate(value: float | None, interval: list[float] | None) -> Estimate | None:
    return None if value is None else Estimate(value, interval)


def _draw_curve(of: Results, all_rewards: list[float], figure: "Figure") -> None:
    from .drawing import label_text

    x, curve = of["curve"]["x"], of["curve"]
    axes = figure.add_subplot(xlabel=label_text(of["name"], 44), ylabel="mean reward")
    heights = [0.25 * share / max(curve["shares"]) for share in curve["shares"]]
    bar = 0.8 * (max(x) - min(x) or 1) / max(len(x), 8)
    axes.bar(x, heights, bar, color="#dcdcdc", transform=axes.get_xaxis_transform())
    axes.plot(x, curve["rewards"], "o-", color=_BLUE, markersize=3)
    low, high = min(all_rewards), max(all_rewards)
    margin = 0.06 * (high - low or 1)
    axes.set_ylim(low - margin, high + margin)
    axes.locator_params(nbins=6)


def _draw_over_time(curves: list[tuple[Results, Pen]], label: str, figure: "Figure") -> None:
    from .drawing import line_style

    axes = figure.add_subplot(xlabel="step of the episode", ylabel=label)
    for curve, pen in curves:
        marker = "" if curve["steps"][1:] else "o"
        axes.plot(curve["steps"], curve["rewards"], **line_style(pen), marker=marker)
    axes.locator_params(nbins=6)
