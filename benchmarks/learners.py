"""Does each learner learn? Scores of the final policy with deterministic actions, on three seeds.

    python benchmarks/learners.py [WORD]

WORD keeps the rows whose task or learner holds it. Finished trainings are kept in runs/learners.
Budgets are the whole stages that fit into 150,000 and 50,000 steps.
"""

import sys
from pathlib import Path

import numpy as np
from tools import RUNS, save_result

import onlooker
from onlooker.irl.envs.task import Task
from onlooker.irl.runtime import Runtime
from onlooker.irl.scoring.returns import run_episodes

STAGE, SEEDS, EPISODES = 16_384, (1, 2, 3), 100
ON_CARTPOLE = "trgppo pg a2c trpo off-policy-ac replay-a2c dqn double-dqn ddpg"
ON_PENDULUM = "ddpg joint-ddpg recurrent-ddpg sac td3"
FOR_PIXELS = {"gamma": 0.9, "batch_size": 64, "learning_rate": 0.002}
ROWS = [
    *(("CartPole-v1", learner, 9, {}) for learner in ON_CARTPOLE.split()),
    *(("Pendulum-v1", learner, 3, {}) for learner in ON_PENDULUM.split()),
    ("onlooker/Memory-v0", "recurrent-ddpg", 1, {}),
    ("onlooker/Memory-v0", "recurrent-ppo", 2, {}),
    ("onlooker/Memory-v0", "ddpg", 1, {}),
    ("onlooker/Graph-v0", "ppo", 3, {"n_steps": 128}),
    ("onlooker/Navigation-v0", "double-dqn", 4, FOR_PIXELS),
]


def returns(task: str, learner: str, stages: int, settings: dict, seed: int) -> np.ndarray:
    out = RUNS / "learners" / f"{task.split('/')[-1]}-{learner}-{seed}"
    shared = {"seed": seed, "threads": 1, "resume": True, "settings": settings}
    onlooker.train(task, out, learner=learner, steps=stages * STAGE, **shared)
    return scored(task, out, seed)


def scored(task: str, policy: Path, seed: int) -> np.ndarray:
    actor = onlooker.load_policy(policy).actor()
    return run_episodes(Task(task), actor, EPISODES, Runtime(seed)).returns


if __name__ == "__main__":
    for task, learner, stages, settings in ROWS:
        if "".join(sys.argv[1:]) in (key := f"{task}, {learner}"):
            found = np.array([returns(task, learner, stages, settings, seed) for seed in SEEDS])
            row = {"steps": stages * STAGE, "scores": found.mean(axis=1).tolist()}
            if task.startswith("onlooker/"):
                row["successes"] = (found > 0).mean(axis=1).tolist()
            save_result("learners", key, row)
