"""Settings with which any learner or method learns a toy task in about a second."""

from toys import SMALL_CRITICS, SMALL_PPO

import onlooker
from onlooker.irl.learners import find_learner
from onlooker.irl.methods import find_method
from onlooker.irl.offline import find_offline_method
from onlooker.irl.settings import names

LEARNER = {
    "n_envs": 4,
    "stage_steps": 512,
    "n_steps": 32,
    "train_freq": 16,
    "gradient_steps": 6,
    "learning_starts": 128,
    "batch_size": 64,
    "n_epochs": 4,
    "learning_rate": 0.02,
    "target_kl": 0.05,
    "n_critic_updates": 1,
    "gamma": 0.1,
    "net_arch": "16",
    "window": 2,
    "memory_units": 4,
}
METHOD = {
    **SMALL_PPO,
    "steps": 2048,
    "gradient_steps": 100,
    "fit_rounds": 3,
    "folds": 2,
    "refit_networks": 1,
    "rounds": 2,
    "noise_levels": 3,
    "snippet_steps": 5,
    "from_clone": False,
}
PREFERENCES = {
    "labeller": "true",
    "n_comparisons": 60,
    "rounds": 2,
    "segment_steps": 3,
    "gradient_steps": 60,
    "units": 16,
    "learning_rate": 0.01,
    "rollout_steps": 256,
}


def known_to(kind, settings):
    return {name: value for name, value in settings.items() if name in names(kind)}


def quick(name, **changes):
    own = known_to(find_learner(name)[1], LEARNER)
    if name.endswith(("ddpg", "-ac")):  # an actor that follows a raw critic must not outrun it
        own |= {"learning_rate": 0.005, "activation": "relu"}
        own |= {"gradient_steps": 8 if "recurrent" in name else 24}
    return own | changes


def quick_method(name):
    own = known_to(find_method(name)[1], METHOD)
    if name == "sqil":
        return {"steps": 2048, "gamma": 0.1, "generator_kwargs": quick("sac")}
    if name in ("density", "preferences"):
        own = {"steps": 2048, "generator_kwargs": {**SMALL_PPO, "stage_steps": 512}}
        return own | (PREFERENCES if name == "preferences" else {})
    return {key: value for key, value in own.items() if key != "n_epochs" or "n_steps" in own}


def quick_offline(name):
    short = SMALL_CRITICS | {"model_steps": 50, "hyper_steps": 20}
    return known_to(find_offline_method(name)[1], short) | {"estimator": "none"}


def train(task, out, name, steps=2048, **options):
    options = {"settings": quick(name), **options}
    return onlooker.train(task, out, learner=name, steps=steps, threads=1, **options)


def score(task, policy, **options):
    return onlooker.evaluate(task, policy, episodes=20, threads=1, **options)["mean_return"]
