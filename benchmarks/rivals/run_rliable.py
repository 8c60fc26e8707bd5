"""rliable's estimates and intervals for the scores in a file, as one line of JSON."""

import json
import sys

import numpy as np
from rliable import library, metrics

data, resamples = np.load(sys.argv[1]), int(sys.argv[2])
first, second = data["first"], data["second"]
np.random.seed(0)
found = {
    name: library.get_interval_estimates(
        {"x": first}, getattr(metrics, f"aggregate_{name}"), reps=resamples
    )
    for name in ("iqm", "mean", "median")
}
found["profile"] = library.create_performance_profile({"x": first}, data["thresholds"], reps=2000)
found["improvement"] = library.get_interval_estimates(
    {"x": (first, second)}, metrics.probability_of_improvement, reps=2000
)
shown = {k: {"value": v[0]["x"].tolist(), "interval": v[1]["x"].tolist()} for k, v in found.items()}
print(json.dumps(shown))
