"""Train imitation's GAIL for a time and print its steps and score. It runs in their environment.

    python run_imitation.py DATA.npz SECONDS SEED THREADS

Their Gymnasium has HalfCheetah-v4, whose model, observations and reward are those of v5.
"""

import json
import sys
import time
from contextlib import redirect_stdout
from importlib.resources import files

import numpy as np
import torch
from imitation.algorithms.adversarial.gail import GAIL
from imitation.data.types import Transitions
from imitation.policies.base import FeedForward32Policy, NormalizeFeaturesExtractor
from imitation.rewards.reward_nets import BasicRewardNet, NormalizedRewardNet
from imitation.util import logger
from imitation.util.networks import RunningNorm
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

TASK = "HalfCheetah-v4"
TUNED = "scripts/config/tuned_hps/gail_seals_half_cheetah_best_hp_eval.json"


def main(path: str, seconds: float, seed: int, threads: int) -> dict:
    torch.set_num_threads(threads)
    data, tuned = np.load(path), json.loads((files("imitation") / TUNED).read_text())
    demos = Transitions(
        obs=data["observations"],
        acts=data["actions"].clip(-1, 1),
        next_obs=data["next_observations"],
        dones=data["timeouts"],
        infos=np.array([{}] * len(data["actions"])),
    )
    envs = make_vec_env(TASK, 8, seed=seed)
    extractor = {"features_extractor_class": NormalizeFeaturesExtractor}
    settings = {"n_steps": tuned["rl"]["batch_size"] // envs.num_envs, **tuned["rl"]["rl_kwargs"]}
    ppo = PPO(FeedForward32Policy, envs, policy_kwargs=extractor, seed=seed, **settings)
    spaces = envs.observation_space, envs.action_space
    judge = BasicRewardNet(*spaces, normalize_input_layer=RunningNorm)
    sizes = tuned["algorithm_kwargs"]
    sizes["demo_batch_size"] = min(sizes["demo_batch_size"], len(demos))
    gail = GAIL(
        demonstrations=demos,
        venv=envs,
        gen_algo=ppo,
        reward_net=NormalizedRewardNet(judge, RunningNorm),
        custom_logger=logger.configure(format_strs=[]),
        **sizes,
    )
    start = time.perf_counter()
    while (spent := time.perf_counter() - start) < seconds:
        gail.train(gail.gen_train_timesteps)
    score, _ = evaluate_policy(ppo, make_vec_env(TASK, 10, seed=seed), 10)
    return {"steps_per_second": ppo.num_timesteps / spent, "score": float(score)}


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        result = main(sys.argv[1], float(sys.argv[2]), *map(int, sys.argv[3:]))
    print(json.dumps(result))
