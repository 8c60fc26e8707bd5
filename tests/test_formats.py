"""What is particular to single formats, and bad files. test_conformance.py reads them all."""

import json
import pickle
import resource
import signal
import sys
from dataclasses import replace

import gymnasium as gym
import h5py
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer
from trials.samples import (
    EPISODE,
    FLAT,
    REWARDS,
    ROWS,
    SEEN,
    WRITERS,
    d4rl,
    episode_files,
    hdf5,
    huge_hdf5,
    huge_npz,
    npz,
    parquet,
    robomimic,
    stable_baselines,
)

from onlooker import Demos, OnlookerError, export, import_demos, load_demos
from onlooker.demos.assemble import for_task
from onlooker.demos.reading import KnownTask

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("storage", ["hdf5", "arrow", "parquet"])
def test_minari_data_by_id_and_by_path(tmp_path, monkeypatch, storage):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    buffers = [
        EpisodeBuffer(
            observations={"a": seen[:, :1], "b": seen[:, 1].astype(int)},
            actions=np.ones(len(seen) - 1, int),
            rewards=REWARDS[e],
            terminations=(seen[1:, 1] == 2) & (e == 1),
            truncations=seen[1:, 1] == 3,
        )
        for e, seen in enumerate(SEEN)
    ]
    space = gym.spaces.Dict({"a": gym.spaces.Box(0, 11, (1,)), "b": gym.spaces.Discrete(4)})
    minari.create_dataset_from_buffers(
        "mine/push-v0", buffers, env="CartPole-v1", observation_space=space, data_format=storage
    )
    for path in ("mine/push-v0", tmp_path / "mine/push-v0", tmp_path / "mine/push-v0/data"):
        demos = load_demos(path)
        reached = np.c_[EPISODE, np.eye(4)[ROWS[:, 1].astype(int) + 1]]
        np.testing.assert_array_equal(demos.next_observations, reached)
        assert (demos.task, demos.observation_space) == ("CartPole-v1", space)
        assert (demos.terminated.sum(), demos.truncated.sum()) == (1, 11)
        assert demos.actions.tolist() == [1] * 35 and demos.mean_return == 35 / 12


def test_robomimic_keys_and_split(tmp_path):
    path = robomimic(tmp_path / "demo.hdf5")
    demos = load_demos(path, settings={"observation_keys": "b,a", "split": "few"})
    assert demos.observations.tolist() == [[t, e] for e in (2, 10) for t in range(3)]
    with pytest.raises(OnlookerError, match="Choose from: a, b, camera"):
        load_demos(path, settings={"observation_keys": "c"})


def test_per_update_folders(tmp_path):
    for update in (9, 10):
        time = np.array([0, 1, 2, 3]) + 3 * (update - 9)
        values = np.stack(np.broadcast_arrays(time[:, None], np.arange(2)), axis=2) * 1.0
        for kind in ("states", "actions", "rew_feat"):
            np.save(tmp_path / f"{kind}_step_{update}.npy", values)
    demos = load_demos(tmp_path, settings={"episode_steps": 2})
    assert (demos.steps, demos.stages, demos.episodes, len(demos.feature_names)) == (12, 2, 6, 2)
    np.testing.assert_array_equal(demos.stage, demos.observations[:, 0] > 3)
    np.testing.assert_array_equal(demos.truncated, demos.observations[:, 0] % 2 == 0)
    assert ((demos.next_observations - demos.observations)[demos.has_next] == [1, 0]).all()
    assert load_demos(tmp_path).summary()["unfinished_episodes"] == 4


def test_without_timeouts_the_limit_ends_episodes(tmp_path):
    arrays = {"observations": np.zeros((450, 3)), "actions": np.zeros(450)}
    path = npz(tmp_path / "log.npz", {**arrays, "terminals": np.arange(450) == 9})
    demos = load_demos(path, task="Pendulum-v1")
    assert np.flatnonzero(demos.truncated).tolist() == [209, 409]
    assert demos.summary()["unfinished_episodes"] == 1 and "200 steps" in demos.notes[0]
    unmarked = load_demos(npz(path, arrays), task="Pendulum-v1")
    assert np.flatnonzero(unmarked.ended).tolist() == [199, 399] and not unmarked.terminated.any()


def test_a_store_without_a_task_takes_one_later(tmp_path):
    path = npz(tmp_path / "log.npz", {"observations": np.zeros((4, 4)), "actions": [0, 1, 1, 0]})
    import_demos(path, tmp_path / "store")
    demos = load_demos(tmp_path / "store", task="CartPole-v1")
    assert demos.actions.tolist() == [0, 1, 1, 0] and "continuous" not in " ".join(demos.notes)


def cut_off(write):
    def cut(path):
        path.write_bytes(write(path).read_bytes()[:-200])

    return cut


def with_nan(path):
    observations = np.where(np.arange(35)[:, None] == 6, np.nan, ROWS)
    npz(path, {**FLAT, "observations": observations, "episodes": EPISODE})


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (cut_off(d4rl), "cut off"),
        (cut_off(stable_baselines), "cut off"),
        (cut_off(parquet), "cut off"),
        (with_nan, "NaN or infinity at row 6 (episode 2)"),
        (huge_hdf5, "limit of 4 GB. If that is right, pass --set max_gigabytes=8800"),
        (huge_npz, "max_gigabytes"),
        (lambda path: path.write_bytes(pickle.dumps([1])), "never unpickled"),
        (lambda path: npz(path, {**FLAT, "actions": np.array([{}] * 35)}), "never unpickled"),
        (lambda path: npz(path, {"x": ROWS}), "holds x, which fit no known format"),
        (lambda path: path.write_text(POINTER), "Git LFS pointer"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: None, "does not exist"),
    ],
)
def test_a_bad_file_is_named_and_leaves_nothing(tmp_path, command, write, message):
    write(tmp_path / "bad.npz")
    result = command("import", tmp_path / "bad.npz", "--out", tmp_path / "new" / "store")
    assert result.exit_code == 1 and "bad.npz" in result.stderr and message in result.stderr
    assert not (tmp_path / "new").exists()


def test_the_size_limit_is_the_users_to_set(tmp_path):
    path = d4rl(tmp_path / "small.hdf5")
    with pytest.raises(OnlookerError, match="above the limit"):
        load_demos(path, settings={"max_gigabytes": 1e-7})
    assert load_demos(path, settings={"max_gigabytes": 1e-5}).steps == 35


def test_a_missing_library_gives_the_install_command(tmp_path, monkeypatch):
    path = d4rl(tmp_path / "small.hdf5")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(OnlookerError, match=r"pip install '.\[hdf5\]'.*pip install 'h5py>="):
        load_demos(path)


def test_import_replaces_only_with_force_and_only_once_it_has_written(tmp_path, monkeypatch):
    path, out = d4rl(tmp_path / "small.hdf5"), tmp_path / "store"
    import_demos(path, out)
    with pytest.raises(OnlookerError, match="--force"):
        import_demos(path, out)

    def full_disk(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("onlooker.demos.store.write_arrays", full_disk)
        for folder in (out, tmp_path / "new"):
            with pytest.raises(OSError, match="No space"):
                import_demos(path, folder, force=True)
    assert load_demos(out).steps == 35 and not (tmp_path / "new").exists()
    import_demos(load_demos(path).select(slice(5)), out, force=True)
    assert load_demos(out).steps == 5


@pytest.mark.parametrize("name", ["onlooker", "minari", "lerobot", "csv-folder", "episode-files"])
def test_a_pointer_within_a_folder_is_called_one(tmp_path, name):
    folder = WRITERS[name][0](tmp_path / "data-v0")
    kinds = (".safetensors", ".hdf5", ".parquet", ".csv", ".npz")
    pointer = min(path for path in folder.rglob("*") if path.suffix in kinds)
    pointer.write_text(POINTER)
    with pytest.raises(OnlookerError, match=f"{pointer.name} is a Git LFS pointer"):
        load_demos(folder)


def test_a_folder_of_episodes_names_what_it_skips_and_what_is_damaged(tmp_path):
    folder = episode_files(npz, ".npz")(tmp_path / "played")
    npz(folder / "statistics.npz", {"mean": ROWS[0]})
    demos = load_demos(folder)
    assert demos.episodes == 12 and "not read: statistics.npz" in " ".join(demos.notes)
    assert demos.sources == (folder.resolve(),)
    npz(folder / "episode_3.npz", {"mean": ROWS[0]})
    with pytest.raises(OnlookerError, match=r"episode_3\.npz: .* no known format"):
        load_demos(folder)


def test_arrays_are_found_under_other_names_or_mapped(tmp_path):
    arrays = {"obs/b": ROWS[:, 1], "obs/a": ROWS[:, 0], "Expert_Actions": FLAT["actions"]}
    for write in (npz, hdf5):
        np.testing.assert_array_equal(load_demos(write(tmp_path / "a", arrays)).observations, ROWS)
    path = npz(tmp_path / "b", {"x": ROWS[:, 0], "w": ROWS[:, 1], "push": FLAT["actions"]})
    demos = load_demos(path, settings={"columns": {"obs": ["x", "w"], "action": "push"}})
    np.testing.assert_array_equal(demos.observations, ROWS)


def test_settings_that_change_nothing_are_pointed_out(tmp_path):
    path, settings = d4rl(tmp_path / "small.hdf5"), {"split": "few", "discrete_actions": None}
    assert load_demos(path, settings=settings).notes[-1].endswith("ignored: split.")
    assert "ignored" not in " ".join(load_demos(path, settings={"episode_steps": 3}).notes)
    import_demos(path, tmp_path / "store")
    stored = load_demos(tmp_path / "store", settings={"episode_steps": 3})
    assert stored.notes[-1].endswith("ignored: episode_steps.")


def on_the_moon():
    env = gym.make("Pendulum-v1", g=1.6, max_episode_steps=500)
    rng = np.random.default_rng(0)
    return Demos.from_arrays(rng.random((1000, 3)), rng.random(1000), task=env)


@pytest.mark.parametrize("format", ["npz", "d4rl", "minari"])
def test_an_export_remembers_its_task_and_a_transfer_is_announced(tmp_path, format):
    demos = replace(on_the_moon(), true_reward="mine:reward")
    export(demos, format, path := tmp_path / "moon-v0")
    assert load_demos(path).origin == demos.origin
    moved = load_demos(path, task="Pendulum-v1")
    assert moved.origin == demos.origin
    assert sum('{"g": 1.6}' in note or "one of 200" in note for note in moved.notes) == 2


def test_exports_work_in_their_own_tools(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    with pytest.raises(OnlookerError, match="moon-v0"):
        export(on_the_moon(), "minari", tmp_path / "moon")
    export(on_the_moon(), "minari", tmp_path / "moon-v0")
    env = minari.load_dataset("moon-v0").recover_environment()
    assert (env.unwrapped.g, env.spec.max_episode_steps) == (1.6, 500)
    metadata = json.loads((file := tmp_path / "moon-v0/data/metadata.json").read_text())
    file.write_text(json.dumps({key: metadata[key] for key in metadata if key != "onlooker"}))
    assert load_demos("moon-v0").origin == on_the_moon().origin
    export(on_the_moon(), "d4rl", tmp_path / "moon.hdf5")
    with h5py.File(tmp_path / "moon.hdf5") as arrays:
        assert {len(array) for array in arrays.values()} == {1000}


@pytest.mark.parametrize("format", ["d4rl", "minari"])
def test_an_hdf5_export_survives_a_full_disk(tmp_path, format):
    demos, usual = on_the_moon(), resource.getrlimit(resource.RLIMIT_FSIZE)
    export(demos, format, tmp_path / "first-v0")  # so that all imports are done
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, usual[1]))
    try:
        with pytest.raises((OSError, OnlookerError), match="too large"):
            export(demos, format, tmp_path / "second-v0")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        signal.signal(signal.SIGXFSZ, handler)
    assert [path.name for path in tmp_path.iterdir()] == ["first-v0"]


@pytest.mark.parametrize("named", [None, "Other-v0"])
def test_dict_keys_follow_the_task(tmp_path, named):
    box = gym.spaces.Box(-99, 99, (1,))
    env = gym.make("Pendulum-v1").unwrapped
    env.observation_space = gym.spaces.Dict([("b", box), ("a", box)])
    demos = Demos.from_arrays({"a": ROWS[:, 0], "b": ROWS[:, 1]}, FLAT["actions"])
    fitted = for_task(replace(demos, task=named), task := KnownTask.of(env))
    np.testing.assert_array_equal(fitted.observations, ROWS[:, ::-1])
    assert ("made on Other-v0" in " ".join(fitted.notes)) == bool(named)
    assert for_task(fitted, task) is fitted
    export(fitted, "minari", tmp_path / "parts-v0")
    assert list(load_demos(tmp_path / "parts-v0").observation_space) == ["b", "a"]


def test_an_unfinished_episode_ends_for_minari_and_stays_unfinished_for_us(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    flags = {"terminated": [False, True], "truncated": [False, False]}
    demos = Demos.from_arrays([[0, 1, 2]] * 2, [[2, 2]] * 2, task="FrozenLake-v1", **flags)
    export(demos, "minari", tmp_path / "lake-v0")
    assert [each.truncations[-1] for each in minari.load_dataset("lake-v0")] == [True, False]
    assert not load_demos("lake-v0").truncated.any()
