"""What the groups of a study come to together, at each point of its sweep."""

import json
from collections import defaultdict
from itertools import combinations
from typing import Any

import numpy as np

from ..reports.tables import Group, main_metric, seed_values
from ..scoring.aggregates import aggregates, performance_profile, probability_of_improvement

_THRESHOLDS = 41
_MOST_PROFILES = 6  # points of a sweep
_MOST_PAIRED = 6  # methods, beyond which only the best is compared with the others


def across_tasks(groups: list[Group]) -> list[dict[str, Any]]:
    """Of the methods that have several seeds on every task. Returns of two tasks do not add up."""
    metric, by_point = main_metric(groups), defaultdict(list)
    for group in groups:
        by_point[json.dumps(group["point"], default=str)].append(group)
    found = [
        _at_point(tasks, metric, len(by_point) <= _MOST_PROFILES)
        for tasks in by_point.values()
        if metric != "mean_return" or len(tasks) == 1
    ]
    return [each for each in found if each["agents"]]


def _at_point(groups: list[Group], metric: str, with_profiles: bool) -> dict[str, Any]:
    methods, scores = {}, defaultdict(list)
    for group in groups:
        for agent in group["agents"]:
            values = seed_values(group, agent, metric)
            if agent["role"] in ("observer", "offline") and len(values) > 1:
                methods[agent["name"]] = {key: agent[key] for key in ("name", "label", "role")}
                scores[agent["name"]].append(np.array(values))
    whole = {name: tasks for name, tasks in scores.items() if len(tasks) == len(groups)}
    agents = [methods[name] | aggregates(tasks) for name, tasks in whole.items()]
    if agents and with_profiles:
        runs = np.concatenate([each for tasks in whole.values() for each in tasks])
        margin = 0.05 * (np.ptp(runs) or 1)
        thresholds = np.linspace(runs.min() - margin, runs.max() + margin, _THRESHOLDS)
        for agent in agents:
            profile = performance_profile(whole[agent["name"]], thresholds)
            agent["profile"] = {"thresholds": thresholds.tolist(), **profile}
    ranked = sorted(agents, key=lambda agent: -agent["iqm"]["value"])
    pairs = list(combinations(ranked, 2))
    improvement = [
        {"agent": one["label"], "over": other["label"]}
        | probability_of_improvement(whole[one["name"]], whole[other["name"]])
        for one, other in (pairs if len(agents) <= _MOST_PAIRED else pairs[: len(agents) - 1])
    ]
    shared = {"point": groups[0]["point"], "metric": metric, "tasks": len(groups)}
    return shared | {"agents": agents, "improvement": improvement}
