"""Exact BOPAH beside plain model-based RL and cloning, on random decision processes.

    python benchmarks/random_mdps.py [QUALITY]

Each has 50 states, 4 actions, 4 successors a pair and one goal, with γ = 0.95. The behaviour
policy's value lies QUALITY (0.5 or 0.9) of the way from a uniform policy's to the best. Rewards and
the behaviour policy are known; the dynamics are counted. Returns are scaled so that the behaviour
policy has 0 and the best policy 1. Finished processes are kept in runs/random_mdps.
"""

import sys

import numpy as np
from scipy.optimize import brentq
from tools import RUNS, save_result

from onlooker.irl.models.soft_mdp import log_normalized
from onlooker.irl.offline.tabular import GREEDY, CrossValidation, Model, solve

STATES, ACTIONS, SUCCESSORS, GAMMA, LENGTH = 50, 4, 4, 0.95, 50
SIZES = (10, 20, 50, 100, 200, 500, 1000, 2000)
SEEDS = range(1, 201)
UNIFORM = log_normalized(np.zeros((STATES, ACTIONS)))


def best(model: Model) -> tuple[np.ndarray, np.ndarray]:
    return solve(model, UNIFORM, np.full(STATES, GREEDY))


def random_model(rng: np.random.Generator) -> Model:
    """The goal pays 1 and ends the episode. It is the hardest state to reach from the start."""
    dynamics = np.zeros((STATES, ACTIONS, STATES))
    for row in dynamics.reshape(-1, STATES):
        row[rng.choice(STATES, SUCCESSORS, replace=False)] = rng.dirichlet(np.ones(SUCCESSORS))
    models = [
        Model(dynamics * (1 - goal)[:, None, None], np.tile(goal, (ACTIONS, 1)).T, start, GAMMA)
        for start in np.eye(STATES)[:1]
        for goal in np.eye(STATES)[1:]
    ]
    values = np.array([model.value(best(model)[0]) for model in models])
    return models[np.where(values > GAMMA**LENGTH, values, np.inf).argmin()]


def behaviour(model: Model, quality: float, rng: np.random.Generator) -> np.ndarray:
    """A softened best policy with random tastes, so that its likeliest action can be wrong."""
    policy, values = best(model)
    tastes = rng.standard_normal(values.shape)
    wanted = quality * model.value(policy) + (1 - quality) * model.value(UNIFORM)

    def softened(log_sharpness: float) -> np.ndarray:
        sharpness = np.exp(log_sharpness)
        return log_normalized(sharpness * values + min(sharpness, 1) * tastes)

    return softened(brentq(lambda x: model.value(softened(x)) - wanted, -10, 15))


def play(model: Model, log_policy: np.ndarray, episodes: int, rng: np.random.Generator):
    """Counts of (state, action, next state) in each of two folds. The last next state ends it."""
    ending = 1 - model.dynamics.sum(axis=2, keepdims=True)
    onward = np.concatenate([model.dynamics, ending], axis=2).cumsum(axis=2)
    counts = np.zeros((2, *onward.shape))
    folds, states = np.arange(episodes) % 2, np.zeros(episodes, int)
    for _ in range(LENGTH):
        actions = (log_policy[states] + rng.gumbel(size=(len(states), ACTIONS))).argmax(axis=1)
        next_states = (onward[states, actions] > rng.random((len(states), 1))).argmax(axis=1)
        np.add.at(counts, (folds, states, actions, next_states), 1)
        folds, states = folds[next_states < STATES], next_states[next_states < STATES]
    return counts


def counted(model: Model, counts: np.ndarray) -> Model:
    return model._replace(dynamics=counts[..., :-1] / counts.sum(axis=2, keepdims=True).clip(1))


def trial(seed: int, quality: float) -> np.ndarray:
    """Scaled returns of bopah, model-based RL and cloning, at each size."""
    rng = np.random.default_rng(seed)
    model = random_model(rng)
    log_behaviour = behaviour(model, quality, rng)
    low, high = model.value(log_behaviour), model.value(best(model)[0])
    values = []
    for episodes in SIZES:
        counts = play(model, log_behaviour, episodes, rng)
        folds = counted(model, counts[0]), counted(model, counts[1])
        search = CrossValidation(folds, log_behaviour, episodes, per_state=True)
        search.climb()
        both = counted(model, counts.sum(axis=0))
        cloned = log_normalized(np.log(counts.sum(axis=(0, 3)) + 1e-9))
        values.append(
            [model.value(each) for each in (search.log_policy(both), best(both)[0], cloned)]
        )
    return (np.array(values) - low) / (high - low)


def kept_trial(seed: int, quality: float) -> np.ndarray:
    path = RUNS / "random_mdps" / f"{quality}-{seed}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, trial(seed, quality))
    return np.load(path)


def summary(trials: np.ndarray) -> dict:
    """The mean and the mean of the worst 5%, and the bootstrap error of bopah's lead in each."""

    def metrics(sample: np.ndarray) -> np.ndarray:
        return np.stack([sample.mean(axis=0), np.sort(sample, axis=0)[: len(sample) // 20].mean(0)])

    draws = np.random.default_rng(0).integers(len(trials), size=(1000, len(trials)))
    resampled = np.array([metrics(trials[draw]) for draw in draws])
    errors = (resampled[..., 0] - resampled[..., 1]).std(axis=0)
    names = ("bopah", "model_based", "cloning", "error_of_lead")
    return {"episodes": SIZES} | {
        kind: dict(zip(names, [*table.T.tolist(), error.tolist()], strict=True))
        for kind, table, error in zip(("mean", "worst"), metrics(trials), errors, strict=True)
    }


if __name__ == "__main__":
    for quality in [float(word) for word in sys.argv[1:]] or (0.5, 0.9):
        trials = np.array([kept_trial(seed, quality) for seed in SEEDS])
        save_result("random_mdps", f"quality {quality}", summary(trials))
