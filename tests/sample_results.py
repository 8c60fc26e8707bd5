"""Made-up results in the form that a study hands to the report."""

from typing import Any

import numpy as np

HOSTILE = ("<script>window.hacked = 1</script>", r"$\x$", "_x", "=1+1", '"><img src=x>', "../a\x07")


def agent(name: str, role: str, final: float, seeds: list[int], **changes: Any) -> dict[str, Any]:
    """An agent without a curve or a reward, whose seeds lie evenly around the return `final`."""
    returns = (final + 0.4 * (np.arange(len(seeds)) - (len(seeds) - 1) / 2)).tolist()
    measures = {"mean_length": 50.0, "mean_distance": -final / 200, "segment_correlation": None}
    shares = [(value + 12) / 8 for value in returns]
    mean, several = (final + 12) / 8, len(seeds) > 1
    gap = {
        "mean": mean,
        "iqm": mean + 0.01 * several,
        "interval": [mean - 0.1, mean + 0.1] if several else None,
        "iqm_interval": [mean - 0.12, mean + 0.12] if several else None,
        "per_seed": shares,
    }
    return {
        "name": name,
        "role": role,
        "mean_return": final,
        "return_interval": [final - 1, final + 1],
        "score": final + 0.5,
        **measures,
        "gap_closed": None if role in ("learner", "oracle") else gap,
        "per_seed": [
            {"seed": seed, "mean_return": value, "score": value + 0.5, "folder": "work", **measures}
            for seed, value in zip(seeds, returns, strict=True)
        ],
        **dict.fromkeys(("curve", "segments", "terms", "in_words", "held_out_score", "heat_map")),
        "warnings": [],
        **changes,
    }


def curve(first: float, last: float) -> dict[str, list]:
    mean = last + (first - last) * np.linspace(1, 0, 10) ** 3
    steps = list(range(10_000, 100_001, 10_000))
    return {"steps": steps, "mean": [*mean], "low": [*(mean - 1.2)], "high": [*(mean + 1.2)]}


def reward(names: tuple[str, ...] = ("distance", "effort")) -> dict[str, Any]:
    true, noise = np.random.default_rng(0).normal(size=(2, 60))
    axis = np.linspace(-0.2, 0.2, 9)
    return {
        "segment_correlation": 0.96,
        "segments": np.stack([true, 2 * true + 0.5 * noise], axis=1).tolist(),
        "terms": [
            {"name": name, "weight": -1 / n, "interval": [-1.5 / n, -0.5 / n], "share": 0.5**n}
            for n, name in enumerate(names, 1)
        ],
        "in_words": f"It avoids {names[0]}.",
        "held_out_score": 0.62,
        "heat_map": {
            "x": axis.tolist(),
            "y": axis[:7].tolist(),
            "values": (-np.hypot(axis, axis[:7, None])).tolist(),
            "x_label": names[0],
            "y_label": names[1],
        },
    }


def group(title: str = "Reacher-v5", seeds: tuple[int, ...] = (1, 2, 3), **changes: Any) -> dict:
    """The learner ends at −12 and the oracle at −4, so that lfl, at −6, closes 0.75 of the gap."""
    used = list(seeds)
    return {
        "title": title,
        "task": "Reacher-v5",
        "learner": "ppo",
        "steps": 100_000,
        "observer_steps": 100_000,
        "start": "clone",
        "seeds": used,
        "episodes": 20,
        "distance_kind": "to target",
        "verdict": ["The observer beats the learner.", "It closes 0.75 of the gap to the oracle."],
        "agents": [
            agent("learner", "learner", -12.0, used, curve=curve(-40, -12)),
            agent("lfl", "observer", -6.0, used, curve=curve(-12, -6), **reward()),
            agent("oracle", "oracle", -4.0, used, curve=curve(-12, -4)),
            agent("constant reward", "control", -15.0, used, curve=curve(-12, -15)),
            agent("random", "control", -42.0, used),
        ],
        **changes,
    }


def hostile_group() -> dict[str, Any]:
    """Every name that a user can choose tries to be markup, mathematics, a formula or a path."""
    names = (*HOSTILE, "long" * 40)
    agents = [agent(name, "observer", -5.0 - n, [1, 2]) for n, name in enumerate(names)]
    agents[0] |= {**reward((*HOSTILE, *HOSTILE)), "warnings": [HOSTILE[0]]}
    title = " ".join(HOSTILE[:2])
    return group(title, (1, 2), task="@task", learner="-x", verdict=list(HOSTILE), agents=agents)


def results(*groups: dict[str, Any], **changes: Any) -> dict[str, Any]:
    return {
        "kind": "study",
        "name": "sample",
        "settings": {"seeds": [1, 2, 3], "learner_settings": {"learning_rate": 0.0003}},
        "versions": {"onlooker": "0.1.0", "numpy": "2.3.4"},
        "failures": [],
        "groups": list(groups),
        **changes,
    }
