"""Stable-Baselines3's PPO and the settings at which ours is compared with it."""

from typing import Any

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

N_ENVS = 32
SHARED: dict[str, Any] = {
    "n_steps": 1024,
    "batch_size": 1024,
    "n_epochs": 10,
    "learning_rate": 1e-3,
    "gamma": 0.99,
    "gae_lambda": 0.95,
    "clip_range": 0.2,
    "ent_coef": 0.0,
    "max_grad_norm": 0.5,
}
# What Stable-Baselines3 does by default, in our names.
OURS: dict[str, Any] = {
    **SHARED,
    "n_envs": N_ENVS,
    "log_std_init": 0.0,
    "decay_learning_rate": False,
    "decay_clip_range": False,
}
UPDATE_STEPS = N_ENVS * SHARED["n_steps"]


def normalized_envs(task: str, seed: int, vec_env_cls: Any = DummyVecEnv) -> VecNormalize:
    return VecNormalize(make_vec_env(task, N_ENVS, seed=seed, vec_env_cls=vec_env_cls))


def sb3_ppo(task: str, seed: int, vec_env_cls: Any = DummyVecEnv, **changes: Any) -> PPO:
    envs = normalized_envs(task, seed, vec_env_cls)
    return PPO("MlpPolicy", envs, seed=seed, device="cpu", **{**SHARED, **changes})
