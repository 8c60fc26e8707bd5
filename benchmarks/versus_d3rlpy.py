"""Gradient steps a second and scores beside d3rlpy's, on seed 1 of the half-trained HalfCheetah.

    python -m venv runs/d3rlpy && runs/d3rlpy/bin/pip install d3rlpy 'gymnasium[mujoco]'
    python benchmarks/versus_d3rlpy.py [PATTERN]

Each has one thread. Our scores on that data are in results/offline.json.
"""

from functools import partial

from agents import half_trained_steps
from tools import RUNS, run_cells, run_rival, seconds

import onlooker
from onlooker.irl.offline import GRADIENT_STEPS, find_offline_method
from onlooker.irl.runtime import limit_threads

TASK, SEED, TIMED_STEPS = "HalfCheetah-v5", 1, 1000
THEIRS = ("td3+bc", "cql")


def theirs(name: str, steps: int) -> dict:
    data = RUNS / f"d3rlpy-{name}.npz"
    onlooker.export(half_trained_steps(TASK, SEED), "npz", data, force=True)
    return run_rival("d3rlpy", TASK, data, name, steps, SEED)


def our_speed(name: str) -> float:
    method = find_offline_method(name)[1]()
    problem = method.problem(onlooker.load_demos(half_trained_steps(TASK, SEED)), SEED)
    with limit_threads(1):
        # The full budget's schedule, entered where the weight is being tuned.
        improver, first = method.start(problem, GRADIENT_STEPS, SEED), GRADIENT_STEPS // 2
        improver.advance(0, 10)
        return TIMED_STEPS / seconds(improver.advance, first, first + TIMED_STEPS)


def speeds() -> dict:
    ours = {name: our_speed(name) for name in ("klac", "bopah")}
    return ours | {name: theirs(name, TIMED_STEPS)["steps_per_second"] for name in THEIRS}


def score(name: str) -> dict:
    result = theirs(name, GRADIENT_STEPS)
    return {key: result[key] for key in ("score", "version")}


if __name__ == "__main__":
    scores = {f"score of {name}": partial(score, name) for name in THEIRS}
    run_cells("versus_d3rlpy", {"steps a second": speeds, **scores})
