"""Small folders of every kind, and the values that each opens with.

python tests/released_files.py     writes those of a new format version to tests/released/
"""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
from gymnasium.spaces import flatdim
from quick import known_to

import onlooker
from onlooker.demos.files import FORMAT_VERSION
from onlooker.features.generic import Term
from onlooker.irl.learners import find_learner
from onlooker.irl.methods import find_method
from onlooker.irl.models.endings import Endings
from onlooker.irl.models.linear_reward import LinearReward
from onlooker.irl.models.progress_reward import ProgressReward
from onlooker.irl.models.residual_reward import ResidualReward
from onlooker.irl.models.reward import RewardInputs

RELEASED = Path(__file__).parent / "released"
PENDULUM, GRID, STAGE = "Pendulum-v1", "onlooker/Grid-v0", 32
TASKS = {"dqn": "CartPole-v1", "double-dqn": "onlooker/Navigation-v0", "pg": "onlooker/Graph-v0"}
TASKS |= {"spi": GRID}
TINY = {
    "n_envs": 2,
    "n_steps": 16,
    "stage_steps": STAGE,
    "batch_size": 16,
    "n_epochs": 1,
    "net_arch": "4",
    "train_freq": 16,
    "gradient_steps": 2,
    "learning_starts": 16,
    "buffer_size": 64,
    "memory_units": 2,
    "window": 2,
    "units": 4,
    "disc_units": 4,
    "snippet_steps": 4,
    "basis_size": 2,
}
SHORT = {"max_episode_steps": 8}
OWN = "released_networks:OwnReward", "released_networks:OwnPolicy"


def tiny(learner):
    return known_to(find_learner(learner)[1], TINY) | SHORT


def write():
    for learner in onlooker.list()["learners"]:
        task = TASKS.get(learner, PENDULUM)
        onlooker.train(
            task, f"train-{learner}", learner=learner, steps=STAGE, settings=tiny(learner)
        )
    onlooker.record(PENDULUM, "record", steps=4 * STAGE, settings=tiny("ppo"))
    onlooker.record(GRID, "record-grid", learner="spi", steps=2 * STAGE, settings=tiny("spi"))
    pixels = TASKS["double-dqn"]
    onlooker.record(pixels, "record-pixels", policy="train-double-dqn", episodes=1, settings=SHORT)
    onlooker.record("Hopper-v5", "record-features", steps=STAGE, settings=tiny("ppo"))
    onlooker.export("record", "npz", "export.npz")
    onlooker.import_demos("export.npz", "import")
    for method in ("bc", "natgrad", "maxent", "trex", "airl", "logprob", "lfl-tabular"):
        kind = find_method(method)[1]
        played = {"task": PENDULUM, "steps": STAGE} if kind.needs.simulator else {}
        demos = "record-grid" if kind.needs.tabular else "record"
        options = {"method": method, "settings": known_to(kind, TINY), **played}
        onlooker.recover(demos, f"recover-{method}", **options)
    onlooker.record(pixels, "record-frames", steps=4 * STAGE, settings=tiny("ppo"))
    for method, own in {"natgrad": {"code_steps": 2, "code_size": 2}, "trex": {}}.items():
        settings = known_to(find_method(method)[1], TINY) | own
        onlooker.recover(
            "record-frames", f"recover-{method}-frames", method=method, settings=settings
        )
    write_own_parts()
    write_checked()
    write_retrained()
    small = {"net_arch": "4", "n_critics": 2, "n_centers": 2}
    onlooker.offline("record", "offline", method="bopah", steps=5, settings=small)

    shared = {**tiny("ppo"), "bc.net_arch": "4"}
    onlooker.run(PENDULUM, "run", methods="bc", steps=STAGE, episodes=2, settings=shared)
    table = "".join(f"{name} = {json.dumps(value)}\n" for name, value in tiny("ppo").items())
    Path("study.toml").write_text(
        f'tasks = ["{PENDULUM}"]\nmethods = []\ncontrols = []\nsteps = {STAGE}\nepisodes = 2\n'
        f'[settings]\n{table}[method_settings.bc]\nnet_arch = "4"\n'
    )
    onlooker.study("study.toml", "study", workers=1)


def write_own_parts():
    """A user's networks, outside algorithms, and a reward that values endings."""
    own = {"reward_net": OWN[0], "reward_net_kwargs": {"scale": 2}, "policy_net": OWN[1]}
    shared = {name: TINY[name] for name in ("n_envs", "n_steps", "stage_steps", "batch_size")}
    options = {"method": "airl", "task": PENDULUM, "steps": STAGE, "settings": shared | own}
    onlooker.recover("record", "recover-own-networks", **options)
    settings = shared | SHORT | {"policy_net": OWN[1]}
    onlooker.train(PENDULUM, "train-own-network", steps=STAGE, settings=settings)
    replay = {name: TINY[name] for name in ("train_freq", "learning_starts", "buffer_size")}
    for name, settings in {
        "TQC": replay | {"policy_kwargs": {"net_arch": [4], "n_quantiles": 3}},
        "RecurrentPPO": {"n_steps": 16, "policy_kwargs": {"net_arch": [4], "lstm_hidden_size": 2}},
    }.items():
        settings |= {"n_envs": 2, "stage_steps": STAGE, "batch_size": 16, **SHORT}
        options = {"learner": f"sb3_contrib:{name}", "steps": STAGE, "settings": settings}
        onlooker.train(PENDULUM, f"train-{name}", **options)
    onlooker.record("CartPole-v1", "record-endings", steps=4 * STAGE, settings=shared)
    settings = known_to(find_method("trex")[1], TINY) | {"endings": "good"}
    onlooker.recover("record-endings", "recover-endings", method="trex", settings=settings)


class Repaired:
    """Gives what natgrad's repair can: wide terms, endings and a network."""

    needs = onlooker.Needs()

    def fit(self, demos, runtime):
        terms = [Term("gap", 0, other=1, shape="near", radius=0.5), Term("product", 0, other=2)]
        formula = LinearReward(RewardInputs.of(demos), terms, np.array([1, -0.3]))
        formula.set_endings(Endings.everywhere(2.0))
        clone = onlooker.load_policy("recover-bc")
        return onlooker.Recovery(reward=ResidualReward(formula, clone, 3.0, -1.0), clone=clone)


def write_checked():
    onlooker.recover("record", "recover-repaired", method=Repaired())
    onlooker.check("recover-repaired", "record", out="check")
    write_analyses()


def write_analyses():
    onlooker.compare("recover-repaired", "true", demos="record", out="comparison")
    onlooker.explain("recover-repaired", "record", out="explanation", settings={"max_curves": 2})


class OfProgress:
    """Gives what airl's repair can where there is a goal."""

    needs = onlooker.Needs()

    def fit(self, demos, runtime):
        reward = ProgressReward(onlooker.load_reward("recover-guided").base, 2.0)
        reward.set_endings(Endings.everywhere(1.0))
        return onlooker.Recovery(reward=reward, clone=onlooker.load_policy("recover-bc"))


def write_retrained():
    settings = known_to(find_method("airl")[1], TINY) | {"refit_networks": 1, "check": False}
    options = {"method": "airl", "task": PENDULUM, "steps": STAGE, "settings": settings}
    onlooker.recover("record", "recover-guided", **options)
    onlooker.recover("record", "recover-progress", method=OfProgress())
    for head in ("mixture", "flow"):
        settings = {"head": head, "net_arch": "4", "n_epochs": 1}
        onlooker.recover("record", f"recover-{head}", method="bc", settings=settings)
    settings = known_to(find_method("density")[1], TINY) | {"check": False}
    options |= {"method": "density", "settings": settings}
    onlooker.recover("record", "recover-density", **options)


def values(path):
    """What a user gets from `path`, as JSON. It must not depend on chance or on a default."""
    found = onlooker.inspect(path)
    kept = {key: found[key] for key in ("kind", "settings", "finished") if key in found}
    if found["kind"] in ("run", "study"):
        groups = onlooker.report(path)["groups"]
        return kept | {"returns": {a["name"]: a["mean_return"] for a in groups[0]["agents"]}}
    if found["kind"] in ("comparison", "explanation"):
        onlooker.report(path)
        results = json.loads((path / "results.json").read_text())
        rows = results.get("pairs") or results["inputs"]
        return kept | {"numbers": [row.get("epic", row.get("importance")) for row in rows]}
    if found["kind"] == "demos":
        columns = onlooker.load_demos(path).columns()
        kept["columns"] = {name: fingerprint(column) for name, column in columns.items()}
    if any(path.rglob("policy.safetensors")):
        policy = onlooker.load_policy(path, network=OWN)
        seen = ramp(flatdim(policy.observation_space))
        actions = policy.actor()(seen, np.ones(len(seen), bool))
        kept["actions"] = actions.tolist()
    if found.get("has_reward"):
        reward = onlooker.load_reward(path, network=OWN)
        rewards = reward(seen, actions, seen[::-1], np.arange(len(seen)) == 0)
        kept["rewards"] = rewards.tolist()
    return kept


def ramp(width):
    return (np.arange(3 * width, dtype=np.float32).reshape(3, width) * 0.37) % 1


def fingerprint(column):
    flat = column.ravel().astype(float)
    return [*column.shape, float(flat @ np.cos(np.arange(len(flat))))]


if __name__ == "__main__":
    folder = (RELEASED / str(FORMAT_VERSION)).resolve()
    folder.mkdir(parents=True)
    with chdir(folder):
        write()
        stored = sorted(path for path in Path().iterdir() if path.suffix != ".toml")
        expected = {path.name: values(path) for path in stored}
    # `report` draws these again, and the paths of one machine mean nothing on another.
    for pattern in ("report.html", "curves.*", "results.csv", ".lock", "paper/*", "times.csv"):
        for file in folder.rglob(pattern):
            file.unlink()
    for leftover in folder.glob("study/.*"):
        shutil.rmtree(leftover)
    for file in folder.rglob("*.json"):
        file.write_text(file.read_text().replace(f"{folder}/", ""))
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in expected.items())
    (folder / "values.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
