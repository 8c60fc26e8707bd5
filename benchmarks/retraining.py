"""Fresh agents on the frozen rewards from five episodes of an expert, and `gail` in hard settings.

    python benchmarks/retraining.py [PATTERN]

Seeds from 101 served for tuning. Each seed has episodes of its own.
"""

import sys
from functools import partial
from itertools import product
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
from agents import EXPERT_SEEDS, kept_policy, learner_log, played
from tools import RUNS, run_cells

import onlooker
from onlooker.irl.envs import batched

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from disc import DISC, disc_demos, round_the_disc

SEEDS = (11, 12, 13)
LATER_SEEDS = {"Walker2d-v5": (12, 13, 14), DISC: (13, 14, 15)}  # lower ones are for tuning
AIRL_SEED = 21  # a fourth
HOPPER, CHEETAH, LANDER = "Hopper-v5", "HalfCheetah-v5", "LunarLander-v3"
EXPERT_STEPS = {"Pendulum-v1": 1_000_000, "Acrobot-v1": 300_000, LANDER: 1_000_000}
TASKS = (*EXPERT_SEEDS, *EXPERT_STEPS, DISC)
SHORT_BUDGET = 300_000  # of the methods that stand beside `airl`
OUT = RUNS / "retraining"


def expert_of(task):
    if task == DISC:
        return lambda obs: round_the_disc(obs, 1)
    if task in EXPERT_SEEDS:
        return kept_policy(task, "expert")
    return learner_log(task, EXPERT_STEPS[task], 0)


def demos_of(task, seed):
    return disc_demos(seed=seed) if task == DISC else played(task, expert_of(task), 5, seed)


def score(task, policy, rival, seed, **settings):
    options = {"expert": rival, "episodes": 50, "seed": seed, "threads": 1, "settings": settings}
    return onlooker.evaluate(task, policy, **options)["normalized_score"]


def recovered(task, method, seed, name=None, demos=None, **options):
    out = OUT / f"{task.replace('/', '-')}-{name or method}-{seed}"
    options |= {"method": method, "task": task, "seed": seed, "threads": 1, "resume": True}
    return out, onlooker.recover(demos or demos_of(task, seed), out, **options)


def trained(task, reward, out, steps, seed, init=None, **settings):
    options = {"steps": steps, "seed": seed, "threads": 1, "resume": True, "settings": settings}
    onlooker.train(task, out, reward=reward, init=init, **options)
    return out


def fresh(task, method, seed):
    budget = {} if method == "airl" else {"steps": SHORT_BUDGET}
    reward, found = recovered(task, method, seed, features="generic", **budget)
    steps = 2_000_000 if task in EXPERT_SEEDS and not budget else 1_000_000
    agent = trained(task, reward, Path(f"{reward}-fresh"), steps, seed)
    return {
        "fresh": score(task, agent, expert_of(task), seed),
        "own_policy": score(task, reward, expert_of(task), seed),
        "verdict": found["verdict"],
        "tried": found["check"].get("tried"),
    }


def other_agents(task, seed):
    """On `fresh`'s reward: other seeds of PPO, shorter stages, and `airl`'s policy as a start."""
    reward, _ = recovered(task, "airl", seed, features="generic")
    variants = {f"again{other}": {"seed": other} for other in (seed + 1, seed + 2)}
    variants |= {"short": {"seed": seed, "n_steps": 256}, "init": {"seed": seed, "init": reward}}
    scores = {}
    for name, options in variants.items():
        agent = trained(task, reward, Path(f"{reward}-{name}"), 1_000_000, **options)
        scores[name] = score(task, agent, expert_of(task), seed)
    return scores


def with_heavier_torso(task):
    """The path of the task's model with 1.5 times the torso's mass and inertia."""
    env = gym.make(task).unwrapped
    spec, model = mujoco.MjSpec.from_file(env.fullpath), env.model
    spec.compiler.settotalmass = -1
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    factors = np.where(np.arange(model.nbody) == model.body("torso").id, 1.5, 1)
    for body in spec.bodies[1:]:
        old = model.body(body.name)
        body.explicitinertial, body.ipos, body.iquat = True, old.ipos, old.iquat
        body.mass, body.inertia = factors[old.id] * old.mass.item(), factors[old.id] * old.inertia
    spec.compile()
    OUT.mkdir(parents=True, exist_ok=True)
    (path := OUT.resolve() / f"{task}-heavy.xml").write_text(spec.to_xml())
    masses = mujoco.MjModel.from_xml_path(str(path)).body_mass
    np.testing.assert_allclose(masses, factors * model.body_mass, rtol=1e-4)
    return str(path)


def transfer(task, seed):
    """Shares of the oracle: of a fresh agent, and of the method's policy as it is."""
    batched._HONOURED.add("xml_file")  # other masses change nothing that a batch assumes
    heavy = {"env_kwargs": {"xml_file": with_heavier_torso(task)}}
    reward, _ = recovered(task, "airl", seed, features="generic")
    oracle = trained(task, "true", OUT / f"{task}-heavy-oracle-{seed}", 1_000_000, seed, **heavy)
    agent = trained(task, reward, Path(f"{reward}-heavy"), 1_000_000, seed, **heavy)
    options = {"episodes": 50, "stochastic": True, "seed": seed, "threads": 1, "settings": heavy}
    ours, kept = (onlooker.evaluate(task, x, expert=oracle, **options) for x in (agent, reward))
    shares = {"fresh": ours["normalized_score"], "own_policy": kept["normalized_score"]}
    return shares | {"oracle_return": ours["expert_return"]}


def off_policy(task, seed):
    settings = {"generator": "sac", "from_clone": False}
    out, _ = recovered(task, "gail", seed, "gail-sac", steps=294_912, settings=settings)
    return score(task, out, expert_of(task), seed)


def from_states(task, seed):
    whole = onlooker.load_demos(demos_of(task, seed))
    names = "next_observations", "terminated", "truncated"
    columns = {name: getattr(whole, name) for name in names}
    states = onlooker.Demos.from_arrays(whole.observations, **columns, task=task)
    out, _ = recovered(task, "gail", seed, "gail-states", states)
    return score(task, out, expert_of(task), seed)


if __name__ == "__main__":
    cells = {}
    for method, task in product(("airl", "maxent", "drex"), TASKS):
        seeds = LATER_SEEDS.get(task, SEEDS)
        for seed in (*seeds, AIRL_SEED) if method == "airl" else seeds[:1]:
            cells[f"{task} {method} {seed}"] = partial(fresh, task, method, seed)
    cells[f"{LANDER} others {AIRL_SEED}"] = partial(other_agents, LANDER, AIRL_SEED)
    for seed, task in product(SEEDS, (HOPPER, CHEETAH)):
        cells[f"{task} heavy {seed}"] = partial(transfer, task, seed)
        cells[f"{task} states {seed}"] = partial(from_states, task, seed)
    cells |= {f"{HOPPER} off-policy {seed}": partial(off_policy, HOPPER, seed) for seed in SEEDS}
    run_cells("retraining", cells)
