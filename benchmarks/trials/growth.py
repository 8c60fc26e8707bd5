"""Each command's time and memory at ten times the data, over those at the usual size.

Imports are left out of both. `run` starts from a tenth of the usual steps; `study` grows in seeds.
"""

import json
import resource
import time
from collections.abc import Iterator
from pathlib import Path

from .processes import Child, command

TASK = "HalfCheetah-v5"


def measure(folder: Path, steps: int = 327_680) -> dict:
    costs: dict[str, list] = {}
    for factor in (1, 10):
        for name, words in _commands(folder / str(factor), factor, factor * steps):
            ending = Child(_measured, words).wait(3600)
            ending.check()
            costs.setdefault(name, []).append(json.loads(ending.printed.splitlines()[-1]))
    return {
        name: {
            **{f"{key} ratio": large[key] / usual[key] for key in usual},
            **{key: [usual[key], large[key]] for key in usual},
        }
        for name, (usual, large) in costs.items()
    }


def _commands(folder: Path, factor: int, steps: int) -> Iterator[tuple[str, list]]:
    folder.mkdir()
    demos, reward, policy = folder / "demos", folder / "reward", folder / "policy"
    bopah = ["--method=bopah", "--steps=1000", "--set=estimator=none", "--set=model_steps=500"]
    yield "record", ["record", TASK, "--steps", steps, "--out", demos]
    yield "inspect", ["inspect", demos]
    yield "recover", ["recover", demos, "--out", reward]
    yield "train", ["train", TASK, "--steps", steps, "--reward", reward, "--out", folder / "agent"]
    yield "evaluate", ["evaluate", TASK, demos, "--episodes", 20 * factor]
    yield "offline", ["offline", demos, *bopah, "--out", policy]
    yield "check", ["check", reward, "--demos", demos]
    yield "compare", ["compare", reward, "true", "--demos", demos]
    yield "explain", ["explain", reward, "--demos", demos]
    yield "estimate", ["estimate", policy, "--demos", demos, "--set=estimate_steps=500"]
    yield "export", ["export", demos, "--format=d4rl", "--out", folder / "demos.hdf5"]
    yield "import", ["import", folder / "demos.hdf5", "--out", folder / "imported"]
    short = ["--steps", steps // 10, "--method=natgrad", "--episodes=2", "--set=check=false"]
    yield "run", ["run", TASK, *short, "--out", folder / "run"]
    (folder / "study.toml").write_text(
        f'tasks = ["{TASK}"]\nmethods = []\ncontrols = []\nepisodes = 2\nsteps = 16384\n'
        f"seeds = {list(range(2 * factor))}"
    )
    yield "study", ["study", folder / "study.toml", "--out", folder / "study"]
    yield "report", ["report", folder / "study"]


def _measured(words: list) -> None:
    def peak() -> float:
        whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
        return max(resource.getrusage(each).ru_maxrss for each in whose) / 1024

    start, before = time.perf_counter(), peak()
    try:
        command(words)
    except SystemExit as ending:
        if ending.code:
            raise
    print(json.dumps({"seconds": time.perf_counter() - start, "megabytes": peak() - before}))
