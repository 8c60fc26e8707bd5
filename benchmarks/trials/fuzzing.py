"""Random edits to what our own parsers read: tables, study files, settings and JSON headers.

Headers get a fresh checksum, so that the edit reaches the code behind it.
"""

import itertools
import json
import re
import shutil
import time
import traceback
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import onlooker
from onlooker.demos.files import read_arrays, write_arrays
from onlooker.demos.load import ReadSettings
from onlooker.irl.checks.settings import CheckSettings
from onlooker.irl.envs.task import TaskSettings
from onlooker.irl.labels.segments import Pool
from onlooker.irl.labels.table import read_comparisons
from onlooker.irl.learners import LEARNERS, find_learner
from onlooker.irl.methods import METHODS, find_method
from onlooker.irl.offline import OFFLINE_METHODS, find_offline_method
from onlooker.irl.offline.estimate import EstimateSettings
from onlooker.irl.settings import configure, names
from onlooker.irl.study.spec import read_spec

from .corruption import attempt, demos_in, policy_in, reward_in, stored, targets
from .processes import Child, cap_memory
from .samples import npz
from .workloads import words_for

_SIGNS = ", ; \" ' | # - . − ² ٣ [ ] { } = [[ [] {} * 0 1 -1 1e999 nan true none 1,234 1.234,5"
_NAMES = "obs_0 obs_9 next_obs_0 next_obs_1 action stage done terminated feature_x episode"
_BLANKS = "", " ", "\t", "\n", "\r", "\n\n", "\0", "\ufeff"
WORDS = [*_SIGNS.split(), *_NAMES.split(), *_BLANKS, "9" * 30, "9" * 5000, "[" * 2000]
VALUES = [
    None,
    True,
    -1,
    0,
    3,
    10**9,
    10**30,
    1.5,
    "",
    "x",
    "os:getcwd",
    [],
    [[]],
    [0],
    [10**9],
    {},
]

STAGE_FILE = "stages/000000/transitions.safetensors"
LOADERS = {
    "policy": onlooker.load_policy,
    "reward": onlooker.load_reward,
    "transitions": demos_in,
}

Case = Callable[[np.random.Generator], object]


def fuzz(folder: Path, seconds: float = np.inf, rounds: float = np.inf) -> dict:
    folder.mkdir(exist_ok=True)
    ending = Child(_fuzz, folder, seconds, rounds).wait(min(seconds, 600) + 600)
    ending.check()
    return json.loads(ending.printed.splitlines()[-1])


def edited_text(text: str, rng: np.random.Generator) -> str:
    parts = re.findall(r"\w+|\W", text)
    for _ in range(rng.integers(1, 5)):
        # Early parts, where headers are, come up more often.
        at = int(len(parts) * rng.random() ** 3)
        word = WORDS[rng.integers(len(WORDS))] if rng.random() < 0.7 else rng.choice(parts)
        parts[at : at + rng.choice([0, 1, 1, 5, 10**6])] = [word]
        if rng.random() < 0.1:
            parts = [word[:9] if part == "," else part for part in parts]
    return "".join(parts)


def edited_json(value: object, rng: np.random.Generator) -> object:
    if not isinstance(value, dict | list) or not value or rng.random() < 0.15:
        return VALUES[rng.integers(len(VALUES))]
    value = value.copy()
    key = rng.choice(list(value)) if isinstance(value, dict) else rng.integers(len(value))
    if rng.random() < 0.15:
        del value[key]
    else:
        value[key] = edited_json(value[key], rng)
    return value


def _text(file: Path, rng: np.random.Generator) -> None:
    file.write_text(edited_text(file.read_text(), rng))


def _json(file: Path, rng: np.random.Generator) -> None:
    file.write_text(json.dumps(edited_json(json.loads(file.read_text()), rng)))


def _header(file: Path, rng: np.random.Generator) -> None:
    arrays, header = read_arrays(file)
    write_arrays(file, arrays, _table(header, rng))


def _table(header: dict, rng: np.random.Generator) -> dict:
    key = rng.choice(list(header))
    return {**header, key: edited_json(header[key], rng)}


def _export_header(file: Path, rng: np.random.Generator) -> None:
    arrays = dict(np.load(file))
    text = json.dumps(edited_json(json.loads(arrays["onlooker"].tobytes()), rng))
    npz(file, {**arrays, "onlooker": np.frombuffer(text.encode(), np.uint8)})


def _zip_data(file: Path, rng: np.random.Generator) -> None:
    with zipfile.ZipFile(file) as archive:
        data, weights = json.loads(archive.read("data")), archive.read("policy.pth")
    read = ["observation_space", "action_space", "policy_kwargs", "use_sde"]
    data |= _table({key: data[key] for key in read}, rng)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("data", json.dumps(data))
        archive.writestr("policy.pth", weights)


def _file_case(
    source: Path, within: str, edit: Callable, read: Callable, rng: np.random.Generator
) -> object:
    scratch = source.parent / "trial"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    path = Path((shutil.copytree if within else shutil.copy)(source, scratch / source.name))
    edit(path / within, rng)
    return attempt(read, path)


def _settings_case(rng: np.random.Generator) -> object:
    tables = (
        (LEARNERS, find_learner),
        (METHODS, find_method),
        (OFFLINE_METHODS, find_offline_method),
    )
    kinds = [TaskSettings, ReadSettings, CheckSettings, EstimateSettings]
    kinds += [find(name)[1] for table, find in tables for name in table]
    kinds = [kind for kind in kinds if names(kind)]
    kind = kinds[rng.integers(len(kinds))]
    text = edited_text(rng.choice(["1", "0.5", "64,64", '{"a": 1}']), rng)
    return attempt(lambda given: configure(given, kind), {rng.choice(names(kind)): text})


def _columns_case(table: Path, rng: np.random.Generator) -> object:
    columns = edited_json({"obs": ["obs_*"], "action": 3, "reward": "reward"}, rng)
    return attempt(lambda path: onlooker.load_demos(path, settings={"columns": columns}), table)


def _names_case(table: Path, rng: np.random.Generator) -> object:
    settings = {"observation_names": edited_text("position,velocity", rng)}
    return attempt(lambda path: onlooker.inspect(path, settings=settings), table)


def _stored_case(files: list[tuple[Path, str]], edit: Callable, rng: np.random.Generator) -> object:
    """One of these files in the stored samples, which is then opened and described."""

    def read(path: Path) -> object:
        if "results" in within:
            return onlooker.report(path)
        return onlooker.inspect(path), LOADERS[Path(within).stem](path)

    source, within = files[rng.integers(len(files))]
    return _file_case(source, within, edit, read, rng)


def _stored_cases(folder: Path) -> dict[str, Case]:
    copies = [Path(shutil.copytree(x.path, folder / "stored" / x.name)) for x in stored()]

    def case(within: str, edit: Callable) -> Case:
        found = [(path, within) for path in copies if (path / within).exists()]
        return partial(_stored_case, found, edit)

    return {
        "each stored policy": case("policy.safetensors", _header),
        "each stored reward": case("reward.safetensors", _header),
        "each stored stage": case(STAGE_FILE, _header),
        "each stored result": case("results.json", _json),
    }


def _planned(file: Path) -> object:
    return onlooker.study(file, file.parent / "out", dry_run=True)


def _cases(folder: Path) -> dict[str, Case]:
    made = {target.name: target.path for target in targets(folder)}
    (comparisons := folder / "comparisons.csv").write_text(
        "first_episode,first_step,second_episode,second_step,steps,preference\n"
        "0,0,3,5,5,first\n2,10,2,3,5,equal\n"
    )
    pool = Pool(onlooker.load_demos(folder / "demos"))
    files = {
        "table": (made["table 0"], "", _text, demos_in),
        "two text files": (made["csv-folder 0"], "observations.csv", _text, demos_in),
        "study file": (made["study file"], "", _text, read_spec),
        "sweep": (words_for("sweep", folder)[1], "", _text, _planned),
        "comparisons": (comparisons, "", _text, partial(read_comparisons, pool=pool)),
        "manifest": (made["reward"], "onlooker.json", _json, onlooker.inspect),
        "store's manifest": (made["onlooker 0"], "onlooker.json", _json, onlooker.inspect),
        "stage": (made["onlooker 0"], STAGE_FILE, _header, onlooker.inspect),
        "policy": (made["policy"], "policy.safetensors", _header, policy_in),
        "reward": (made["reward"], "reward.safetensors", _header, reward_in),
        "export": (made["d4rl 1"], "", _export_header, onlooker.inspect),
        "Stable-Baselines3 zip": (made["Stable-Baselines3 zip"], "", _zip_data, policy_in),
        "LeRobot": (made["lerobot 0"], "meta/info.json", _json, demos_in),
        "imitation": (made["imitation 1"], "state.json", _json, demos_in),
        "Minari": (made["minari 0"], "data/metadata.json", _json, demos_in),
    }
    return {name: partial(_file_case, *how) for name, how in files.items()} | {
        "settings": _settings_case,
        "columns": partial(_columns_case, made["table 0"]),
        "names": partial(_names_case, made["table 0"]),
        **_stored_cases(folder),
    }


def _fuzz(folder: Path, seconds: float, rounds: float) -> None:
    warnings.simplefilter("ignore")
    cases, found, faults = _cases(folder), Counter[str](), {}
    cap_memory(6)
    deadline = time.monotonic() + seconds
    for seed in itertools.count():
        if seed >= rounds or time.monotonic() > deadline:
            break
        for name, case in cases.items():
            (folder / "under-way").write_text(f"{name}, seed {seed}")
            try:
                found["refused" if case(np.random.default_rng(seed)) is None else "read"] += 1
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                faults.setdefault(
                    (name, place.name), f"{name}, seed {seed}: {error!r:.200} in {place}"
                )
    assert not faults, "\n".join(faults.values())
    print(json.dumps({"parsers": len(cases), **found}))
