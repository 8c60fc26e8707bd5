"""`bc` from 25 episodes of a trained policy, scored between a random policy and that expert.

Each seed's expert is its oracle in studies/main.toml.

    onlooker study benchmarks/studies/main.toml --out runs/main
    python benchmarks/cloning.py
"""

import tempfile
from pathlib import Path

import numpy as np
from tools import RUNS, save_result

import onlooker

for task in ("Reacher-v5", "Hopper-v5"):
    rows = []
    for seed in range(1, 6):
        expert = next((RUNS / "main" / "work" / task / f"seed-{seed}").glob("train-oracle-*/"))
        with tempfile.TemporaryDirectory() as scratch:
            demos, clone = Path(scratch, "demos"), Path(scratch, "clone")
            onlooker.record(task, demos, policy=expert, episodes=25, seed=seed, threads=1)
            onlooker.recover(demos, clone, method="bc", seed=seed, threads=1)
            # Another seed, so that the clone is not scored on the episodes that it saw.
            rows.append(onlooker.evaluate(task, clone, expert=expert, seed=1000 + seed, threads=1))
    names = ("normalized_score", "mean_return", "expert_return", "random_return")
    result = {name: [row[name] for row in rows] for name in names}
    save_result("cloning", task, {"mean": np.mean(result["normalized_score"]), **result})
