"""The share of the oracle that an observer reaches on a reward recovered from pictures.

python benchmarks/pixels.py [PATTERN]
"""

from functools import partial

from tools import RUNS, run_cells

import onlooker
from onlooker.irl.envs.actors import random_actor
from onlooker.irl.scoring.returns import run_episodes

TASKS, SEEDS, METHODS = ("Rooms", "Catch"), (1, 2, 3), ("natgrad",)
STEPS, EPISODES = 98_304, 200
PPO = {"n_steps": 128, "stage_steps": 8192, "n_epochs": 4, "gamma": 0.95, "ent_coef": 0.01}


def measure(name: str, method: str, seed: int, settings: dict | None = None) -> dict:
    task, folder = onlooker.Task(f"pixel_tasks:{name}-v0"), RUNS / "pixels" / f"{name}-{seed}"
    shared = {"seed": seed, "threads": 1, "resume": True}

    def mean_return(actor) -> float:
        return run_episodes(task, actor, EPISODES, onlooker.Runtime(seed)).returns.mean()

    def trained(label: str, reward) -> float:
        options = shared | {"seed": seed + 1000, "steps": STEPS, "settings": PPO}
        onlooker.train(task, folder / label, reward=reward, **options)
        return mean_return(onlooker.load_policy(folder / label).actor(True, seed))

    onlooker.record(task, folder / "log", steps=STEPS, settings=PPO, **shared)
    own = ({"gamma": PPO["gamma"]} if method == "natgrad" else {}) | (settings or {})
    found = onlooker.recover(folder / "log", folder / method, method=method, settings=own, **shared)
    observer, oracle = trained(f"on-{method}", folder / method), trained("oracle", "true")
    random = mean_return(random_actor(task.action_space, seed))
    returns = {"observer": observer, "oracle": oracle, "random": random}
    returns["learner"] = mean_return(onlooker.load_policy(folder / "log").actor(True, seed))
    share = (observer - random) / (oracle - random)
    return {"share": share, **returns, "correlation": found["segment_correlation"]}


if __name__ == "__main__":
    choices = [(task, method, seed) for task in TASKS for seed in SEEDS for method in METHODS]
    run_cells("pixels", {"{}, {}, seed {}".format(*x): partial(measure, *x) for x in choices})
