"""A command removes and overwrites only what Onlooker wrote and listed."""

import json
import shutil
from pathlib import Path

import pytest
from released_files import RELEASED
from toys import SMALL_CRITICS, SMALL_PPO, STAGE, TARGET

import onlooker
from onlooker import OnlookerError
from onlooker.demos import folders
from onlooker.demos.folders import claim

SMALL = {"threads": 1, "settings": SMALL_PPO}
RUN = {"methods": "bc", "steps": STAGE, "episodes": 2, "threads": 1}
RUN_SETTINGS = {**SMALL_PPO, "bc.n_epochs": 1}
BREAKS = {**SMALL_PPO, "true_reward": "test_ownership:fails_in_training"}


def fails_in_training(observations, actions, *_):
    assert len(actions) < 100, "a loose wire"
    return actions[:, 0]


def snapshot(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")
    return lambda: all((folder / name).read_text() == "mine" for name in names)


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    onlooker.run(TARGET, out, tensorboard=True, settings=RUN_SETTINGS, **RUN)
    return out


@pytest.fixture
def run(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")


@pytest.fixture
def demos(target_demos, tmp_path):
    return shutil.copytree(target_demos, tmp_path / "demos")


def test_a_forced_run_keeps_the_users_files_and_folders_at_any_depth(run):
    kept = plant(
        run,
        ".draft.partial",
        "scores/train-mine.json",
        "demos/stages/000000/notes.txt",
        "demos/stages/000007/notes.txt",
        "recovered/bc/log.csv",
        "tensorboard/01-learner/events.out.tfevents.1",
    )
    onlooker.train(TARGET, run / "agents" / "mine", steps=STAGE, **SMALL)
    own = snapshot(run / "agents" / "mine")
    options = RUN | {"methods": "logprob", "seed": 3, "settings": RUN_SETTINGS}
    assert not onlooker.run(TARGET, run, force=True, **options)["failures"]
    assert kept() and snapshot(run / "agents" / "mine") == own
    assert onlooker.inspect(run / "demos")["settings"]["seed"] == 3
    assert not (run / "agents" / "clone-s-log-probability").exists()
    assert len(list(run.glob("tensorboard/*/*"))) == 1


def test_a_folder_of_the_first_release_is_replaced_as_carefully(tmp_path):
    run = shutil.copytree(RELEASED / "1" / "run", tmp_path / "run")
    shutil.copytree(RELEASED / "1" / "train-ppo", run / "agents" / "mine")
    kept = plant(run, "scores/train-mine.json", "tensorboard/mine/events.out.tfevents.1")
    onlooker.report(run)
    options = RUN | {"methods": "logprob", "settings": RUN_SETTINGS}
    assert not onlooker.run(TARGET, run, force=True, **options)["failures"]
    assert kept() and onlooker.inspect(run / "agents" / "mine")["task"] == "Pendulum-v1"
    assert not (run / "agents" / "clone-s-log-probability").exists()


def test_a_report_rewrites_its_own_event_logs_alone(run):
    kept = plant(run, "tensorboard/mine/events.out.tfevents.1")
    before = len(list(run.glob("tensorboard/*/*")))
    onlooker.report(run)
    assert kept() and len(list(run.glob("tensorboard/*/*"))) == before > 2
    assert onlooker.inspect(run)["finished"]


def test_a_run_is_not_replaced_while_one_of_its_folders_is_locked(run):
    before = snapshot(run)
    with claim(run / "demos", "demos", {}, resume=True, may_change=None):  # noqa: SIM117
        with pytest.raises(OnlookerError, match=r"Another command is writing .*demos"):
            onlooker.run(TARGET, run, force=True, settings=RUN_SETTINGS, **RUN)
    assert snapshot(run) == before


def test_a_file_in_the_way_is_not_overwritten(demos, tmp_path):
    onlooker.recover(demos, out := tmp_path / "out", method="bc", settings={"n_epochs": 1})
    kept = plant(out, "reward.safetensors")
    with pytest.raises(OnlookerError, match=r"would overwrite .*reward.safetensors"):
        onlooker.recover(demos, out, method="logprob", force=True)
    assert kept()


@pytest.mark.parametrize("name", ["onlooker.json", ".lock"])
def test_the_users_file_under_one_of_our_names_is_kept(name, tmp_path):
    kept = plant(tmp_path, name)
    with pytest.raises(OnlookerError, match=name):
        onlooker.train(TARGET, tmp_path, steps=STAGE, force=True, **SMALL)
    assert kept()


def test_another_kind_of_work_or_an_input_is_never_replaced(demos):
    before, loaded = snapshot(demos), onlooker.load_demos(demos)
    with pytest.raises(OnlookerError, match="holds demos, not training"):
        onlooker.train(TARGET, demos, steps=STAGE, force=True, **SMALL)
    with pytest.raises(OnlookerError, match="holds the input"):
        onlooker.import_demos(loaded.select(slice(5)), demos, force=True)
    for target in ("onlooker.json", "stages/000001/policy.safetensors"):
        with pytest.raises(OnlookerError, match="part of the work in"):
            onlooker.export(loaded, "csv", demos / target, force=True)
    with pytest.raises(OnlookerError, match="is a file, and no folder"):
        onlooker.export(loaded, "csv", demos / "log.csv" / "copy.csv")
    assert snapshot(demos) == before
    for _ in range(2):
        onlooker.export(demos, "npz", demos / "copy.npz", force=True)


@pytest.mark.parametrize("name", ["record", "train", "run", "recover", "offline"])
def test_forced_work_that_fails_early_keeps_the_old_result(name, demos, run, tmp_path):
    out, function = run if name == "run" else tmp_path / "out", getattr(onlooker, name)
    good, bad = SMALL | {"steps": STAGE}, {"steps": STAGE, "settings": BREAKS}
    if name == "run":
        bad |= RUN
    elif name == "recover":
        good = {"method": "dagger", "task": TARGET, "expert": demos, "steps": 20}
        bad = good | {"expert": lambda observation: 1 / 0}
    elif name == "offline":
        good = {"method": "klac", "steps": 10, "settings": SMALL_CRITICS}
        bad = good | {"settings": SMALL_CRITICS | {"learning_rate": 1e9}}
    first = demos if name in ("recover", "offline") else TARGET
    if name != "run":
        function(first, out, **good)
    before = snapshot(out)
    with pytest.raises(OnlookerError, match=r"loose wire|ZeroDivision|diverged"):
        function(first, out, force=True, **bad)
    assert snapshot(out) == before


def test_a_replacement_that_is_cut_off_is_neither_result(demos, monkeypatch):
    options = {"steps": STAGE, "seed": 5, **SMALL}
    with monkeypatch.context() as patch:
        patch.setattr(folders, "remove_if_empty", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            onlooker.record(TARGET, demos, force=True, **options)
    with pytest.raises(OnlookerError, match="was being replaced"):
        onlooker.load_demos(demos)
    assert onlooker.record(TARGET, demos, resume=True, **options)["stages"] == 1


def test_a_manifest_cannot_list_what_lies_outside_its_folder(demos, tmp_path):
    kept, manifest = plant(tmp_path, "thesis.txt"), demos / "onlooker.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"files": ["../thesis.txt"]}))
    onlooker.record(TARGET, demos, steps=STAGE, force=True, **SMALL)
    assert kept() and onlooker.load_demos(demos).stages == 1


def test_a_full_disk_is_an_onlooker_error_and_still_an_os_error(demos, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    before = snapshot(demos)
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OnlookerError, match="No space left") as caught:
        onlooker.record(TARGET, demos, steps=STAGE, force=True, **SMALL)
    assert isinstance(caught.value, OSError) and snapshot(demos) == before
