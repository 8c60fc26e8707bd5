"""What a group's numbers come to, in plain sentences."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from ..reports.tables import RANDOM
from ..terminal import number

Agent = dict[str, Any]
Beats = Callable[[Agent, Agent], bool]

_WORST_FIRST = ("doubtful", "unchecked", "supported")
_ONE_SEED = "This is one seed. Run a study of several before relying on it."


def trust(agents: list[Agent]) -> list[str]:
    """The check's verdict on each observer's reward, which is all that real use can know."""
    sentences = []
    for agent in (each for each in agents if each["role"] == "observer"):
        checked = [entry for entry in agent["per_seed"] if entry["verdict"]]
        if verdicts := Counter(entry["verdict"] for entry in checked):
            counts = " and ".join(f"{name} on {count}" for name, count in verdicts.items())
            found = f"{counts} of {len(checked)} seeds" if checked[1:] else checked[0]["verdict"]
            worst = min(checked, key=lambda entry: _WORST_FIRST.index(entry["verdict"]))
            seed = f"Seed {worst['seed']}: " if checked[1:] else ""
            sentences.append(
                f"The reward of {agent['name']} is {found}. {seed}{worst['reasons'][0]}"
            )
    return sentences


def verdict(agents: list[Agent], beats: Beats, distance_kind: str | None) -> list[str]:
    named = {agent["name"]: agent for agent in agents}
    if "learner" not in named or "oracle" not in named:
        return ["There is no verdict, because the learner or the oracle has no score."]
    learner, oracle = named["learner"], named["oracle"]
    observers = [agent for agent in agents if agent["role"] in ("observer", "offline")]
    controls = [agent for agent in agents if agent["role"] == "control"]
    sentences = []
    for agent in sorted(observers, key=lambda agent: -agent["mean_return"]):
        sentences.append(_standing(agent, learner, oracle, beats))
        ahead = [each for each in controls if beats(each, agent)]
        level = [each for each in controls if each not in ahead and not beats(agent, each)]
        for relation, rivals in (("falls below", ahead), ("is not clearly ahead of", level)):
            if listed := "; ".join(_with_scores(each, distance_kind) for each in rivals):
                sentences.append(f"It {relation} the controls: {listed}.")
    if not observers:
        ours, theirs = number(oracle["mean_return"]), number(learner["mean_return"])
        sentences.append(f"The oracle returns {ours} and the learner {theirs}.")
    elif not any(agent["gap_closed"] for agent in observers):
        relation = "falls below" if beats(learner, oracle) else "does not clearly beat"
        sentences.append(f"Gap closed is undefined: the oracle {relation} the learner.")
    if len(learner["per_seed"]) == 1:
        sentences.append(_ONE_SEED)
    elif len(learner["per_seed"]) == 2:
        sentences.append(
            "Two seeds are compared by their episodes, which leaves out how training varies. "
            "Run three or more before relying on it."
        )
    return sentences


def expert_verdict(agents: list[Agent], reference: list[float] | None) -> list[str]:
    if reference is None:
        return ["There is no normalised score, because the expert or random actions have no score."]
    random, expert = map(number, reference)
    if reference[1] <= reference[0]:
        return [
            f"The expert ({expert}) is no better than random actions ({random}). Check its demos."
        ]
    sentences = []
    compared = [x for x in agents if x["role"] != "expert" and x["name"] != RANDOM]
    for agent in sorted(compared, key=lambda agent: -agent["normalized_score"]):
        span = agent["normalized_interval"]
        interval = " (95% interval {:z.2f} to {:z.2f})".format(*span) if span else ""
        score = f"{agent['normalized_score']:z.2f}{interval}"
        sentences.append(f"{agent['label']} has a normalised score of {score}.")
    sentences.append(f"Random actions ({random}) count as 0, and the expert ({expert}) as 1.")
    return sentences + [_ONE_SEED] * all(len(agent["per_seed"]) == 1 for agent in agents)


def _standing(agent: Agent, learner: Agent, oracle: Agent, beats: Beats) -> str:
    if beats(agent, learner):
        relation = "beats"
    elif beats(learner, agent):
        relation = "falls below"
    else:
        relation = "is not clearly different from"
    returns = (number(each["mean_return"]) for each in (agent, learner, oracle))
    sentence = "{} {} the learner ({} against {}; oracle {})".format(
        agent["name"], relation, *returns
    )
    if gap := agent["gap_closed"]:
        sentence += f" and closes {gap['mean']:.2f} of the gap"
        if gap["interval"]:
            sentence += " (95% interval {:.2f} to {:.2f})".format(*gap["interval"])
    return f"{sentence}."


def _with_scores(agent: Agent, distance_kind: str | None) -> str:
    distance = agent["mean_distance"]
    moved = "" if distance is None else f", {number(distance)} m {distance_kind}"
    return f"{agent['name']} ({number(agent['mean_return'])}{moved})"
