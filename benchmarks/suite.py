"""The figures of docs/suite.md, from the held-out half of suite/suite.toml.

    python benchmarks/suite.py study      natgrad on SEEDS, then logel and trex on the last
    python benchmarks/suite.py cut        natgrad on each log, cut at half of its progress
    python benchmarks/suite.py verdicts   the check of more rewards, spoiled ones among them
    python benchmarks/suite.py seeds      how far five seeds of `recover` agree
    python benchmarks/suite.py costs DIR  time and memory, beside the package in DIR/onlooker
    python benchmarks/suite.py show       the tables, and docs/verdicts.png

Each fills in what results/suite.json lacks. All but the first need the study's recordings.
"""

import json
import os
import re
import sys
import tomllib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import combinations, product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from tools import RESULTS, RUNS, command_cost, save_result

import onlooker
from onlooker.features.generic import Term
from onlooker.irl.methods.from_learner.natgrad import NatGrad
from onlooker.irl.methods.from_learner.term_advantages import ValueBasis, term_advantages
from onlooker.irl.methods.stages import comparable_stages, finer_stages
from onlooker.irl.models.linear_reward import LinearReward
from onlooker.irl.models.normalizer import Normalizer
from onlooker.irl.runtime import limit_threads

SUITE = Path(__file__).parent / "suite" / "suite.toml"
SCRATCH = RUNS / "suite-rewards"
SEEDS = 5, 6, 7  # lower ones are for tuning
*FEWER_SEEDS, LAST = SEEDS  # the last seed's logs also give the rewards of other methods
# Their agents train in seconds, so they can carry many rewards.
QUICK = "Courier|Battery|Cruise|Acrobot|InvertedDoublePendulum"
OTHER_REWARDS = (
    "log alone",
    "lfl",
    "logprob",
    "negated",
    "main term lost",
    "weights off",
    "constant off",
)
EXPERT_METHODS, EXPERT_STEPS = ("drex", "airl", "maxent"), 262_144

HEAD, *BLOCKS = SUITE.read_text().split("[[tasks]]\n")
SPEC = tomllib.loads(SUITE.read_text())
NAMES = [task["name"] for task in SPEC["tasks"]]
FIRST_HELD_OUT = next(i + 1 for i, block in enumerate(BLOCKS) if "# The held-out half." in block)
TASKS = {task["name"]: task for task in SPEC["tasks"][FIRST_HELD_OUT:]}


def results():
    path = RESULTS / "suite.json"
    return json.loads(path.read_text()) if path.exists() else {}


def study():
    """A pattern on the command line chooses among these parts."""
    parts = {
        **{f"natgrad-{seed}": (list(TASKS), ["natgrad"], [seed]) for seed in SEEDS},
        "lander": (["LunarLander"], ["natgrad"], FEWER_SEEDS),
        "others": (list(TASKS), ["logel", "trex"], [LAST]),
    }
    for part, (names, methods, seeds) in parts.items():
        if not re.fullmatch(sys.argv[2] if sys.argv[2:] else ".*", part):
            continue
        text = re.sub(r"(?m)^methods = .*", f"methods = {json.dumps(methods)}", HEAD)
        text = re.sub(r"(?m)^seeds = .*", f"seeds = {seeds}", text)
        for name in names:
            is_checked = methods == ["natgrad"] or re.match(QUICK, name)
            text += "[[tasks]]\n" + "settings.check = false\n" * (not is_checked)
            text += BLOCKS[NAMES.index(name)]
        (file := RUNS / f"suite-{part}.toml").write_text(text)
        out = RUNS / "suite"
        found = onlooker.study(file, out, workers=int(os.environ.get("WORKERS", 2)))
        for name, group in zip(names, found["groups"], strict=True):
            for agent in group["agents"]:
                for entry in agent["per_seed"]:
                    method = agent["name"].removesuffix(" (generic)")
                    save_result("suite", f"{name}/{entry['seed']}/{method}", row_of(entry, out))
        for failure in found["failures"]:
            print("Failed:", failure)


def row_of(entry, out):
    row = {"return": entry["mean_return"], "share": entry.get("share_of_oracle")}
    if entry["folder"] and "/record-" in entry["folder"]:
        row["folder"] = f"{out.name}/{entry['folder']}"
    if entry["verdict"] not in (None, "unchecked"):
        found = onlooker.inspect(onlooker.inspect(out / entry["folder"])["settings"]["reward"])
        row |= {"verdict": found["verdict"], "reason": found["reasons"][0]}
        row["formula"] = found.get("in_words")
        row["simulator_steps"] = found["check"].get("simulator_steps", 0) / found["steps"]
    return row


def folder_of(name, seed=LAST):
    return RUNS / results()[f"{name}/{seed}/learner"]["folder"]


def log_of(name, seed=LAST):
    return onlooker.load_demos(folder_of(name, seed))


def share_of(name, seed, value):
    low, high = (
        results()[f"{name}/{seed}/{row}"]["return"] for row in ("random actions", "oracle")
    )
    return (value - low) / (high - low)


def observed(name, seed, reward, folder):
    """The share of the oracle of an observer like the study's."""
    task, common = TASKS[name], {"seed": seed, "threads": 1}
    steps, settings = task.get("observer_steps", task["steps"]), SPEC["observer"]["settings"]
    trained = onlooker.train(
        task["task"], folder, reward=reward, steps=steps, settings=settings, resume=True, **common
    )
    played = onlooker.evaluate(
        task["task"], trained["out"], episodes=SPEC["episodes"], stochastic=True, **common
    )
    return share_of(name, seed, played["mean_return"])


def cut(name, seed):
    """The log ends with the first 2,048 steps in which the learner is halfway, and has 8,192."""
    demos = finer_stages(log_of(name, seed), 2048)
    finished = demos.ended & np.isin(demos.episode, demos.episode[demos.ended])
    when = demos.stage[finished][np.argsort(demos.episode[finished])]
    shares = share_of(name, seed, demos.episode_sums(demos.rewards))
    order = np.argsort(when, kind="stable")
    recent = np.convolve(
        shares[order], np.ones(16) / 16, "valid"
    )  # one episode of each environment
    halfway = np.argmax(recent >= recent[-len(recent) // 10 :].mean() / 2)
    last = max(when[order][halfway + 15], 3)
    learner = recent[np.searchsorted(when[order], last, "right") - 16]
    short, folder = demos.select(demos.stage <= last), SCRATCH / f"{name}-{seed}-cut"
    task = TASKS[name]["task"]
    found = onlooker.recover(short, folder, task=task, seed=seed, threads=1, force=True)
    share = observed(name, seed, folder, folder.with_name(folder.name + "-agent"))
    return {"steps": short.steps, "learner": learner, "share": share, "verdict": found["verdict"]}


def spoiled(reward, how, demos):
    terms, weights, endings = list(reward.terms), reward.weights.copy(), reward.endings
    rng = np.random.default_rng(len(terms))
    if how == "negated":
        weights, endings = -weights, endings and endings.scaled(-1, 0)
    elif how == "main term lost":
        weights[:1], endings = 0, None
    elif how == "weights off":
        weights *= np.exp(1.5 * rng.standard_normal(len(weights)))
    else:
        values = reward.values(demos.transitions(), demos.actions, None)
        size = 2 * np.abs(values).mean() + 2 * values[~demos.terminated].std()
        # Against the endings' own sense: survival is punished, and finishing is.
        sense = -1 if values[~demos.terminated].mean() > 0 else 1
        terms, weights = [*terms, Term("alive")], np.append(weights, sense * size)
    changed = LinearReward(reward.inputs, terms, weights)
    changed.endings = endings
    return changed


def verdict(name, how):
    demos, task = log_of(name), TASKS[name]["task"]
    folder = SCRATCH / f"{name}-{how}"
    method = how if how in ("lfl", "logprob") else "natgrad"
    source = folder if method != "natgrad" else SCRATCH / f"{name}-seed-0"
    onlooker.recover(demos, source, method=method, threads=1, resume=True)
    reward = onlooker.load_reward(source)
    if method == "natgrad" and how != "log alone":
        reward = spoiled(reward, how, demos)
    found = onlooker.check(reward, demos, task=task, seed=1, threads=1)
    share = observed(name, LAST, reward, folder.with_name(folder.name + "-agent"))
    return {"share": share, "verdict": found["verdict"], "reason": found["reasons"][0]}


def expert_verdict(name, method):
    """The log's last stage serves as the expert's episodes."""
    demos, task, folder = log_of(name), TASKS[name]["task"], SCRATCH / f"{name}-{method}"
    steps = {} if method == "drex" else {"steps": EXPERT_STEPS}
    found = onlooker.recover(
        demos, folder, method=method, task=task, threads=1, resume=True, **steps
    )
    share = observed(name, LAST, folder, folder.with_name(folder.name + "-agent"))
    return {"share": share, "verdict": found["verdict"], "reason": found["reasons"][0]}


def verdicts():
    quick = [name for name in TASKS if re.match(QUICK, name)]
    cells = {
        f"{name}/{LAST}/{how}": (verdict, name, how) for how, name in product(OTHER_REWARDS, quick)
    }
    for method, name in product(EXPERT_METHODS, QUICK.split("|")):
        cells[f"{name}/{LAST}/{method}"] = expert_verdict, name, method
    fill(cells)


class Rewards:
    """As `term_advantages` takes its terms."""

    def __init__(self, rewards):
        self.terms = rewards

    def values(self, stage):
        columns = [each.values(stage.transitions(), stage.actions, None) for each in self.terms]
        return np.column_stack(columns).astype(np.float32)

    def narrowed(self, stage):
        return stage


def agreement(name):
    """Correlations of GAE advantages under converged critics, over the log's steps."""
    demos, rewards = log_of(name), []
    for seed in range(5):
        folder = SCRATCH / f"{name}-seed-{seed}"
        if seed:  # without the clone, which takes a third of the time and plays no part here
            with limit_threads(1):
                bare = replace(demos, rewards=None)
                rewards.append(NatGrad().fit(bare, onlooker.Runtime(seed, 1)).reward)
        else:
            onlooker.recover(demos, folder, threads=1, resume=True)
            rewards.append(onlooker.load_reward(folder))
    basis = ValueBasis(Normalizer.fit(demos.observations), 64, 0)
    stages = comparable_stages(demos, 8192, 8)
    with limit_threads(1):
        found = term_advantages(stages, Rewards(rewards), basis, 0.99, 0.95, 1e-4, sweeps=16)
        correlations = np.nan_to_num(np.corrcoef(np.vstack([each for _, each in found]).T))
    pairs = [correlations[pair] for pair in combinations(range(5), 2)]
    return {"mean": np.mean(pairs), "least": min(pairs)}


def costs():
    """The two packages take turns. Nothing else may run."""
    command = [sys.executable, "-c", "from onlooker.cli import main; main()", "recover"]
    for name in ("Cruise", "Pusher", "LunarLanderContinuous", "Battery SAC"):
        log, both = folder_of(name), []
        for path in (sys.argv[2], os.environ.get("PYTHONPATH", "")):
            options = "--out", SCRATCH / "costs", "--force", "--no-progress"
            both.append(command_cost("env", f"PYTHONPATH={path}", *command, log, *options))
        ratios = {key: both[1][key] / both[0][key] for key in both[0]}
        save_result("suite", f"{name}/costs", ratios)


def fill(cells):
    pattern = "".join(sys.argv[2:3])
    missing = {k: v for k, v in cells.items() if k not in results() and re.search(pattern, k)}
    with ProcessPoolExecutor(int(os.environ.get("WORKERS", 2)), get_context("spawn")) as pool:
        running = {key: pool.submit(*cell) for key, cell in missing.items()}
        for key, future in running.items():
            save_result("suite", key, future.result())


def show():
    import matplotlib.pyplot as plt

    def seeds_of(name, agent):
        return [LAST] if agent in ("logel", "trex") else SEEDS if name in TASKS else FEWER_SEEDS

    held = results()
    for name in (*TASKS, "LunarLander"):
        cells = [
            ", ".join(
                f"{row['share']:.2f}" + "*" * (row.get("verdict") == "supported")
                for seed in seeds_of(name, agent)
                if (row := held.get(f"{name}/{seed}/{agent}"))
            )
            for agent in ("learner", "natgrad", "logel", "trex", "clone")
        ]
        print(f"| {name} | {' | '.join(cells)} |")
    for label, names, seeds in (
        ("all", TASKS, SEEDS),
        ("off-policy", [n for n in TASKS if "learner" in TASKS[n]], SEEDS),
        (f"seed {LAST}", TASKS, [LAST]),
    ):
        for agent in ("learner", "natgrad", "logel", "trex", "clone"):
            keys = [f"{name}/{seed}/{agent}" for name, seed in product(names, seeds)]
            if shares := np.array([held[key]["share"] for key in keys if key in held]).tolist():
                reached = sum(share >= 0.8 for share in shares)
                print(f"{label}, {agent}: median {np.median(shares):.2f}, {reached}/{len(shares)}")
    cuts = [row["share"] > row["learner"] for key, row in held.items() if key.endswith("/cut")]
    print(f"cut logs: the observer is ahead on {sum(cuts)} of {len(cuts)}")
    # Only rewards that could have been supported count: held out, uncut, and with a simulator.
    counted = f"({QUICK})[^/]*/{LAST}/.*|({'|'.join(TASKS)})/{LAST}/natgrad"
    rewards = [row for key, row in held.items() if "verdict" in row and re.fullmatch(counted, key)]
    shares = np.array([row["share"] for row in rewards])
    supported = np.array([row["verdict"] == "supported" for row in rewards])
    for label, chosen in (("under 0.6", shares < 0.6), ("over 0.9", shares > 0.9)):
        print(f"{label}: {supported[chosen].sum()} of {chosen.sum()} supported, of {len(shares)}")
    figure, axes = plt.subplots(figsize=(7.5, 2.8), layout="constrained")
    heights = supported + np.random.default_rng(0).uniform(-0.3, 0.3, len(shares))
    colours = np.where(supported, "#0072b2", "#d55e00")
    axes.scatter(shares.clip(-0.5, 1.5), heights, 22, colours, alpha=0.7, linewidths=0)
    for bound in (0.6, 0.9):
        axes.axvline(bound, color="0.5", linewidth=0.8, linestyle="--")
    axes.set_yticks([0, 1], ["doubtful", "supported"])
    axes.set_xlabel("share of the oracle of an agent trained on the reward (limited to −0.5 … 1.5)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parent.parent / "docs" / "verdicts.png", dpi=130)


if __name__ == "__main__":
    {
        "study": study,
        "cut": lambda: fill({f"{n}/{s}/cut": (cut, n, s) for s in FEWER_SEEDS for n in TASKS}),
        "verdicts": verdicts,
        "seeds": lambda: fill({f"{name}/seeds": (agreement, name) for name in TASKS}),
        "costs": costs,
        "show": show,
    }[sys.argv[1]]()
