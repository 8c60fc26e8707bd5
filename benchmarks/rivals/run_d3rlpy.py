"""Train one of d3rlpy's algorithms and print its speed and score. It runs in their environment.

python run_d3rlpy.py TASK DATA.npz td3-bc|iql STEPS SEED
"""

import json
import sys
import time
from contextlib import redirect_stdout

import d3rlpy
import gymnasium as gym
import numpy as np
import torch
from d3rlpy.models.encoders import VectorEncoderFactory

CONFIGS = {"td3-bc": d3rlpy.algos.TD3PlusBCConfig, "iql": d3rlpy.algos.IQLConfig}


def main(task: str, path: str, name: str, steps: int, seed: int) -> dict:
    torch.set_num_threads(1)
    d3rlpy.seed(seed)
    data = np.load(path)
    dataset = d3rlpy.dataset.MDPDataset(
        data["observations"],
        data["actions"].clip(-1, 1),
        data["rewards"],
        data["terminals"],
        data["timeouts"] & ~data["terminals"],
    )
    layers = VectorEncoderFactory([128, 128])  # our sizes; their defaults are wider and slower
    scaler = d3rlpy.preprocessing.ReturnBasedRewardScaler(multiplier=1000.0)  # as in IQL's paper
    of_iql = {"value_encoder_factory": layers, "reward_scaler": scaler} if name == "iql" else {}
    algorithm = CONFIGS[name](
        **of_iql,
        batch_size=256,
        actor_encoder_factory=layers,
        critic_encoder_factory=layers,
        observation_scaler=d3rlpy.preprocessing.StandardObservationScaler(),
    ).create(device="cpu:0")
    times = []
    algorithm.fit(
        dataset,
        steps,
        n_steps_per_epoch=steps,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        show_progress=False,
        callback=lambda *_: times.append(time.perf_counter()),
    )
    env = gym.make(task)
    env.reset(seed=seed)
    return {
        "steps_per_second": (len(times) - 1) / (times[-1] - times[0]),
        "score": d3rlpy.metrics.evaluate_qlearning_with_environment(algorithm, env, n_trials=50),
        "version": d3rlpy.__version__,
    }


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        result = main(*sys.argv[1:4], *map(int, sys.argv[4:]))
    print(json.dumps(result))
