"""Steps a second of the bare simulator, our PPO, Stable-Baselines3's and SBX's.

All take one update of 32 × 1,024 steps in turn, several times over, on all cores. Run it on an
otherwise idle machine. SBX takes part if it is installed (`pip install sbx-rl`).

    python benchmarks/speed.py [--alone] [TASK...]

With --alone only the simulator and our PPO run, and the result is kept under the name of the matrix
kernels that OpenBLAS uses, which the variable OPENBLAS_CORETYPE chooses.
LunarLander needs Box2D. Acrobot stands for a task that is written in plain Python.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import gymnasium as gym
import numpy as np
import torch
from baselines import N_ENVS, OURS, SHARED, UPDATE_STEPS, normalized_envs, sb3_ppo
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv
from threadpoolctl import threadpool_info
from tools import save_result, seconds

from onlooker.irl.envs.rollout import Runner
from onlooker.irl.envs.task import Task
from onlooker.irl.learners.ppo import PPO
from onlooker.irl.runtime import Runtime, available_cores, limit_threads

BATCHED = "Reacher Hopper HalfCheetah Walker2d Swimmer Ant Humanoid Pusher"
BATCHED += " InvertedPendulum InvertedDoublePendulum"
TASKS = [*(f"{name}-v5" for name in BATCHED.split()), "LunarLander-v3", "Acrobot-v1"]
REPEATS = 3
CORES = available_cores()
VECTOR_ENVS = {
    "DummyVecEnv": DummyVecEnv,
    "SubprocVecEnv": partial(SubprocVecEnv, start_method="fork"),
}


class Ours:
    def __init__(self, task: str) -> None:
        played = Task(task)
        self.agent = PPO(**OURS).start(played, Runtime(0, CORES), None)
        self.runner = Runner(played, N_ENVS, np.random.SeedSequence(0), CORES, steps=10**6)
        self.parts = {"rollout": 0.0, "epochs": 0.0}
        self.runner.collect = self._timed("rollout", self.runner.collect)
        self.agent._learn = self._timed("epochs", self.agent._learn)

    def update(self) -> None:
        with limit_threads(1):
            self.agent.advance(self.runner, lambda rollout: rollout.true_rewards, 1.0)

    def simulator(self) -> Callable[[], None]:
        """The limit: `Batch.step` alone, replaying the states and controls of a rollout."""
        envs, policy, states = self.runner._envs, self.agent.policy, []
        if not hasattr(envs, "batch"):
            return partial(bare_copies, self.runner.task.name)
        space = self.runner.task.action_space
        sample = policy.actor(stochastic=True, seed=0)

        def act(observations: np.ndarray, _: int) -> np.ndarray:
            actions = sample(observations, self.runner.starts)
            envs.ctrl[:] = actions.clip(space.low, space.high)
            states.append(envs.batch.state.copy())
            return actions

        self.runner.collect(act, SHARED["n_steps"])

        def replay() -> None:
            now = envs.batch.state.copy()
            for state in states:
                envs.batch.state[:] = state
                envs.batch.step(nstep=envs.env.frame_skip)
            envs.batch.state[:] = now

        return replay

    def _timed(self, part: str, function: Callable) -> Callable:
        def timed(*arguments):
            start = time.perf_counter()
            result = function(*arguments)
            self.parts[part] += time.perf_counter() - start
            return result

        return timed


def random_steps(task: str, steps: int) -> None:
    with gym.make(task, disable_env_checker=True) as env:
        actions = [env.action_space.sample() for _ in range(256)]
        env.reset(seed=0)
        for step in range(steps):
            if any(env.step(actions[step % 256])[2:4]):
                env.reset()


def bare_copies(task: str) -> None:
    """The limit of a task that is not batched: one process a core, with no policy."""
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        pool.map(partial(random_steps, task), [UPDATE_STEPS // CORES] * CORES)


def sb3_update(model, threads: int, steps: int = UPDATE_STEPS) -> None:
    torch.set_num_threads(threads)
    model.learn(steps, reset_num_timesteps=False)


def best_sb3_setup(task: str) -> tuple[str, int]:
    """By short updates with the same work per step."""
    times = {}
    for name, vector_env in VECTOR_ENVS.items():
        model = sb3_ppo(task, 0, vector_env, n_steps=64)
        sb3_update(model, 1, 1)
        for threads in sorted({1, CORES}):
            times[name, threads] = min(seconds(sb3_update, model, threads, 1) for _ in range(2))
        model.env.close()
    return min(times, key=times.get)


def measure(task: str, vector_env: str, threads: int, sb3, sbx_envs) -> dict:
    ours = Ours(task)
    turns = {"ours": ours.update} | ({"sb3": partial(sb3_update, sb3, threads)} if sb3 else {})
    if sbx_envs:
        from sbx import PPO as SBXPPO

        turns["sbx"] = partial(sb3_update, SBXPPO("MlpPolicy", sbx_envs, seed=0, **SHARED), 1)
    for name in turns.keys() - {"sb3"}:  # which compile
        turns[name]()
    times = {name: [] for name in ("limit", *turns)}
    parts = []
    for _ in range(REPEATS):
        times["limit"].append(seconds(ours.simulator()))
        ours.parts = dict.fromkeys(ours.parts, 0.0)
        for name, update in turns.items():
            times[name].append(seconds(update))
        parts.append(ours.parts.copy())
    ours.runner.close()
    rates = {name: UPDATE_STEPS / np.array(each) for name, each in times.items()}
    total, limit = sum(times["ours"]), sum(times["limit"])
    rollout, epochs = (sum(part[name] for part in parts) for name in ("rollout", "epochs"))
    return {
        "sb3_setup": sb3 and f"{vector_env}, {threads} threads",
        "steps_per_second": {name: each.round().tolist() for name, each in rates.items()},
        "ours_over": {
            name: np.median(rates["ours"] / rates[name]) for name in rates if name != "ours"
        },
        "shares_of_our_time": {
            "simulator": limit / total,
            "acting": (rollout - limit) / total,
            "epochs": epochs / total,
            "advantages": 1 - (rollout + epochs) / total,
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--alone", action="store_true")
    if (given := parser.parse_args()).alone:
        kernels = next(x["architecture"] for x in threadpool_info() if "architecture" in x)
        for task in given.tasks:
            save_result("speed", f"{task}, {kernels}", measure(task, "", 0, None, None))
        return
    # Worker processes are forked before JAX starts its threads.
    prepared = {}
    for task in given.tasks:
        name, threads = best_sb3_setup(task)
        vector_env = VECTOR_ENVS[name]
        prepared[task] = (
            name,
            threads,
            sb3_ppo(task, 0, vector_env),
            find_spec("sbx") and normalized_envs(task, 0, vector_env),
        )
    for task, setup in prepared.items():
        save_result("speed", task, measure(task, *setup))


if __name__ == "__main__":
    main()
