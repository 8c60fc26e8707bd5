"""Reading other people's files: public ones against their known figures, and a large one for speed.

    python benchmarks/formats.py files FOLDER
    python benchmarks/formats.py speed

FOLDER holds the files named in PUBLIC. Each part keeps the other's entry in results/formats.json.
"""

import argparse
import json
import os
import platform
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import onlooker

RESULTS = Path(__file__).parent / "results" / "formats.json"
# Name: its published figures, and the task in which a clone of it is scored.
PUBLIC: dict[str, tuple[dict[str, float], str | None]] = {
    # hill-a/stable-baselines, stable_baselines/gail/dataset/expert_pendulum.npz
    "sb2_expert_pendulum.npz": (
        {"episodes": 100, "steps": 20_000, "mean_return": -149.87},
        "Pendulum-v1",
    ),
    # HumanCompatibleAI/imitation, tests/testdata/expert_models/cartpole_0/rollouts/final.npz
    "imitation_cartpole_final.npz": (
        {"episodes": 57, "steps": 26_964, "mean_return": 473.05},
        "CartPole-v1",
    ),
    # ikostrikov/pytorch-a2c-ppo-acktr-gail, gail_experts/trajs_reacher.h5
    "gail_trajs_reacher.h5": ({"episodes": 53, "steps": 2_650, "mean_return": -3.921}, None),
    # uidilr/gail_ppo_tf, trajectory/
    "csv_cartpole": ({"steps": 3_997}, None),
}
SEEDS = (0, 1, 2)
EPISODES = 50
STEPS = 1_000_000


def files(folder: Path) -> dict[str, Any]:
    results = {}
    for name, (published, task) in PUBLIC.items():
        summary = onlooker.inspect(folder / name)
        found = {key: summary[key] for key in ("format", "episodes", "steps", "mean_return")}
        found["matches"] = all(abs(found[key] - value) <= 0.005 for key, value in published.items())
        if task:
            found["bc_normalized_scores"] = [clone_score(folder / name, task, s) for s in SEEDS]
        results[name] = found
    return results


def clone_score(path: Path, task: str, seed: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        onlooker.recover(path, out, method="bc", task=task, seed=seed, threads=1)
        scores = onlooker.evaluate(task, out, expert=path, episodes=EPISODES, seed=seed, threads=1)
    return scores["normalized_score"]


def speed() -> dict[str, Any]:
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, has_next in (("with_next_observations", True), ("without", False)):
            path = Path(folder) / f"{name}.hdf5"
            size = write_hopper_shaped(path, has_next)
            plain, ours = seconds(read_arrays, path), seconds(onlooker.load_demos, path)
            tracemalloc.start()
            onlooker.load_demos(path)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            results[name] = {
                "h5py_seconds": plain,
                "seconds": ours,
                "allowed_seconds": 2 * plain + 1,
                "array_megabytes": size / 1e6,
                "peak_over_arrays": peak / size,
            }
    return results


def write_hopper_shaped(path: Path, has_next: bool) -> int:
    """Random numbers in Hopper's shapes, uncompressed so that h5py is at its fastest."""
    rng = np.random.default_rng(0)
    seen = rng.standard_normal((STEPS + 1, 11), np.float32)
    arrays = {
        "observations": seen[:-1],
        "actions": rng.standard_normal((STEPS, 3), np.float32).clip(-1, 1),
        "rewards": rng.standard_normal(STEPS, np.float32),
        "terminals": rng.random(STEPS) < 0.002,
        "timeouts": np.arange(STEPS) % 1000 == 999,
        **({"next_observations": seen[1:]} if has_next else {}),
    }
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return sum(array.nbytes for array in arrays.values())


def read_arrays(path: Path) -> list[np.ndarray]:
    with h5py.File(path) as file:
        return [dataset[...] for dataset in file.values()]


def seconds(read: Callable[[Path], object], path: Path) -> float:
    """The median of three reads."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        read(path)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    parts.add_parser("files").add_argument("folder", type=Path)
    parts.add_parser("speed")
    arguments = parser.parse_args()
    found = files(arguments.folder) if arguments.part == "files" else speed()
    found["hardware"] = f"{os.cpu_count()} cores, {platform.machine()}"
    earlier = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.write_text(json.dumps({**earlier, arguments.part: found}, indent=1) + "\n")
    print(json.dumps(found, indent=1))


if __name__ == "__main__":
    main()
