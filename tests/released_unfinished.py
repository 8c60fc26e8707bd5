"""Work that a release left unfinished, and the weights with which that release finished it.

python tests/released_unfinished.py     writes those of the installed release to tests/released/
"""

import json
import shutil
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from released_files import PENDULUM, RELEASED, STAGE, tiny
from safetensors.numpy import load_file, save_file

import onlooker
from onlooker.demos.files import FORMAT_VERSION
from onlooker.irl.study.local import side_by_side

WEIGHTS = "weights.safetensors"
CRITICS = {"net_arch": "4", "n_critics": 2, "batch_size": 16}
STUDY = (
    f'tasks = ["{PENDULUM}"]\nmethods = ["bc"]\ncontrols = ["constant"]\n'
    f'steps = {2 * STAGE}\nepisodes = 2\n[method_settings.bc]\nnet_arch = "4"\nn_epochs = 2\n'
    "[settings]\n" + "".join(f"{name} = {json.dumps(v)}\n" for name, v in tiny("ppo").items())
)


def record(out, **options):
    settings = tiny("ppo")
    return onlooker.record(PENDULUM, out, steps=4 * STAGE, threads=1, settings=settings, **options)


def offline(method, **settings):
    def work(out, **options):
        options |= {"method": method, "steps": 20, "threads": 1, "settings": CRITICS | settings}
        return onlooker.offline("../record", out, **options)

    return work


def study(out, **options):
    with patch("onlooker.irl.study.commands.open_cluster", lambda *_: side_by_side(1, None)):
        return onlooker.study("study.toml", out, **options)


def run(out, **options):
    settings = {**tiny("ppo"), "bc.net_arch": "4", "bc.n_epochs": 2}
    options |= {"methods": "bc", "steps": 2 * STAGE, "episodes": 2, "threads": 1}
    return onlooker.run(PENDULUM, out, settings=settings, **options)


# Each is interrupted as it is about to write its n-th log.
WORK = {
    "record": (record, 2),
    "offline-klac": (offline("klac"), 5),
    "offline-bopah": (offline("bopah", n_centers=2, hyper_steps=4), 5),
    "offline-iql": (offline("iql"), 5),
    "offline-td3-bc": (offline("td3-bc"), 5),
    "study": (study, 8),
    "run": (run, 8),
}


def weights(folder):
    """Of every policy in `folder`, by its place."""
    return {
        file.as_posix(): load_file(file)["parameters"]
        for file in Path(folder).rglob("policy.safetensors")
    }


def interrupt(work, out, logs):
    replace, left = Path.replace, [logs]

    def counted(source, target):
        left[0] -= Path(target).name == "log.csv"
        if not left[0]:
            raise KeyboardInterrupt
        return replace(source, target)

    with patch.object(Path, "replace", counted), suppress(KeyboardInterrupt):
        work(out)


if __name__ == "__main__":
    folder = (RELEASED / str(FORMAT_VERSION) / "unfinished").resolve()
    folder.mkdir()
    with chdir(folder):
        Path("study.toml").write_text(STUDY)
        for name, (work, logs) in WORK.items():
            interrupt(work, name, logs)
    for lock in folder.rglob(".lock"):
        lock.unlink()
    for file in folder.rglob("*.json"):
        file.write_text(file.read_text().replace(f"{folder}/", ""))
    finished: dict[str, np.ndarray] = {}
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder.parent, Path(scratch, "copy"))
        with chdir(copy / folder.name):
            for name, (work, _) in WORK.items():
                work(name, resume=True)
                finished |= weights(name)
    save_file(finished, folder / WEIGHTS)
