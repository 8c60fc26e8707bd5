"""How often `recover` warns that a log holds no learning: on frozen policies, and on learners.

Twenty logs of each kind, five seeds on four tasks. They are short, at eight stages of 8,192 steps,
which makes learning harder to see than at the default budget. A frozen policy is the learner's
last one, recorded again with a learning rate of zero.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

from tools import save_result

import onlooker
from onlooker.irl.learners.ppo import PPO
from onlooker.irl.methods.from_learner.natgrad import NatGrad
from onlooker.irl.runtime import Runtime, limit_threads

LEARNER = PPO(stage_steps=8192)


class Frozen:
    """A learner that starts from `policy` and never moves."""

    n_envs, update_steps, steps_per_stage = LEARNER.n_envs, LEARNER.update_steps, 8192

    def __init__(self, policy: onlooker.Policy) -> None:
        self.policy = policy

    def start(self, task, runtime, init):
        return replace(LEARNER, learning_rate=0, n_epochs=1).start(task, runtime, self.policy)


def verdict(task: str, learner: object, seed: int, out: Path) -> dict:
    onlooker.record(
        task, out, learner=learner, features="generic", steps=65_536, seed=seed, threads=1
    )
    with limit_threads(1):
        found = (
            NatGrad().fit(replace(onlooker.load_demos(out), rewards=None), Runtime(seed)).summary
        )
    return {"warned": bool(found["warnings"]), "evidence": found["learning_evidence"]}


for task in ("Reacher-v5", "HalfCheetah-v5", "CartPole-v1", "Hopper-v5"):
    rows: dict[str, list] = {"learning": [], "frozen": []}
    for seed in range(1, 6):
        with tempfile.TemporaryDirectory() as scratch:
            real, still = Path(scratch, "learning"), Path(scratch, "frozen")
            rows["learning"].append(verdict(task, LEARNER, seed, real))
            rows["frozen"].append(
                verdict(task, Frozen(onlooker.load_policy(real)), seed + 5, still)
            )
    save_result("no_learning", task, rows)
