"""Input past each stated limit. It must be refused by name, within caps on memory and time."""

import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from gymnasium import spaces

import onlooker

from .processes import Child, cap_memory, command
from .samples import huge_hdf5, huge_npz, npz

SECONDS, GIGABYTES = 60, 2


class Wide(gym.Env):
    observation_space = spaces.Discrete(600)
    action_space = spaces.MultiDiscrete([100, 100, 100])

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, False, {}


gym.register("Wide-v0", Wide, max_episode_steps=10)


def exceed_all(folder: Path) -> dict:
    trials = _trials(folder)
    for words, cause in trials.values():
        Child(command, words, _cap).wait(SECONDS).check(cause)
        assert not (folder / "out").exists()
    return {"seconds": SECONDS, "gigabytes": GIGABYTES, "refused": list(trials)}


def _cap() -> None:
    cap_memory(GIGABYTES)


def _trials(folder: Path) -> dict[str, tuple[list, str]]:
    folder.mkdir(exist_ok=True)
    out = ["--out", folder / "out"]
    huge_hdf5(folder / "huge.hdf5")
    huge_npz(folder / "huge.npz")
    for name, size in (("huge.csv", 5 * 10**9), ("huge.toml", 10**6 + 1)):
        with (folder / name).open("wb") as file:
            file.truncate(size)  # sparse, so it takes no room
    zeros = np.zeros(10**6, np.float32)
    pq.write_table(pa.table({"obs_0": zeros, "action": zeros}), folder / "table.parquet")
    (folder / "cells.toml").write_text(f'tasks = ["Pendulum-v1"]\nseeds = {list(range(2001))}')
    with zipfile.ZipFile(folder / "agent.zip", "w") as archive:
        archive.writestr("data", "{}")
        archive.writestr("policy.pth", "")
        archive.getinfo("policy.pth").file_size = 2**31
    finite = {"observation_space": spaces.Discrete(600), "action_space": spaces.Discrete(4)}
    stages = np.arange(40) // 10
    demos = onlooker.Demos.from_arrays(np.arange(40), stages, stage=stages, **finite)
    onlooker.import_demos(demos, folder / "finite")
    npz(
        folder / "states.npz",
        {"observations": np.zeros(4 * 10**6, np.uint8), "actions": zeros.repeat(4)},
    )

    rows = np.random.default_rng(0).random((40, 10_001), np.float32)
    npz(folder / "wide.npz", {"observations": rows, "actions": rows[:, :1], "stages": stages})

    with (folder / "pairs.csv").open("wb") as file:
        file.truncate(2**26 + 1)
    (folder / "sweep.toml").write_text(
        'tasks = ["Pendulum-v1"]\n[sweep]\n'
        + "".join(f"{name} = {list(range(1, 101))}\n" for name in ("n_epochs", "n_envs", "steps"))
    )
    labelled = ["--method=preferences", f"--set=comparisons={folder / 'pairs.csv'}"]

    record, wide = ["record", *out, "--threads=1"], "trials.limits:Wide-v0"
    too_much = "above the limit"
    return {
        **{n: (["inspect", folder / n], too_much) for n in ("huge.hdf5", "huge.npz", "huge.csv")},
        "Parquet": (["inspect", folder / "table.parquet", "--set=max_gigabytes=0.001"], too_much),
        "one-hot rows": (["inspect", folder / "states.npz", "--task", wide], too_much),
        "a study's file": (["study", folder / "huge.toml", *out], "over 1,000,000 bytes"),
        "a study's cells": (["study", folder / "cells.toml", *out], "at most 2,000"),
        "a sweep's cells": (["study", folder / "sweep.toml", *out], "at most 2,000"),
        "comparisons": (["recover", folder / "finite", *labelled, *out], "larger than 64 MB"),
        "rewards to compare": (["compare", *["true"] * 13, "--demos", folder / "finite"], "to 12"),
        "a zip's weights": (["inspect", folder / "agent.zip"], "over 1 GB"),
        "replay": ([*record, "Pendulum-v1", "--learner=ddpg", "--set=buffer_size=1e10"], "16 GB"),
        "combined actions": ([*record, wide, "--learner=double-dqn"], "at most 4,096"),
        "wide observations": (["recover", folder / "wide.npz", *out], "limit of 10,000"),
        "lfl-tabular": (["recover", folder / "finite", "--method=lfl-tabular", *out], "1,500"),
    }
