"""A small run of each command that writes a folder, and a task and rewards that fail on request."""

import json
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import PendulumEnv
from toys import SLOPE, SMALL_PPO

import onlooker

from .processes import as_flags

TASK, FAULTY = "Pendulum-v1", "trials.workloads:Faulty-v0"
STAGE, STAGES = 256, 24
PPO = {"n_envs": 4, "n_steps": 64, "n_epochs": 1, "net_arch": "16", "max_episode_steps": 20}
NAMES = ("record", "recover", "train", "offline", "import", "study", "run", "check", "compare")
NAMES += ("explain", "frames", "repair", "preferences", "td3-bc", "sweep")
_AGENT = {name: value for name, value in PPO.items() if name != "max_episode_steps"}
_SHORT = {"max_episode_steps": PPO["max_episode_steps"]}


def words_for(name: str, inputs: Path, stages: int = STAGES, task: str = TASK) -> list:
    """Without --out. What the command reads is made in `inputs`."""
    demos, steps = inputs / "demos", f"--steps={stages * STAGE}"
    onlooker.record(TASK, demos, steps=STAGES * STAGE, threads=1, resume=True, settings=PPO)
    if name == "import":
        onlooker.export(demos, "npz", inputs / "demos.npz", force=True)
        return [name, inputs / "demos.npz"]
    if name in ("study", "sweep"):
        return ["study", _study_file(inputs, task, stages, name == "sweep"), "--workers=1"]
    reward = inputs / "reward"
    if name in ("check", "repair"):  # which train no agent for a log that shows no learning
        demos, task, slow = inputs / "learning", SLOPE, {"n_steps": 512, "learning_rate": 1e-3}
        onlooker.record(
            task, demos, steps=24_576, threads=1, resume=True, settings=SMALL_PPO | slow
        )
    if name in ("check", "compare", "explain"):
        onlooker.recover(demos, reward, threads=1, resume=True)
    if name in ("compare", "explain"):
        return [name, reward, *["true"] * (name == "compare"), "--demos", demos]
    if name == "run":  # on two threads, so that its jobs go to other processes
        return [name, task, steps, "--method=logprob", "--episodes=2", *as_flags(PPO)]
    gradient_steps, in_task = f"--steps={stages * 25}", ["--task", task]
    small = {"net_arch": "16", "estimate_steps": 10}
    checking = as_flags({"check_steps": stages * STAGE, "check_agent": json.dumps(_AGENT)})
    asking = {"labeller": "true", "n_comparisons": 24, "rounds": 4, "segment_steps": 5}
    asking |= {"gradient_steps": 20, "rollout_steps": STAGE, "generator_kwargs": json.dumps(_AGENT)}
    return {
        "record": [name, task, steps, *as_flags(PPO)],
        "frames": ["record", "onlooker/Navigation-v0", steps, *as_flags(PPO)],
        "train": [name, task, steps, *as_flags(PPO)],
        "recover": [name, demos, "--method=airl", *in_task, steps, *as_flags(PPO)],
        "repair": ["recover", demos, *in_task, *checking],
        "check": [name, reward, "--demos", demos, *in_task, *checking],
        "preferences": [
            *("recover", demos, "--method=preferences", *in_task, steps),
            *as_flags(asking | _SHORT),
        ],
        "offline": [
            *(name, demos, "--method=bopah", gradient_steps),
            *as_flags(small | {"hyper_steps": 8, "model_steps": 10}),
        ],
        "td3-bc": ["offline", demos, "--method=td3-bc", gradient_steps, *as_flags(small)],
    }[name] + ["--threads=1"]


def again(words: list) -> str:
    """The flag that repeats a command in its folder. Those that take seconds keep no part."""
    return "--force" if words[0] in ("compare", "explain") else "--resume"


def _study_file(inputs: Path, task: str, stages: int, sweeps: bool) -> Path:
    table = "".join(f"{key} = {json.dumps(value)}\n" for key, value in PPO.items())
    (file := inputs / f"{'sweep' if sweeps else 'study'}.toml").write_text(
        f'tasks = ["{task}"]\nmethods = ["logprob"]\ncontrols = ["constant"]\nseeds = [1, 2]\n'
        f"steps = {stages * STAGE // 2}\nepisodes = 2\n[settings]\n{table}"
        "[method_settings.bc]\nn_epochs = 3\n"
        + '[sweep]\n"observer.steps" = [256, 512]\n"env_kwargs.g" = [5.0]\n'
        * sweeps
    )
    return file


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
