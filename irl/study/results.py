"""The jobs' results, gathered over seeds into the numbers that a report shows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..reports.tables import RANDOM, in_words
from ..scoring.intervals import Returns, beats, gap_closed, mean_interval, significant
from ..scoring.returns import normalized_score
from .group import Contender, Group
from .jobs import Job, Result, score_log
from .spec import EXPERT
from .verdict import expert_verdict, trust, verdict

_PER_SEED = ("mean_return", "mean_length", "mean_distance", "score")
_OF_FIRST_SEED = ("segments", "terms", "in_words", "heat_map")
_MOST_CURVE_POINTS = 200


def summarize(group: Group, results: Mapping[Job, Result]) -> dict[str, Any]:
    """Rows and seeds whose jobs failed are left out."""
    scores = {
        name: {seed: results[job] for seed, job in row.score.items() if job in results}
        for name, row in group.contenders.items()
    }

    def returns(*rows: str) -> list[Returns]:
        """On the seeds that all these rows have."""
        seeds = [seed for seed in scores[rows[0]] if all(seed in scores.get(r, ()) for r in rows)]
        return [_returns(group.contenders[row], seeds, results) for row in rows if seeds]

    def is_ahead(one: dict[str, Any], other: dict[str, Any]) -> bool:
        pair = returns(one["name"], other["name"])
        return bool(pair) and beats(*pair)

    agents: list[dict[str, Any]] = [
        {"name": name, "label": _label(group, name, row), "source": row.source}
        | _agent(group, row, scores[name], results)
        | {"gap_closed": None}
        for name, row in group.contenders.items()
        if scores[name]
    ]
    reference = _reference(group, results)
    for agent in agents:
        trio = returns(agent["name"], "learner", "oracle")
        if trio and agent["role"] in ("observer", "offline", "control"):
            agent["gap_closed"] = gap_closed(trio[0].by_seed, trio[1], trio[2].by_seed)
        if RANDOM in scores and "oracle" in group.contenders:
            _add_shares(agent, scores[RANDOM], scores["oracle"])
        if group.of_expert:
            _add_normalized(agent, reference)
    kinds = [score["distance_kind"] for by_seed in scores.values() for score in by_seed.values()]
    spec = group.plan.spec
    distance_kind = next(filter(None, kinds), None)
    if group.of_expert:
        watched, sentences = EXPERT, expert_verdict(agents, reference)
    else:
        watched = "logged learner" if group.sources.logs else group.learner_name
        sentences = verdict(agents, is_ahead, distance_kind)
    point = group.trial.point
    return {
        "title": ", ".join([group.entry.label, watched, *[in_words(point)] * bool(point)]),
        "label": group.entry.label,
        "point": point,
        "watched": group.sources.watched,
        "reference": reference,
        "task": group.task.name,
        "learner": group.learner_name,
        "steps": group.steps,
        "observer_steps": group.observer_steps,
        "start": group.start,
        "seeds": list(spec.seeds),
        "episodes": group.episodes,
        "distance_kind": distance_kind,
        "verdict": [*trust(agents), *sentences, *group.notes],
        "agents": agents,
    }


def _label(group: Group, name: str, row: Contender) -> str:
    is_unsaid = group.of_expert and row.source and not name.endswith(f"({row.source})")
    return f"{name} ({row.source})" if is_unsaid else name


def _score(result: Mapping[str, Any]) -> float:
    """With deterministic actions, as demonstrations are recorded. A log has only its own."""
    return result["mean_return"] if result["score"] is None else result["score"]


def _reference(group: Group, results: Mapping[Job, Result]) -> list[float] | None:
    """The scores of random actions and of the expert, each a mean over all seeds."""
    if not group.of_expert or group.entry.reference:
        return list(group.entry.reference) if group.of_expert else None
    ends = [[_score(results[x]) for x in jobs.values() if x in results] for jobs in group.reference]
    return [float(np.mean(scores)) for scores in ends] if all(ends) else None


def _add_normalized(agent: dict[str, Any], reference: list[float] | None) -> None:
    for entry in agent["per_seed"]:
        entry["normalized_score"] = reference and normalized_score(_score(entry), *reference)
    values = [x["normalized_score"] for x in agent["per_seed"] if x["normalized_score"] is not None]
    agent["normalized_score"] = _mean(agent["per_seed"], "normalized_score")
    agent["normalized_interval"] = mean_interval(values) if len({*values}) > 1 else None


def _add_shares(
    agent: dict[str, Any], random: Mapping[int, Result], oracle: Mapping[int, Result]
) -> None:
    """The share of the oracle: 0 at the return of random actions, and 1 at the oracle's."""
    for entry in agent["per_seed"]:
        if (seed := entry["seed"]) in random and seed in oracle:
            ends = (each[seed]["mean_return"] for each in (random, oracle))
            entry["share_of_oracle"] = normalized_score(entry["mean_return"], *ends)
    agent["share_of_oracle"] = _mean(agent["per_seed"], "share_of_oracle")


def _returns(row: Contender, seeds: list[int], results: Mapping[Job, Result]) -> Returns:
    scored = [row.score[seed] for seed in seeds]
    by_seed = [results[job]["returns"] for job in scored]
    return Returns(by_seed, scored[0].work is score_log, len(set(scored)) < len(scored))


def _agent(
    group: Group, row: Contender, scores: Mapping[int, Result], results: Mapping[Job, Result]
) -> dict[str, Any]:
    recoveries = {seed: results.get(job, {}) for seed, job in row.recovery.items()}
    per_seed = []
    for seed, score in scores.items():
        made = next(iter(row.score[seed].needs), None)
        per_seed.append(
            {
                "seed": seed,
                **{name: score[name] for name in _PER_SEED},
                "segment_correlation": recoveries.get(seed, {}).get("segment_correlation"),
                **{name: recoveries.get(seed, {}).get(name) for name in ("verdict", "reasons")},
                "folder": made
                and made.folder
                and str(made.folder.relative_to(group.plan.graph.out)),
            }
        )
    seed, score = next(iter(scores.items()))
    means = [each["mean_return"] for each in per_seed]
    is_one_log = _returns(row, list(scores), results).shared
    curves = [results[job]["curve"] for job in row.training.values() if job in results]
    return {
        "role": row.role,
        **{name: _mean(per_seed, name) for name in (*_PER_SEED, "segment_correlation")},
        "return_interval": (None if is_one_log else mean_interval(means))
        or score["return_interval"],
        "per_seed": per_seed,
        "curve": _band(curves),
        **{name: recoveries.get(seed, {}).get(name) for name in _OF_FIRST_SEED},
        "held_out_score": _mean(list(recoveries.values()), "held_out_score"),
        "warnings": [
            f"Seed {seed}: {warning}"
            for seed, recovery in recoveries.items()
            for warning in recovery.get("warnings", [])
        ],
    }


def _mean(rows: list[dict[str, Any]], name: str) -> float | None:
    values = [row[name] for row in rows if row.get(name) is not None]
    return float(np.mean(values)) if values else None


def _band(curves: list[dict[str, list]]) -> dict[str, list] | None:
    """The mean and range over seeds, at the updates by which every seed has ended an episode."""
    if not curves:
        return None
    values = np.array([curve["true_return"] for curve in curves], float)
    known = np.flatnonzero(np.isfinite(values).all(axis=0))
    if not len(known):
        return None
    shown = known[np.unique(np.linspace(0, len(known) - 1, _MOST_CURVE_POINTS).astype(int))]
    bands = {"mean": values.mean(axis=0), "low": values.min(axis=0), "high": values.max(axis=0)}
    return {
        "steps": [curves[0]["steps"][index] for index in shown],
        **{name: significant(band[shown]) for name, band in bands.items()},
    }
