"""The peak memory of each command on Breakout, and of cloning a million stored frames.

python benchmarks/atari.py [PATTERN]

PPO and the clone take few epochs, which saves time and leaves their memory as it is. Breakout
repeats most of its frames, and a frame is stored once, so the million come from many_frames.py.
"""

import os
from functools import partial
from pathlib import Path

from tools import ONLOOKER, RUNS, command_cost, run_cells

import onlooker

TASK, OUT = "atari:Breakout", RUNS.resolve() / "atari"
PPO = "n_envs=8 n_steps=128 n_epochs=1 learning_rate=0.00025 ent_coef=0.01 stage_steps=8192"
TRAINING = ["--steps=100000", *(f"--set={each}" for each in PPO.split())]
COMMANDS = {
    "record": ["record", TASK, *TRAINING],
    "natgrad": ["recover", OUT / "record"],
    "train": ["train", TASK, "--reward", OUT / "natgrad", *TRAINING],
    "million": ["record", "many_frames:make", "--policy=many_frames:expert", "--episodes=1000"],
    "clone": ["recover", OUT / "million", "--method=bc", "--set=n_epochs=2"],
}


def measure(name: str) -> dict:
    cost = command_cost(ONLOOKER, *COMMANDS[name], "--out", OUT / name, "--force", "--threads=1")
    size = sum(file.stat().st_size for file in (OUT / name).rglob("*") if file.is_file())
    found = onlooker.inspect(OUT / name)
    result = {"peak_megabytes": cost["peak_megabytes"], "stored_megabytes": size / 2**20}
    if name == "clone":  # of at most 1,000
        result["return"] = onlooker.evaluate("many_frames:make", OUT / name, episodes=2)[
            "mean_return"
        ]
    return result | {"steps": found.get("steps")}


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)  # where the commands look for many_frames
    run_cells("atari", {name: partial(measure, name) for name in COMMANDS})
