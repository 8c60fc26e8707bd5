"""How much of Hopper's gap does a practically perfect reward close?

Trains the observers of studies/main.toml, which must have been run into runs/main, on the true
reward without its control cost. That cost is about a thousandth of the reward.
"""

import json
import tempfile

import numpy as np
from tools import RUNS, save_result

import onlooker

TASK, STUDY = "Hopper-v5", RUNS / "main"


def twin_return(seed: int, clone: str) -> float:
    free = {"env_kwargs": {"ctrl_cost_weight": 0.0}}
    with tempfile.TemporaryDirectory() as out:
        onlooker.train(TASK, out, init=STUDY / clone, seed=seed, threads=1, settings=free)
        return onlooker.evaluate(TASK, out, stochastic=True, seed=seed, threads=1)["mean_return"]


groups = json.loads((STUDY / "results.json").read_text())["groups"]
agents = {a["name"]: a for group in groups if group["task"] == TASK for a in group["agents"]}
returns = [twin_return(cell["seed"], cell["folder"]) for cell in agents["clone"]["per_seed"]]
learner, oracle = (agents[name]["mean_return"] for name in ("learner", "oracle"))
gap = (np.mean(returns) - learner) / (oracle - learner)
save_result("hopper_twin", TASK, {"returns": returns, "gap_closed": gap})
