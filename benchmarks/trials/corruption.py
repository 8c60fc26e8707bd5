"""Each kind of file that Onlooker reads, cut off and corrupted at random.

It must open or give a clear error, with no hang and no crash. Where the file has a checksum, what
opens must be what was written. Pickles that would leave a trace are planted, and must never run.
"""

import base64
import json
import pickle
import shutil
import signal
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from released_files import RELEASED, values

import onlooker
from onlooker.demos.files import FORMAT_VERSION
from onlooker.irl.study.spec import read_spec

from .processes import Child, cap_memory
from .samples import FLAT, WRITERS, npz
from .workloads import PPO, STAGE, TASK, words_for

PATIENCE = 30  # seconds for one small file


class Target(NamedTuple):
    name: str
    path: Path  # a file or a folder
    read: Callable[[Path], object]  # returns something comparable
    files: str = "*"  # within a folder


def demos_in(path: Path) -> object:
    return onlooker.load_demos(path).checksum()


def policy_in(path: Path) -> object:
    return onlooker.load_policy(path).act(np.eye(3)).tolist()


def reward_in(path: Path) -> object:
    return onlooker.load_reward(path)(np.eye(3), np.ones(3), np.eye(3), np.zeros(3)).tolist()


def _resumed(path: Path) -> object:
    onlooker.train(TASK, path, steps=2 * STAGE, threads=1, resume=True, settings=PPO)
    return policy_in(path)


def targets(folder: Path) -> Iterator[Target]:
    for name, writers in WRITERS.items():
        for index, write in enumerate(writers):
            yield Target(f"{name} {index}", write(folder / f"{name}-{index}"), demos_in)
    yield Target("study file", words_for("study", folder)[1], read_spec)
    onlooker.train(TASK, folder / "agent", steps=STAGE, threads=1, settings=PPO)
    yield Target("policy", folder / "agent", policy_in, "[op]*")
    yield Target("checkpoint", folder / "agent", _resumed, "[co]*")
    onlooker.export(folder / "agent", "sb3", folder / "agent.zip")
    yield Target("Stable-Baselines3 zip", folder / "agent.zip", policy_in)
    onlooker.recover(folder / "demos", folder / "reward", threads=1)
    yield Target("reward", folder / "reward", reward_in, "[or]*")
    onlooker.offline(folder / "demos", folder / "offline", method="bc", task=TASK, threads=1)
    yield Target("results", folder / "offline", onlooker.report, "*.json")


def stored(pattern: str = "*") -> Iterator[Target]:
    """The samples of this format version, which hold each kind of folder, policy and reward."""
    for path in sorted((RELEASED / str(FORMAT_VERSION)).glob(f"{pattern}/onlooker.json")):
        yield Target(path.parent.name, path.parent, values)


def corrupt_all(folder: Path, count: int, pattern: str | None = None) -> dict:
    """With a `pattern`, the stored samples of those names in place of the other targets."""
    folder.mkdir(exist_ok=True)
    ending = Child(_corrupt_all, folder, count, pattern).wait(3600)
    ending.check()
    return json.loads(ending.printed.splitlines()[-1])


def damaged(content: bytes, rng: np.random.Generator) -> bytes:
    # Headers and footers are small and decide most, so they get half of the damage.
    near_end = int(rng.integers(min(len(content), 300)))
    at = rng.choice([near_end, len(content) - 1 - near_end, *rng.integers(len(content), size=2)])
    length = int(rng.integers(1, 16))
    head, tail = content[:at], content[at:]
    return [
        head,
        head + bytes([tail[0] ^ 1 << int(rng.integers(8))]) + tail[1:],
        head + rng.bytes(length) + tail[length:],
        head + b"\xff" * length + tail[length:],
        head + bytes(length) + tail[length:],
        head + tail[length:],
    ][rng.integers(6)]


def attempt(read: Callable[[Path], object], path: Path) -> object:
    """What was read, or None after a clear error. The alarm kills a process that hangs."""
    signal.alarm(PATIENCE)
    try:
        return read(path)
    except onlooker.OnlookerError:
        return None
    finally:
        signal.alarm(0)


def _corrupt_all(folder: Path, count: int, pattern: str | None) -> None:
    warnings.simplefilter("ignore")
    all_targets, found = list(stored(pattern) if pattern else targets(folder)), {}
    cap_memory(6)
    for target in all_targets:
        found[target.name] = _corrupt(target, folder / "trial", count)
    if not pattern:
        _plant_pickles(folder)
    print(json.dumps(found))


def _corrupt(target: Target, scratch: Path, count: int) -> Counter[str]:
    def fresh() -> Path:
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        copy = shutil.copytree if target.path.is_dir() else shutil.copy
        return Path(copy(target.path, scratch / target.path.name))

    right, found = target.read(fresh()), Counter[str]()
    for seed in range(count):
        rng, path = np.random.default_rng(seed), fresh()
        inside = sorted(p for p in path.rglob(target.files) if p.is_file() and p.stat().st_size)
        file = inside[rng.integers(len(inside))] if inside else path
        has_checksum = file.suffix in (".safetensors", ".bin") or zipfile.is_zipfile(file)
        file.write_bytes(damaged(file.read_bytes(), rng))
        (scratch.parent / "under-way").write_text(f"{target.name}, seed {seed}, {file.name}")
        read = attempt(target.read, path)
        assert read in (None, right) or not has_checksum, f"{target.name} misread, seed {seed}"
        found["refused" if read is None else "same" if read == right else "other values"] += 1
    return found


class _Trace:
    def __init__(self, path: Path) -> None:
        self.path = path

    def __reduce__(self) -> tuple:
        return Path.touch, (self.path,)


def _plant_pickles(folder: Path) -> None:
    trace = _Trace(folder / "trace")
    planted = pickle.dumps(trace)
    (folder / "planted.pkl").write_bytes(planted)
    npz(folder / "planted.npz", {**FLAT, "rewards": np.array([trace] * 35)})
    with zipfile.ZipFile(folder / "agent.zip") as whole:
        data, weights = json.loads(whole.read("data")), whole.read("policy.pth")
    space = {":type:": "Dict", ":serialized:": base64.b64encode(planted).decode()}
    zips = {"weights": (data, planted), "space": ({**data, "observation_space": space}, weights)}
    for name, (described, tensors) in zips.items():
        with zipfile.ZipFile(folder / f"{name}.zip", "w") as archive:
            archive.writestr("data", json.dumps(described))
            archive.writestr("policy.pth", tensors)
    for name in ("planted.pkl", "planted.npz", "weights.zip", "space.zip"):
        assert attempt(onlooker.inspect, folder / name) is None, name
    assert not trace.path.exists()
    pickle.loads(planted)
    assert trace.path.exists()
