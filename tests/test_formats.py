"""Each foreign format, written here as its own tools lay it out, and bad files."""

import io
import json
import pickle
import sys
import zipfile

import gymnasium as gym
import h5py
import minari
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from minari.data_collector import EpisodeBuffer

from onlooker import OnlookerError, import_demos, inspect, load_demos

# Twelve, so that sorting names as text would put episode 10 before episode 2.
LENGTHS = [3, 2, *[3] * 10]
SEEN = [np.c_[np.full(n + 1, e), np.arange(n + 1)].astype("f") for e, n in enumerate(LENGTHS)]
ACTIONS = [seen[:-1, :1] / 20 + seen[:-1, 1:] / 100 for seen in SEEN]
REWARDS = [np.ones(n) for n in LENGTHS]
EPISODE = np.repeat(np.arange(12), LENGTHS)
ROWS = np.vstack([seen[:-1] for seen in SEEN])
FLAT = {"observations": ROWS, "actions": np.vstack(ACTIONS), "rewards": np.ones((35, 1))}


def hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def npz(path, arrays):
    with path.open("wb") as file:
        np.savez(file, **arrays)
    return path


def d4rl(path):
    flags = {"terminals": (np.arange(35) == 4) * 1.0, "timeouts": ROWS[:, 1] == 2}
    return hdf5(path, {**FLAT, **flags, "metadata/algorithm": "SAC", "infos/qpos": ROWS})


def imitation_npz(path):
    arrays = {"obs": np.vstack(SEEN), "acts": np.vstack(ACTIONS), "rews": np.ones(35)}
    extras = {"infos": np.array([{}] * 35), "terminal": np.ones(12, bool)}
    return npz(path, {**arrays, **extras, "indices": np.cumsum(LENGTHS)[:-1]})


def imitation_folder(path):
    path.mkdir()
    columns = {"obs": SEEN, "acts": ACTIONS, "rews": REWARDS}
    table = pa.table({name: [part.tolist() for part in parts] for name, parts in columns.items()})
    for name, shard in (("a.arrow", table[:5]), ("b.arrow", table[5:])):
        with pa.ipc.new_stream(path / name, table.schema) as stream:
            stream.write_table(shard)
    shards = [{"filename": "a.arrow"}, {"filename": "b.arrow"}]
    (path / "state.json").write_text(json.dumps({"_data_files": shards}))
    (path / "dataset_info.json").write_text("{}")
    return path


def stable_baselines(path):
    marks = {"episode_starts": ROWS[:, 1] == 0, "episode_returns": LENGTHS}
    return npz(path, {"obs": ROWS, "actions": FLAT["actions"], "rewards": np.ones(35), **marks})


def gail(path):
    def padded(parts):
        return np.array([np.resize(part, (3, *part.shape[1:])) for part in parts])

    arrays = {"obs_B_T_Do": padded(SEEN), "a_B_T_Da": padded(ACTIONS), "r_B_T": padded(REWARDS)}
    return hdf5(path, {**arrays, "len_B": LENGTHS})


def robomimic(path):
    arrays = {"mask/few": np.array([b"demo_10", b"demo_2"])}
    for e, seen in enumerate(SEEN):
        demo = {"actions": ACTIONS[e], "rewards": REWARDS[e], "dones": REWARDS[e] * (e == 1)}
        for group, rows in (("obs", seen[:-1]), ("next_obs", seen[1:])):
            demo |= {f"{group}/a": rows[:, :1], f"{group}/b": rows[:, 1:]}
            demo[f"{group}/camera"] = np.zeros((len(rows), 4, 4, 3), np.uint8)
        arrays |= {f"data/demo_{e}/{name}": array for name, array in demo.items()}
    return hdf5(path, arrays)


def lerobot(path, version=3):
    columns = {"observation.state": ROWS, "action": FLAT["actions"], "next.reward": np.ones(35)}
    columns |= {"episode_index": EPISODE, "frame_index": ROWS[:, 1].astype(int)}
    table = pa.table({name: column.tolist() for name, column in columns.items()})
    stem, file_of = ("file-", EPISODE // 6) if version == 3 else ("episode_", EPISODE)
    for folder in ("data/chunk-000", "meta/episodes"):
        (path / folder).mkdir(parents=True)
    for i in np.unique(file_of):
        pq.write_table(table.filter(file_of == i), path / f"data/chunk-000/{stem}{i:03d}.parquet")
    pq.write_table(pa.table({"length": LENGTHS}), path / "meta/episodes/file-000.parquet")
    features = {name: {"dtype": "float32"} for name in columns}
    features["observation.images.top"] = {"dtype": "video"}
    template = "data/chunk-{chunk:03d}/" + stem + "{index:03d}.parquet"
    (path / "meta/info.json").write_text(json.dumps({"features": features, "data_path": template}))
    return path


def lerobot_2(path):
    return lerobot(path, 2)


def parquet(path):
    columns = {"obs": ROWS.tolist(), "Action_0": FLAT["actions"][:, 0], "reward": np.ones(35)}
    pq.write_table(pa.table({**columns, "episode": [f"run {e}" for e in EPISODE]}), path)
    return path


@pytest.mark.parametrize(
    ("write", "name", "has_final"),
    [
        (d4rl, "d4rl", False),
        (imitation_npz, "imitation", True),
        (imitation_folder, "imitation", True),
        (stable_baselines, "stable-baselines", False),
        (gail, "gail", False),
        (robomimic, "robomimic", True),
        (lerobot, "lerobot", False),
        (lerobot_2, "lerobot", False),
        (parquet, "table", False),
    ],
)
def test_every_format_gives_the_same_episodes(tmp_path, write, name, has_final):
    path = write(tmp_path / "no-suffix")
    import_demos(path, tmp_path / "store")
    demos = load_demos(tmp_path / "store")
    np.testing.assert_array_equal(demos.observations, ROWS)
    np.testing.assert_array_equal(demos.actions, FLAT["actions"])
    np.testing.assert_array_equal(demos.episode, EPISODE)
    np.testing.assert_array_equal(demos.has_next, ~demos.ended | has_final)
    np.testing.assert_array_equal(demos.next_observations, ROWS + np.outer(demos.has_next, [0, 1]))
    assert np.flatnonzero(demos.terminated).tolist() == [4] and demos.truncated.sum() == 11
    found = inspect(path)
    assert (found["format"], found["mean_return"]) == (name, 35 / 12) and found["notes"]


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


def huge_hdf5(path):
    with h5py.File(path, "w") as file:
        for name in ("observations", "actions"):
            file.create_dataset(name, (10**11, 11), "f", chunks=(100, 11))


def huge_npz(path):
    header = io.BytesIO()
    declared = {"descr": "<f4", "fortran_order": False, "shape": (10**11, 11)}
    np.lib.format.write_array_header_1_0(header, declared)
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("observations.npy", "actions.npy"):
            archive.writestr(name, header.getvalue())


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
