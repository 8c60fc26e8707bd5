"""A full disk, an unwritable folder, a second writer, and a user's code that fails."""

import os
import resource
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import onlooker

from .kills import check_kept, finished_work, is_finished
from .processes import Child, command
from .workloads import FAULTY, NAMES, STAGE, again, words_for

FAULTS = {
    "task raises": "a loose wire",
    "state is NaN": "NaN or infinity in an observation",
    "pay is NaN": "NaN or infinity in a reward",
    "reward raises": "a loose wire",
    "reward is NaN": "holds NaN or infinity",
}
_NOBODY = 65534


def break_all(folder: Path) -> dict:
    trials = {
        **{f"{f.__name__} in {n}": partial(f, n) for f in (full_disk, unwritable) for n in NAMES},
        **{f"{name} twice": partial(second_writer, name) for name in NAMES},
        **{f"{f} in {n}": partial(failing_code, n, f) for n in ("record", "train") for f in FAULTS},
        "task raises in recover": partial(failing_code, "recover", "task raises"),
    }
    for name, trial in trials.items():
        trial(folder / name)
    return {"passed": list(trials)}


def full_disk(name: str, folder: Path) -> None:
    """No file may grow large, so a write fails midway as it does on a full disk."""
    out = folder / "out"
    if name in ("record", "train", "offline", "study"):
        Child(command, [*words_for(name, folder, 4), "--out", out]).wait().check()
    words = words_for(name, folder, 8)
    kept, words = finished_work(name, out), [*words, "--out", out, again(words)]
    most = 600 if name == "check" else 3000  # bytes. A check's files are small
    Child(command, words, partial(_fill_disk, most)).wait().check("File too large")
    check_kept(kept, out)
    assert not is_finished(out) or name == "study"
    Child(command, words).wait().check()
    check_kept(kept, out)
    assert is_finished(out)


def unwritable(name: str, folder: Path) -> None:
    # Apart from `folder`, which another user may not be able to reach.
    with tempfile.TemporaryDirectory() as shared:
        Path(shared).chmod(0o755)
        (locked := Path(shared, "locked")).mkdir(0o555)
        words = [*words_for(name, Path(shared)), "--out", locked / "out"]
        Child(command, words, partial(_give_up_root, words, folder)).wait().check(
            "Permission denied"
        )
        assert not any(locked.iterdir())


def second_writer(name: str, folder: Path) -> None:
    out, words = folder / "out", words_for(name, folder)
    first = Child(command, [*words_for("record", folder, 100_000), "--out", out])
    try:
        deadline = time.monotonic() + 120
        while not (kept := finished_work("record", out)):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        Child(command, [*words, "--out", out, "--force"]).wait().check("Another command is writing")
    finally:
        assert first.wait(0).status < 0
    check_kept(kept, out)


def failing_code(name: str, fault: str, folder: Path) -> None:
    out = folder / "out"
    words = [*words_for(name, folder, 6, FAULTY), "--out", out, "--resume"]
    if fault.startswith("reward"):
        words.append("--set=true_reward=trials.workloads:faulty_reward")
    Child(command, words, partial(_set_fault, fault)).wait().check(FAULTS[fault])
    kept = finished_work(name, out)
    assert not is_finished(out) and (kept or name == "recover")
    Child(command, words).wait().check()
    check_kept(kept, out)
    assert name == "recover" or onlooker.inspect(out)["steps"] == 6 * STAGE


def _set_fault(fault: str) -> None:
    os.environ["FAULT"] = fault


def _fill_disk(most: int) -> None:
    resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))


def _give_up_root(words: list, folder: Path) -> None:
    """Root may write anywhere. A first run imports all that the other user could not read."""
    if os.geteuid() == 0:
        folder.mkdir(exist_ok=True)
        (folder / "file").touch()
        try:
            command([*words[:-1], folder / "file"])
        except SystemExit:
            shutil.rmtree(folder)
        os.seteuid(_NOBODY)
