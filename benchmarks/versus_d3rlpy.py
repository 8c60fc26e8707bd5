"""Gradient steps a second and scores beside d3rlpy's, at equal sizes, on half-trained logs.

    python -m venv runs/d3rlpy && runs/d3rlpy/bin/pip install d3rlpy 'gymnasium[mujoco]'
    python benchmarks/versus_d3rlpy.py [PATTERN]

Each has one thread. Our scores on that data are in results/offline.json.
"""

from functools import partial

from agents import half_trained_steps
from offline import SEEDS, WALKERS
from tools import RUNS, run_cells, run_rival, seconds

import onlooker
from onlooker.irl.offline import GRADIENT_STEPS, find_offline_method
from onlooker.irl.runtime import limit_threads

TIMED_TASK, SEED, TIMED_STEPS = "HalfCheetah-v5", SEEDS[0], 1500
METHODS = "td3-bc", "iql"


def theirs(task: str, name: str, steps: int) -> dict:
    data = RUNS / f"d3rlpy-{task}-{name}.npz"
    onlooker.export(half_trained_steps(task, SEED), "npz", data, force=True)
    return run_rival("d3rlpy", task, data, name, steps, SEED)


def speeds(name: str) -> dict:
    method = find_offline_method(name)[1]()
    problem = method.problem(onlooker.load_demos(half_trained_steps(TIMED_TASK, SEED)), SEED)
    with limit_threads(1):
        improver = method.start(problem, GRADIENT_STEPS, SEED)
        ours = TIMED_STEPS / seconds(improver.advance, 0, TIMED_STEPS)
    return {"ours": ours, "theirs": theirs(TIMED_TASK, name, TIMED_STEPS)["steps_per_second"]}


def score(task: str, name: str) -> dict:
    result = theirs(task, name, GRADIENT_STEPS)
    return {key: result[key] for key in ("score", "version")}


if __name__ == "__main__":
    cells = {f"steps a second of {name}": partial(speeds, name) for name in METHODS}
    for task in WALKERS:
        cells |= {f"score of {name} on {task}": partial(score, task, name) for name in METHODS}
    run_cells("versus_d3rlpy", cells)
