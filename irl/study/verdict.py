"""What a group's numbers come to, in plain sentences."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..scoring.intervals import clearly_above
from ..terminal import number

Agent = dict[str, Any]
Returns = Mapping[str, Mapping[int, list[float]]]  # by agent and seed


def verdict(agents: list[Agent], returns: Returns, distance_kind: str | None) -> list[str]:
    named = {agent["name"]: agent for agent in agents}
    if "learner" not in named or "oracle" not in named:
        return ["There is no verdict, because the learner or the oracle failed."]
    learner, oracle = named["learner"], named["oracle"]
    observers = [agent for agent in agents if agent["role"] in ("observer", "offline")]
    sentences = []
    for agent in sorted(observers, key=lambda agent: -agent["mean_return"]):
        sentences.append(_standing(agent, learner, oracle, returns))
        rivals = [
            _with_figures(control, distance_kind)
            for control in agents
            if control["role"] == "control" and not _beats(agent, control, returns)
        ]
        if rivals:
            sentences.append(f"It is not clearly ahead of the controls: {'; '.join(rivals)}.")
    if not observers:
        ours, theirs = number(oracle["mean_return"]), number(learner["mean_return"])
        sentences.append(f"The oracle returns {ours} and the learner {theirs}.")
    elif not any(agent["gap_closed"] for agent in observers):
        sentences.append("Gap closed is undefined: the oracle does not clearly beat the learner.")
    if len(learner["per_seed"]) == 1:
        sentences.append("This is one seed. Run a study of several before relying on it.")
    return sentences


def _standing(agent: Agent, learner: Agent, oracle: Agent, returns: Returns) -> str:
    if _beats(agent, learner, returns):
        relation = "beats"
    elif _beats(learner, agent, returns):
        relation = "falls below"
    else:
        relation = "is not clearly different from"
    figures = (number(each["mean_return"]) for each in (agent, learner, oracle))
    sentence = "{} {} the learner ({} against {}; oracle {})".format(
        agent["name"], relation, *figures
    )
    if gap := agent["gap_closed"]:
        sentence += f" and closes {gap['mean']:.2f} of the gap"
        if gap["interval"]:
            sentence += " (95% interval {:.2f} to {:.2f})".format(*gap["interval"])
    return f"{sentence}."


def _with_figures(agent: Agent, distance_kind: str | None) -> str:
    distance = agent["mean_distance"]
    moved = "" if distance is None else f", {number(distance)} m {distance_kind}"
    return f"{agent['name']} ({number(agent['mean_return'])}{moved})"


def _beats(one: Agent, other: Agent, returns: Returns) -> bool:
    """Judged over seeds where there are three or more, else over episodes."""
    ours, theirs = returns[one["name"]], returns[other["name"]]
    seeds = [seed for seed in ours if seed in theirs]
    better, worse = (np.array([each[seed] for seed in seeds]) for each in (ours, theirs))
    if len(seeds) >= 3:
        return clearly_above(better.mean(axis=1), worse.mean(axis=1))
    return clearly_above(better.ravel(), worse.ravel())
