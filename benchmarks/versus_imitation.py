"""Our GAIL beside imitation's, with its tuned settings, on five episodes of HalfCheetah.

    python -m venv runs/imitation
    runs/imitation/bin/pip install imitation==1.0.1 'gymnasium[mujoco]'
    python benchmarks/versus_imitation.py

Theirs gets as long as ours took, cloning included. Ours runs from scratch too, as theirs does.
"""

from functools import partial

from agents import SEEDS, expert, played, score
from tools import RUNS, run_cells, run_rival, seconds

import onlooker

TASK, STEPS, THREADS = "HalfCheetah-v5", 491_520, 2
FROM_SCRATCH = {"from_clone": False, "log_std_init": -0.5}


def compare(seed: int) -> dict:
    demos, out = played(TASK, expert(TASK), 5, seed), RUNS / "versus_imitation"
    shared = {"method": "gail", "task": TASK, "steps": STEPS, "seed": seed, "threads": THREADS}
    rows, times = {}, []
    for name, settings in (("ours", {}), ("ours from scratch", FROM_SCRATCH)):
        times.append(seconds(onlooker.recover, demos, out, force=True, settings=settings, **shared))
        rows[name] = {"steps_per_second": STEPS / times[-1], "score": score(TASK, out, seed)}
    onlooker.export(demos, "npz", out / "demos.npz", force=True)
    rows["imitation"] = run_rival("imitation", out / "demos.npz", max(times), seed, THREADS)
    return {**rows, "seconds": max(times)}


if __name__ == "__main__":
    run_cells("versus_imitation", {f"seed {seed}": partial(compare, seed) for seed in SEEDS})
