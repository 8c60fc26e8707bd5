"""The numbers of a report as tidy CSV tables."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

Group = dict[str, Any]
Agent = dict[str, Any]

MOST_DRAWN = 24  # groups. A larger study has its others in the tables alone
RANDOM = "random actions"  # the row of the control "random"
METRICS = {
    "mean_return": "return",
    "normalized_score": "normalised score",
    "share_of_oracle": "share of the oracle",
    "gap_closed": "gap closed",
    "mean_length": "length",
    "mean_distance": "distance",
    "score": "score",
    "segment_correlation": "segment correlation",
}
SHARES = ("normalized_score", "share_of_oracle")
_WHO = ("group", "task", "learner", "agent", "role")
_MEASURES = ("mean_return", "mean_length", "mean_distance", "score", "segment_correlation")
_FORMULA_SIGNS = ("=", "+", "-", "@")


def results_csv(groups: Sequence[Group]) -> bytes:
    return csv_bytes(*result_rows(groups))


def result_rows(groups: Sequence[Group]) -> tuple[Sequence[str], Iterable[Sequence[Any]]]:
    """One number a row. `seed` is empty in the rows that sum up all seeds."""
    columns = (*_WHO, "seed", "metric", "term", "value", "low", "high", *_swept(groups))
    rows = (
        (*_who(group, agent), *row, *_point_cells(group))
        for group in groups
        for agent in group["agents"]
        for row in (*_summary_rows(group, agent), *_seed_rows(group, agent), *_reward_rows(agent))
    )
    return columns, rows


def curves_csv(groups: Sequence[Group]) -> bytes:
    columns = (*_WHO, "steps", "total_steps", "mean_return", "low", "high", *_swept(groups))
    rows = (
        (*_who(group, agent), step, first_step(group, agent) + step, *returns, *_point_cells(group))
        for group in groups
        for agent in group["agents"]
        for step, *returns in curve_points(agent)
    )
    return csv_bytes(columns, rows)


def label_of(agent: Agent) -> str:
    return agent.get("label") or agent["name"]


def task_of(group: Group, groups: Sequence[Group]) -> str:
    """With its learner, where a study has several."""
    task = group.get("label") or group["title"]
    is_alone = all(x["learner"] == group["learner"] for x in groups if x.get("label") == task)
    return task if is_alone else f"{task}, {group['learner']}"


def main_metric(groups: Sequence[Group]) -> str:
    """The first that every group has, of those that are alike in all tasks; else the return."""
    scored = [group["agents"] for group in groups if group["agents"]]
    for metric in (*SHARES, "gap_closed"):
        if all(any(agent.get(metric) is not None for agent in agents) for agents in scored):
            return metric
    return "mean_return"


def seed_values(group: Group, agent: Agent, metric: str) -> list[float]:
    return [x[metric] for x in seed_entries(group, agent) if x.get(metric) is not None]


def in_words(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value_text(value)}" for name, value in point.items())


def value_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def slug(name: str) -> str:
    """A user's name as one harmless part of a path."""
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:60] or "unnamed"


def curve_points(agent: Agent) -> list[tuple[Any, ...]]:
    """(step, mean, low, high), with steps counted from the agent's own start."""
    curve = agent.get("curve")
    if not curve:
        return []
    return list(zip(curve["steps"], curve["mean"], curve["low"], curve["high"], strict=True))


def first_step(group: Group, agent: Agent) -> int:
    """Where `agent` begins on the step axis: after the learner, if it starts from its clone."""
    if agent["role"] == "learner" or group["start"] != "clone":
        return 0
    learners = (each for each in group["agents"] if each["role"] == "learner")
    watched = [step for learner in learners for step, *_ in curve_points(learner)]
    return max(group["steps"] or 0, *watched) if watched else 0


def has_gap(agent: Agent) -> bool:
    """The learner and the oracle are the ends of the gap, so they close none of it."""
    return agent["role"] not in ("learner", "expert", "oracle")


def _summary_rows(group: Group, agent: Agent) -> Iterator[tuple[Any, ...]]:
    for metric in _MEASURES:
        if agent[metric] is not None:
            interval = agent["return_interval"] if metric == "mean_return" else None
            yield _row(None, metric, agent[metric], interval)
    for metric in SHARES:
        if agent.get(metric) is not None:
            interval = agent.get("normalized_interval") if metric == "normalized_score" else None
            yield _row(None, metric, agent[metric], interval)
    if has_gap(agent) and group.get("watched") != "expert":
        gap = agent["gap_closed"] or {}
        yield _row(None, "gap_closed", gap.get("mean"), gap.get("interval"))
        yield _row(None, "gap_closed_iqm", gap.get("iqm"), gap.get("iqm_interval"))


def _seed_rows(group: Group, agent: Agent) -> Iterator[tuple[Any, ...]]:
    for entry in seed_entries(group, agent):
        if entry.get("verdict"):
            yield _row(
                entry["seed"],
                "supported",
                int(entry["verdict"] == "supported"),
                None,
                entry["verdict"],
            )
        for metric in (*_MEASURES, *SHARES, "gap_closed"):
            if entry.get(metric) is not None:
                yield _row(entry["seed"], metric, entry[metric])


def seed_entries(group: Group, agent: Agent) -> list[dict[str, Any]]:
    """The agent's `per_seed`, each with its gap closed if the learner and oracle have that seed."""
    ends = [
        {entry["seed"] for entry in each["per_seed"]}
        for each in group["agents"]
        if not has_gap(each)
    ]
    seeds = [entry["seed"] for entry in agent["per_seed"]]
    compared = [seed for seed in seeds if all(seed in finished for finished in ends)]
    gap = agent["gap_closed"]
    shares = dict(zip(compared, gap["per_seed"], strict=True)) if gap else {}
    return [{**entry, "gap_closed": shares.get(entry["seed"])} for entry in agent["per_seed"]]


def _reward_rows(agent: Agent) -> Iterator[tuple[Any, ...]]:
    if agent["held_out_score"] is not None:
        yield _row(None, "held_out_score", agent["held_out_score"])
    seed = agent["per_seed"][0]["seed"] if agent["per_seed"] else None
    for term in agent["terms"] or ():
        yield _row(seed, "weight", term["weight"], term["interval"], term["name"])
        yield _row(seed, "share", term["share"], None, term["name"])
        if term.get("centre"):
            yield _row(seed, "centre", term["centre"], None, term["name"])


def _row(
    seed: int | None,
    metric: str,
    value: float | None,
    interval: Sequence[float] | None = None,
    term: str | None = None,
) -> tuple[Any, ...]:
    return seed, metric, term, value, *(interval or (None, None))


def _who(group: Group, agent: Agent) -> tuple[str, ...]:
    return group["title"], group["task"], group["learner"], agent["name"], agent["role"]


def _swept(groups: Sequence[Group]) -> list[str]:
    return [f"sweep.{name}" for group in groups[:1] for name in group.get("point", {})]


def _point_cells(group: Group) -> list[Any]:
    return [
        x if type(x) in (int, float) else value_text(x) for x in group.get("point", {}).values()
    ]


def csv_bytes(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, columns))
    writer.writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode(errors="replace")


def _inert(cell: Any) -> Any:
    """A spreadsheet runs text that looks like a formula, unless an apostrophe comes first."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_SIGNS)
    return f"'{cell}" if is_formula else cell
