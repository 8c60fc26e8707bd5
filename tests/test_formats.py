"""What is particular to single formats, and bad files. test_conformance.py reads them all."""

import pickle
import sys

import gymnasium as gym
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
    d4rl,
    huge_hdf5,
    huge_npz,
    npz,
    parquet,
    robomimic,
    stable_baselines,
)

from onlooker import OnlookerError, import_demos, load_demos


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
    with pytest.raises(OnlookerError, match=r"pip install '.\[hdf5\]'"):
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
