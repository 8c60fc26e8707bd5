"""The peak memory of each command on Breakout, and of cloning a million stored frames.

python benchmarks/atari.py [PATTERN]

PPO takes one epoch an update, which saves time and leaves its memory as it is.
"""

from functools import partial

from tools import ONLOOKER, RUNS, command_cost, run_cells

import onlooker

TASK, OUT = "atari:Breakout", RUNS / "atari"
PPO = "n_envs=8 n_steps=128 n_epochs=1 learning_rate=0.00025 ent_coef=0.01 stage_steps=8192"
TRAINING = ["--steps=100000", *(f"--set={each}" for each in PPO.split())]
COMMANDS = {
    "record": ["record", TASK, *TRAINING],
    "natgrad": ["recover", OUT / "record"],
    "train": ["train", TASK, "--reward", OUT / "natgrad", *TRAINING],
    "play": ["record", TASK, "--policy", OUT / "record", "--episodes=5000", "--stochastic"],
    "clone": ["recover", OUT / "play", "--method=bc", "--set=n_epochs=16"],
}


def measure(name: str) -> dict:
    cost = command_cost(ONLOOKER, *COMMANDS[name], "--out", OUT / name, "--force", "--threads=1")
    size = sum(file.stat().st_size for file in (OUT / name).rglob("*") if file.is_file())
    found = onlooker.inspect(OUT / name)
    return cost | {"stored_megabytes": size / 2**20, "steps": found.get("steps")}


if __name__ == "__main__":
    run_cells("atari", {name: partial(measure, name) for name in COMMANDS})
