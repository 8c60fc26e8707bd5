"""`bc`'s heads, `sqil`, `density` and `preferences`, with their default settings.

    python benchmarks/imitating.py [PATTERN]

Seeds from 101 served for tuning. Each seed has episodes of its own.
"""

import sys
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from agents import SEEDS, learner_log, played
from tools import RUNS, run_cells

import onlooker

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from disc import DISC, disc_demos

EXPERT_STEPS = {"CartPole-v1": 200_000, "Pendulum-v1": 1_000_000}
LATER_SEEDS = (4, 5, 6)  # the first three led to changes in `sqil` and the flow
OUT = RUNS / "imitating"


def two_ways(head, seed):
    """Of 100 episodes with sampled actions, and of 100 with the likeliest."""
    out, found = OUT / f"disc-{head}-{seed}", {}
    options = {"settings": {"head": head}, "seed": seed, "threads": 1, "resume": True}
    warnings = onlooker.recover(disc_demos(seed=seed), out, method="bc", **options)["warnings"]
    for name in ("sampled", "likeliest"):
        demos = onlooker.load_demos(played(DISC, out, 100, seed, name == "sampled"))
        returns = demos.episode_sums(demos.rewards)
        sides = np.sign(demos.episode_sums(demos.observations[:, 0]))[returns > 0]
        crashes = (demos.rewards < -1).sum()
        found[name] = [int(x) for x in (crashes, (sides < 0).sum(), (sides > 0).sum())]
    return found | {"warned": bool(warnings)}


def imitate(task, method, seed):
    expert, out = learner_log(task, EXPERT_STEPS[task], 0), OUT / f"{task}-{method}-{seed}"
    settings = {"check": False} if method == "density" else {}
    options = {"seed": seed, "threads": 1}
    demos = played(task, expert, 5, seed)
    onlooker.recover(
        demos, out, method=method, task=task, settings=settings, resume=True, **options
    )
    return onlooker.evaluate(task, out, expert=expert, episodes=50, **options)["normalized_score"]


def compared(task, flipped, seed):
    """The share of the oracle of the method's policy. Its demos are those of an untrained one."""
    out, options = OUT / f"{task}-preferences-{flipped}-{seed}", {"seed": seed, "threads": 1}
    demos = onlooker.load_demos(learner_log(task, 1, seed))
    settings = {"labeller": "true", "flipped_labels": flipped}
    found = onlooker.recover(
        demos, out, method="preferences", task=task, settings=settings, resume=True, **options
    )
    oracle = OUT / f"{task}-oracle-{seed}"
    onlooker.train(task, oracle, steps=1_000_000, resume=True, **options)
    scores = onlooker.evaluate(task, out, expert=oracle, episodes=50, stochastic=True, **options)
    return {"share": scores["normalized_score"], "accuracy": found["held_out_accuracy"]}


if __name__ == "__main__":
    cells = {}
    for head in ("gaussian", "mixture", "flow"):
        for seed in LATER_SEEDS if head == "flow" else SEEDS:
            cells[f"disc {head} {seed}"] = partial(two_ways, head, seed)
    for method, task, seed in product(("bc", "sqil", "density"), EXPERT_STEPS, LATER_SEEDS):
        if (method, task) != ("density", "CartPole-v1"):
            cells[f"{task} {method} {seed}"] = partial(imitate, task, method, seed)
    for task, flipped, seed in product(("Reacher-v5", "Hopper-v5"), (0.0, 0.1), SEEDS):
        cells[f"{task} preferences {flipped} {seed}"] = partial(compared, task, flipped, seed)
    run_cells("imitating", cells)
