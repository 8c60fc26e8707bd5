"""What recording, recovering and studies cost in time and memory. Run it on an idle machine.

python benchmarks/costs.py overhead|memory|recovery|workers
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from tools import ONLOOKER, RUNS, command_cost, save_result, seconds

import onlooker

STAGE = 16_384
SHORT, LONG = RUNS / "costs" / "short", RUNS / "costs" / "long"


def overhead(folder: Path) -> dict:
    """Time beside plain training. Reacher has the cheapest steps and the most features."""
    task, shared = "Reacher-v5", {"steps": 4 * STAGE, "force": True}
    onlooker.record(task, folder / "demos", **shared)
    train = partial(onlooker.train, task, folder / "agent", **shared)
    turns = {"plain": train, "record": partial(onlooker.record, task, folder / "again", **shared)}
    for method in ("natgrad", "lfl", "trex"):
        onlooker.recover(folder / "demos", folder / method, method=method)
        turns[f"train on {method}"] = partial(train, reward=folder / method)
    times = np.array([[seconds(turn) for turn in turns.values()] for _ in range(5)])
    ratios = times / times[:, :1]
    return {
        name: {"median": np.median(column), "all": column.tolist()}
        for name, column in zip(turns, ratios.T, strict=True)
    }


def memory(folder: Path) -> dict:
    """Peak memory of recording 20 stages and 200. `recovery` reads these recordings."""
    record = ONLOOKER, "record", "Reacher-v5", "--force", "--threads", 1, "--steps"
    return {
        steps: command_cost(*record, steps, "--out", out)["peak_megabytes"]
        for steps, out in ((20 * STAGE, SHORT), (200 * STAGE, LONG))
    }


def recovery(folder: Path) -> dict:
    """The whole `recover` command with generic features, beside Stable-Baselines3's steps."""
    from baselines import UPDATE_STEPS, sb3_ppo

    recover = ONLOOKER, "recover", "--features", "generic", "--force", "--out", folder / "reward"
    costs = {demos.name: command_cost(*recover, demos) for demos in (SHORT, LONG)}
    one_update = seconds(sb3_ppo("Reacher-v5", 0).learn, UPDATE_STEPS)
    return {
        **costs,
        "short_over_sb3": costs["short"]["seconds"] / (one_update * 20 * STAGE / UPDATE_STEPS),
        "long_over_short": costs["long"]["seconds"] / costs["short"]["seconds"],
    }


def workers(folder: Path) -> dict:
    """The whole `study` command on eight equal cells, with one worker and with two."""
    study = Path(__file__).parent / "studies" / "eight-cells.toml"
    times, numbers = {}, {}
    for count in (1, 2):
        out = folder / str(count)
        times[count] = command_cost(ONLOOKER, "study", study, "--out", out, "--workers", count)
        numbers[count] = json.loads((out / "results.json").read_text())["groups"]
    return {
        "seconds": {count: cost["seconds"] for count, cost in times.items()},
        "two_over_one": times[2]["seconds"] / times[1]["seconds"],
        "same_numbers": numbers[1] == numbers[2],
    }


if __name__ == "__main__":
    parts = {part.__name__: part for part in (overhead, memory, recovery, workers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    chosen = parser.parse_args().part
    with tempfile.TemporaryDirectory() as scratch:
        save_result("costs", chosen, parts[chosen](Path(scratch)))
