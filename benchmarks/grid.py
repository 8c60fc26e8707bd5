"""On the grid, what is an observer worth that saw 1,000 steps of each of four policies?

python benchmarks/grid.py
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import onlooker
from onlooker.demos.folders import versions
from onlooker.irl.envs.grid import DYNAMICS, GRID, REWARDS, START
from onlooker.irl.learners.spi import SPI
from onlooker.irl.methods.from_learner.lfl_tabular import TabularLfL, action_counts
from onlooker.irl.methods.lfl_exact import exact_reward
from onlooker.irl.models.soft_mdp import SoftMDP
from onlooker.irl.models.tabular import policy_table
from onlooker.irl.scoring.intervals import mean_interval
from onlooker.irl.scoring.starc import starc_distance
from onlooker.irl.settings import as_json

SEEDS = range(1, 21)  # the method's settings were chosen on seeds from 101 on
STAGES = 4
TARGET = 5.0
LEARNER = SPI()
MDP = SoftMDP(DYNAMICS, LEARNER.gamma, LEARNER.alpha)
RESULTS = Path(__file__).parent / "results" / "grid.json"


def value(log_policy: np.ndarray) -> float:
    """The true, entropy-regularised value of the start."""
    return float(MDP.values(REWARDS, log_policy)[START])


def observer(reward: np.ndarray) -> dict[str, float]:
    """The agent that `train --learner spi` converges to on this reward."""
    distance = starc_distance(reward, REWARDS, DYNAMICS, MDP.gamma)
    return {"value": value(MDP.plan(reward)), "starc": distance}


def one_seed(seed: int, folder: Path) -> dict[str, dict[str, float]]:
    demos, recovered = folder / "demos", folder / "recovered"
    steps = STAGES * LEARNER.stage_steps
    onlooker.record(GRID, demos, learner=LEARNER, steps=steps, seed=seed, threads=1)
    onlooker.recover(demos, recovered, method="lfl-tabular", seed=seed, threads=1)
    clone = policy_table(onlooker.load_policy(recovered))
    smoothed = action_counts(onlooker.load_demos(demos)) + 1
    counted_policies = np.log(smoothed / smoothed.sum(axis=2, keepdims=True))
    return {
        "oracle": observer(REWARDS),
        "lfl-tabular": observer(onlooker.load_reward(recovered).table),
        "learner": {"value": value(policy_table(onlooker.load_policy(demos)))},
        "clone": {"value": value(clone)},
        "clone's log-probability": observer(clone),
        "exact lfl on smoothed counts": observer(exact_reward(MDP, counted_policies)),
        "constant": observer(np.ones_like(REWARDS)),
    }


def summarized(values: list[float]) -> dict[str, Any]:
    return {
        "mean": np.mean(values),
        "std": np.std(values, ddof=1),
        "interval": mean_interval(values),
        "per_seed": np.round(values, 4).tolist(),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        seeds = [one_seed(seed, Path(folder) / str(seed)) for seed in SEEDS]
    agents = {
        name: {metric: summarized([seed[name][metric] for seed in seeds]) for metric in metrics}
        for name, metrics in seeds[0].items()
    }
    result = {
        "seeds": list(SEEDS),
        "stages": STAGES,
        "learner_settings": as_json(LEARNER),
        "method_settings": as_json(TabularLfL()),
        "versions": versions(),
        "target": TARGET,
        "met": bool(agents["lfl-tabular"]["value"]["mean"] >= TARGET),
        "agents": agents,
    }
    RESULTS.write_text(json.dumps(result, indent=1) + "\n")
    for name, metrics in agents.items():
        values = metrics["value"]
        starc = f"  STARC {metrics['starc']['mean']:.2f}" if "starc" in metrics else ""
        print(
            f"{name:<30}{values['mean']:7.2f} ± {values['std']:5.2f}"
            f"  from {min(values['per_seed']):6.2f} to {max(values['per_seed']):6.2f}{starc}"
        )


if __name__ == "__main__":
    main()
