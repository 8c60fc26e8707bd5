"""A small run of each command that writes a folder, and a task and rewards that fail on request."""

import json
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import PendulumEnv

import onlooker

from .processes import as_flags

TASK, FAULTY = "Pendulum-v1", "trials.workloads:Faulty-v0"
STAGE, STAGES = 256, 24
PPO = {"n_envs": 4, "n_steps": 64, "n_epochs": 1, "net_arch": "16", "max_episode_steps": 20}
NAMES = ("record", "recover", "train", "offline", "import", "study")


def words_for(name: str, inputs: Path, stages: int = STAGES, task: str = TASK) -> list:
    """Without --out. What the command reads is made in `inputs`."""
    demos, steps = inputs / "demos", f"--steps={stages * STAGE}"
    onlooker.record(TASK, demos, steps=STAGES * STAGE, threads=1, resume=True, settings=PPO)
    if name == "import":
        onlooker.export(demos, "npz", inputs / "demos.npz", force=True)
        return [name, inputs / "demos.npz"]
    if name == "study":
        table = "".join(f"{key} = {json.dumps(value)}\n" for key, value in PPO.items())
        (inputs / "study.toml").write_text(
            f'tasks = ["{task}"]\nmethods = ["logprob"]\ncontrols = ["constant"]\nseeds = [1, 2]\n'
            f"steps = {stages * STAGE // 2}\nepisodes = 2\n[settings]\n{table}"
            "[method_settings.bc]\nn_epochs = 3\n"
        )
        return [name, inputs / "study.toml", "--workers=1"]
    small = {"net_arch": "16", "hyper_steps": 8, "model_steps": 10, "estimate_steps": 10}
    return {
        "record": [name, task, steps, *as_flags(PPO)],
        "train": [name, task, steps, *as_flags(PPO)],
        "recover": [name, demos, "--method=airl", "--task", task, steps, *as_flags(PPO)],
        "offline": [name, demos, "--method=bopah", f"--steps={stages * 25}", *as_flags(small)],
    }[name] + ["--threads=1"]


def _fault(count: int) -> str | None:
    """The variable FAULT says what goes wrong, once `count` is a few stages in."""
    return os.environ.get("FAULT") if count > 3 * STAGE else None


class Faulty(PendulumEnv):
    steps = 0

    def step(self, action):
        Faulty.steps += 1
        seen, reward, *rest = super().step(action)
        if (fault := _fault(Faulty.steps)) == "task raises":
            raise RuntimeError("a loose wire")
        spoiled = {name: np.nan if fault == f"{name} is NaN" else 1 for name in ("state", "pay")}
        return seen * spoiled["state"], reward * spoiled["pay"], *rest


def faulty_reward(observations, actions, next_observations, terminated, info):
    if (fault := _fault(Faulty.steps)) == "reward raises":
        raise RuntimeError("a loose wire")
    return observations[:, 0] * (np.nan if fault == "reward is NaN" else 1)


gym.register("Faulty-v0", Faulty, max_episode_steps=20)
