"""Our aggregates beside rliable's, on random scores of 6 tasks and 10 seeds.

python -m venv runs/rliable && runs/rliable/bin/pip install rliable 'pandas<3'
python benchmarks/versus_rliable.py
"""

import numpy as np
from tools import RUNS, run_rival, save_result

from onlooker.irl.scoring import aggregates

RESAMPLES = 10_000

if __name__ == "__main__":
    rng = np.random.default_rng(1)
    first, second = rng.uniform(0, 1, (2, 6, 1)) + 0.2 * rng.standard_t(4, (2, 6, 10))
    thresholds = np.linspace(0, 1.2, 7)
    RUNS.mkdir(exist_ok=True)
    np.savez(file := RUNS / "rliable.npz", first=first.T, second=second.T, thresholds=thresholds)
    theirs = run_rival("rliable", file, RESAMPLES)
    ours = aggregates.aggregates(list(first), RESAMPLES)
    ours["profile"] = aggregates.performance_profile(list(first), thresholds, RESAMPLES)
    ours["improvement"] = aggregates.probability_of_improvement([*first], [*second], RESAMPLES)
    for name, found in ours.items():
        apart = {x: np.abs(np.ravel(found[x]) - np.ravel(theirs[name][x])).max() for x in found}
        save_result("versus_rliable", name, {"ours": found, "largest_difference": apart})
