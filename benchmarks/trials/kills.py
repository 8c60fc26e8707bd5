"""`kill -9` at a random moment, often once more during the resume, and then a last resume."""

import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

import onlooker

from .processes import Child, command
from .workloads import NAMES, STAGES, again, words_for


def kill_all(folder: Path, count: int) -> dict:
    return {
        name: kill(name, folder / name, len(share))
        for name, share in zip(NAMES, np.array_split(range(count), len(NAMES)), strict=True)
    }


def kill(name: str, folder: Path, count: int, stages: int = STAGES) -> dict:
    """How many kills left what. One that comes after the command's end does not count."""
    rng, words = np.random.default_rng(0), words_for(name, folder, stages)
    name = words[0]
    child, start = Child(command, [*words, "--out", folder / "whole"]), time.monotonic()
    child.wait().check()
    duration, whole = time.monotonic() - start, outcome(name, folder / "whole")
    found: Counter[str] = Counter()
    trial = 0
    while found.total() < count:
        out, kept = folder / str(trial := trial + 1), {}
        resume = [*words, "--out", out, again(words)]
        for _ in range(min(rng.integers(1, 3), count - found.total())):
            ending = Child(command, resume).wait(rng.uniform(0, duration))
            if ending.status >= 0:
                ending.check()
                duration *= 0.95
                break
            check_kept(kept, out)
            kept = finished_work(name, out)
            if is_finished(out):
                assert outcome(name, out) == whole
            found["after finished work" if kept or is_finished(out) else "before any"] += 1
        Child(command, resume).wait().check()
        check_kept(kept, out)
        assert is_finished(out) and outcome(name, out) == whole
        assert not list(out.glob(".*partial"))
    return dict(found)


def finished_work(name: str, out: Path) -> dict[Path, tuple[bytes, int | None]]:
    """What must stay as it is, with the time at which it was written; a log may only grow.

    A log is written after the checkpoint that it describes, and a resume writes it anew from there.
    """
    fixed = [*out.glob("stages/*/transitions.safetensors"), *out.glob("work/*/*/*.json")]
    fixed += out.glob("scores/*.json")
    kept = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in fixed}
    if name != "recover" and (out / "log.csv").exists():
        kept[out / "log.csv"] = (out / "log.csv").read_bytes(), None
    return kept


def check_kept(kept: dict[Path, tuple[bytes, int | None]], out: Path) -> None:
    for path, (content, written) in kept.items():
        assert path.read_bytes().startswith(content), path
        assert written in (None, path.stat().st_mtime_ns), f"{path} was made again"
    for load in (onlooker.load_demos, onlooker.load_policy, onlooker.load_reward):
        try:
            loaded = load(out)
        except onlooker.OnlookerError as error:
            assert "damaged" not in str(error), error
            continue
        if load is not onlooker.load_policy and not is_finished(out):
            assert any("not finished" in note for note in loaded.notes)


def is_finished(out: Path) -> bool:
    with suppress(onlooker.OnlookerError):
        return onlooker.inspect(out)["finished"]
    return False


def outcome(name: str, out: Path) -> object:
    """What no kill may change. A resumed learner starts new episodes, so there it is the budget."""
    if name in ("study", "run"):
        return onlooker.report(out)["groups"]
    if name in ("compare", "explain"):
        return (out / "results.json").read_text()
    if name == "check" or (name == "recover" and not (out / "log.csv").exists()):
        return [onlooker.inspect(out).get(key) for key in ("verdict", "reasons", "terms")]
    if name == "import":
        return onlooker.load_demos(out).checksum()
    if name == "offline":
        return onlooker.load_policy(out).network.parameters.tobytes()
    logged = [line.partition(",")[0] for line in (out / "log.csv").read_text().splitlines()]
    return logged, onlooker.inspect(out)["steps"]
