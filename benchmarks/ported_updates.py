"""The CPU time of each update that is stated in torch, over that of its hand-derived original.

    python benchmarks/ported_updates.py FOLDER [PATTERN]

FOLDER holds the package of release 0.1.0, as FOLDER/onlooker. The two releases take turns, each in
a process of its own with one thread, and the median of each one's turns counts. Networks and
batches have their default sizes.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from gymnasium import spaces
from tools import save_result

import onlooker
from onlooker.irl.envs.rollout import Runner
from onlooker.irl.envs.task import Task
from onlooker.irl.learners import find_learner
from onlooker.irl.offline import find_offline_method
from onlooker.irl.runtime import Runtime

TURNS = 5
BOX, DISCRETE = "Pendulum-v1", "CartPole-v1"

# Does some updates, and returns the CPU seconds of one.
Timer = Callable[[], float]


def cpu_seconds(function: Callable, *arguments: object) -> float:
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def learner_update(name: str, task_name: str, repeats: int = 4, **settings: object) -> Timer:
    """`advance` on one rollout that is collected once, so that the simulator takes no time."""
    learner, task = find_learner(name)[1](**settings), Task(task_name)
    agent = learner.start(task, Runtime(), None)
    with Runner(task, learner.n_envs, np.random.SeedSequence(0)) as runner:
        for _ in range(getattr(learner, "learning_starts", 0) // learner.update_steps + 1):
            rollout = agent.advance(runner, lambda each: each.true_rewards, 1.0)[0]
    obs = rollout.transitions.observations[: learner.n_envs]

    def collect(act: Callable, length: int) -> object:
        if hasattr(learner, "buffer_size"):  # which keeps what `act` chose
            for step in range(length):
                act(obs, step)
        return rollout

    still = SimpleNamespace(collect=collect, starts=np.ones(learner.n_envs, bool))

    def updates() -> None:
        for _ in range(repeats):
            agent.advance(still, lambda each: each.true_rewards, 1.0)

    return lambda: cpu_seconds(updates) / repeats / getattr(learner, "gradient_steps", 1)


def replay_step(name: str, task_name: str, **settings: object) -> Timer:
    """With so many gradient steps to an update that acting is no part of the time."""
    brief = {"train_freq": 1, "n_envs": 64, "learning_starts": 512, "gradient_steps": 60}
    return learner_update(name, task_name, 1, **brief, **settings)


def random_log(observation_space: spaces.Space, action_space: spaces.Space) -> onlooker.Demos:
    rows = np.arange(4000)
    observation_space.seed(0), action_space.seed(0)
    obs = [spaces.flatten(observation_space, observation_space.sample()) for _ in range(4001)]
    return onlooker.Demos(
        observations=np.array(obs[:-1], np.float32),
        actions=np.array([action_space.sample() for _ in rows]),
        next_observations=np.array(obs[1:], np.float32),
        rewards=np.random.default_rng(0).random(len(rows)),
        has_next=np.ones(len(rows), bool),
        terminated=np.zeros(len(rows), bool),
        truncated=rows % 100 == 99,
        episode=rows // 100,
        stage=rows // 1000,
        observation_space=observation_space,
        action_space=action_space,
    )


@cache
def log_of(kind: str) -> onlooker.Demos:
    if kind == BOX:
        return random_log(Task(BOX).observation_space, Task(BOX).action_space)
    states = spaces.Discrete(50) if kind == "tabular" else spaces.Box(-1, 1, (17,))
    return random_log(states, spaces.Box(-1, 1, (6,)) if kind == "Gaussian" else spaces.Discrete(4))


def offline_step(name: str, kind: str) -> Timer:
    method = find_offline_method(name)[1]()
    improver = method.start(method.problem(log_of(kind), 0), 100 if kind == "tabular" else 10**4, 0)
    return lambda: cpu_seconds(improver.advance, 0, 24) / 24


def method_step(name: str, counter: str, further: int, **settings: object) -> Timer:
    """What `recover` takes longer for each further step that the setting `counter` asks for."""

    def recover(count: int) -> None:
        task = {} if name == "trex" else {"task": BOX}
        with tempfile.TemporaryDirectory() as folder:
            options = {"method": name, "threads": 1, "settings": {**settings, counter: count}}
            onlooker.recover(log_of(BOX), Path(folder, "out"), **options, **task)

    return lambda: (cpu_seconds(recover, further + 1) - cpu_seconds(recover, 1)) / further


ONE_ROLLOUT = {"steps": 512, "stage_steps": 512, "n_envs": 8, "n_steps": 64, "from_clone": False}
UPDATES: dict[str, Callable[[], Timer]] = {
    **{
        f"{name}, {task}": partial(replay_step, name, task)
        for name in ("ddpg", "joint-ddpg", "recurrent-ddpg", "off-policy-ac", "replay-a2c")
        for task in (BOX, DISCRETE)
    },
    f"joint-ddpg alternating, {BOX}": partial(replay_step, "joint-ddpg", BOX, alternate=True),
    f"double-dqn, {DISCRETE}": partial(replay_step, "double-dqn", DISCRETE),
    **{f"pg, {task}": partial(learner_update, "pg", task) for task in (BOX, DISCRETE)},
    **{
        f"{name}, {kind}": partial(offline_step, name, kind)
        for name in ("klac", "bopah")
        for kind in ("Gaussian", "categorical")
    },
    "bopah, tabular": partial(offline_step, "bopah", "tabular"),
    **{
        f"{name} discriminator": partial(method_step, name, "disc_steps", 200, **ONE_ROLLOUT)
        for name in ("gail", "airl")
    },
    "trex": partial(method_step, "trex", "gradient_steps", 200, n_networks=1),
}


def serve() -> None:
    """Answer each name on the standard input with the seconds of one such update."""
    print(json.dumps(onlooker.__file__), flush=True)
    timers: dict[str, Timer] = {}
    for line in sys.stdin:
        if (name := line.strip()) not in timers:
            timers[name] = UPDATES[name]()
            timers[name]()  # which compiles and imports
        print(timers[name](), flush=True)


def start(**environment: str) -> subprocess.Popen:
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, __file__], env=os.environ | threads | environment, **pipes
    )


def ask(process: subprocess.Popen, name: str) -> float:
    print(name, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def compare(folder: Path, pattern: str) -> None:
    with (
        start(PYTHONPATH=str(folder), ONLOOKER_TIMED="1") as earlier,
        start(ONLOOKER_TIMED="1") as present,
    ):
        old, new = (Path(json.loads(each.stdout.readline())) for each in (earlier, present))
        if not old.is_relative_to(folder) or old == new:
            raise SystemExit(f"{folder} holds no earlier release as {folder / 'onlooker'}.")
        for name in filter(re.compile(pattern).search, UPDATES):
            turns = [[ask(each, name) for each in (earlier, present)] for _ in range(TURNS)]
            before, now = 1000 * np.median(turns, axis=0)
            result = {"earlier_ms": before, "present_ms": now, "ratio": now / before}
            save_result("ported_updates", name, result)


if __name__ == "__main__":
    if os.environ.get("ONLOOKER_TIMED"):
        serve()
    elif len(sys.argv) > 1:
        compare(Path(sys.argv[1]).resolve(), "".join(sys.argv[2:3]))
    else:
        raise SystemExit(__doc__)
