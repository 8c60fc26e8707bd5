"""`estimate` beside the true return, for several policies on each of several logs.

    python benchmarks/estimates.py [PATTERN]

The half-trained logs need the policies of offline.py. Seeds 1, 11 and 101 served for tuning.
"""

import json
from functools import partial

import numpy as np
from agents import half_trained_steps, kept_policy, learner_log
from tools import RESULTS, RUNS, run_cells

import onlooker
from onlooker.irl.offline.estimate import EstimateSettings, ReturnEstimator

SEED = 13
LEARNERS = {
    "Pendulum-v1": 327_680,
    "CartPole-v1": 65_536,
    "Acrobot-v1": 65_536,
    "MountainCarContinuous-v0": 65_536,
    "Reacher-v5": 163_840,
    "LunarLander-v3": 163_840,
}
HALF_TRAINED = ("Hopper-v5", "HalfCheetah-v5", "Walker2d-v5")
OFFLINE = ("td3-bc", "bopah", "klac at 0.08")
NEIGHBOURS = ("half-6", "half-2", "half+2", "half+6", "half+20")
KEPT = ("estimated_return", "estimated_interval", "verdict", "reliable", "estimator")


def pairs(task):
    """The log, and policies from before it, within it and after it, or trained on it."""
    if task in HALF_TRAINED:
        demos = onlooker.load_demos(half_trained_steps(task, SEED))
        policies = {x: RUNS / "offline" / f"half-trained {task}, {x}, seed {SEED}" for x in OFFLINE}
        policies |= {name: kept_policy(task, name) for name in NEIGHBOURS}
    else:
        log = learner_log(task, 2 * LEARNERS[task], SEED)
        demos = onlooker.load_demos(log).select(slice(LEARNERS[task]))
        stages = np.linspace(0, 2 * demos.stages - 1, 5).round().astype(int)
        policies = {f"stage {k}": log / "stages" / f"{k:06d}" for k in stages}
    return demos, {name: onlooker.load_policy(path) for name, path in policies.items()}


def measure(task):
    def true_return(policy):
        return onlooker.evaluate(task, policy, episodes=100, seed=SEED, threads=1)["mean_return"]

    demos, policies = pairs(task)
    estimator, rows = ReturnEstimator(demos, EstimateSettings(), SEED), {}
    clone = true_return(estimator.clone)
    for name, policy in policies.items():
        found = estimator(policy)
        rows[name] = {key: found.get(key) for key in KEPT}
        rows[name] |= {"true_return": true_return(policy), "clone_return": clone}
    return rows


def summary():
    results = json.loads((RESULTS / "estimates.json").read_text())
    rows = [row for log in results.values() for row in log.values()]
    for row in rows:
        row["lead"] = row["true_return"] - row["clone_return"]
    intervals = [(row["estimated_interval"], row["true_return"]) for row in rows]
    covered = [bool(span) and span[0] <= true <= span[1] for span, true in intervals]
    right = [row["lead"] > 0 for row in rows if row["verdict"] == "better"]
    far_ahead = [row for row in rows if row["lead"] > 0.2 * abs(row["clone_return"])]
    counts = {
        "covered": covered,
        "reliable": [row["reliable"] for row in rows],
        "covered where reliable": [
            x for x, row in zip(covered, rows, strict=True) if row["reliable"]
        ],
        "'better' is right": right,
        "said of those better by 20%": [row["verdict"] == "better" for row in far_ahead],
    }
    for name, flags in counts.items():
        print(f"{name}: {sum(flags)} of {len(flags)}")


if __name__ == "__main__":
    run_cells("estimates", {task: partial(measure, task) for task in (*LEARNERS, *HALF_TRAINED)})
    summary()
