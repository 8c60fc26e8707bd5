"""The same twelve episodes in each foreign format, laid out as that format's own tools do it."""

import io
import json
import zipfile

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import onlooker

# Twelve, so that sorting names as text would put episode 10 before episode 2.
LENGTHS = [3, 2, *[3] * 10]
SEEN = [np.c_[np.full(n + 1, e), np.arange(n + 1)].astype("f") for e, n in enumerate(LENGTHS)]
ACTIONS = [obs[:-1, :1] / 20 + obs[:-1, 1:] / 100 for obs in SEEN]
REWARDS = [np.ones(n) for n in LENGTHS]
EPISODE = np.repeat(np.arange(12), LENGTHS)
ROWS = np.vstack([obs[:-1] for obs in SEEN])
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
    for e, obs in enumerate(SEEN):
        demo = {"actions": ACTIONS[e], "rewards": REWARDS[e], "dones": REWARDS[e] * (e == 1)}
        for group, rows in (("obs", obs[:-1]), ("next_obs", obs[1:])):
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


def parquet_of_episodes(path):
    columns = {"obs": SEEN, "action": ACTIONS, "reward": REWARDS}
    lists = {name: [part.tolist() for part in parts] for name, parts in columns.items()}
    pq.write_table(pa.table({**lists, "terminated": np.arange(12) == 1}), path)
    return path


def table(path):
    columns = np.c_[EPISODE, ROWS, FLAT["actions"], FLAT["rewards"]]
    header = "episode,obs_0,obs_1,action,reward"
    np.savetxt(path := path.with_suffix(".csv"), columns, "%.9g", ",", header=header, comments="")
    return path


def csv_folder(path):
    path.mkdir()
    for name, rows in FLAT.items():
        np.savetxt(path / f"{name}.csv", rows, "%.9g")
    return path


def per_update(path):
    path.mkdir()
    for kind, rows in (("states", ROWS), ("actions", FLAT["actions"])):
        for update, part in enumerate(np.split(rows, 5)):
            np.save(path / f"{kind}_step_{update}.npy", np.vstack([0 * part[:1], part])[:, None])
    return path


def episode_arrays(e):
    return {"Obs": SEEN[e], "act": ACTIONS[e], "rews": REWARDS[e], "terminated": e == 1}


def d3rlpy(path):
    arrays = {"columns": ["observations", "actions", "rewards", "terminated"], "num_episodes": 12}
    for e in range(12):
        parts = SEEN[e][:-1], ACTIONS[e], REWARDS[e][:, None], e == 1
        arrays |= {f"{n}_{e}": part for n, part in zip(arrays["columns"], parts, strict=True)}
    return hdf5(path, arrays)


def episode_groups(path):
    return hdf5(path, {f"traj_{e}/{n}": v for e in range(12) for n, v in episode_arrays(e).items()})


def episode_files(write, suffix):
    def write_all(path):
        path.mkdir()
        for e in range(12):
            write(path / f"episode_{e}{suffix}", episode_arrays(e))
        return path

    return write_all


def episode_tables(path):
    path.mkdir()
    for e in range(12):
        columns = np.c_[SEEN[e][:-1], ACTIONS[e], REWARDS[e]]
        np.savetxt(path / f"{e}.csv", columns, "%.9g", ",", header="state0,state1,action,reward")
    return path


def stacked(path):
    def padded(parts):
        stack = np.zeros((12, len(parts[0]), *parts[0].shape[1:]))
        for e, part in enumerate(parts):
            stack[e, : len(part)] = part
        return stack

    arrays = {"states": padded(SEEN), "actions": padded(ACTIONS), "rewards": padded(REWARDS)}
    return npz(path, {**arrays, "lengths": LENGTHS})


def ours(format_name):
    def write(path):
        demos = onlooker.Demos.from_arrays(SEEN, ACTIONS, rewards=REWARDS)
        if format_name == "onlooker":
            onlooker.import_demos(demos, path)
        else:
            onlooker.export(demos, format_name, path)
        return path

    return write


# By the format's name in `onlooker list`. Each takes a path, and returns the one that it wrote.
WRITERS = {
    "onlooker": [ours("onlooker")],
    "minari": [ours("minari")],
    "d4rl": [d4rl, ours("npz"), stacked],
    "d3rlpy": [d3rlpy],
    "episode-groups": [episode_groups],
    "episode-files": [episode_files(npz, ".npz"), episode_files(hdf5, ".h5"), episode_tables],
    "imitation": [imitation_npz, imitation_folder],
    "stable-baselines": [stable_baselines],
    "gail": [gail],
    "robomimic": [robomimic],
    "lerobot": [lerobot, lerobot_2],
    "table": [table, parquet, parquet_of_episodes],
    "csv-folder": [csv_folder],
    "per-update": [per_update],
}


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
