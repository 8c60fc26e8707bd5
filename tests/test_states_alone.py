"""Demonstrations with no actions: reading them, learning from them, and refusing the rest."""

import json

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from quick import quick_method, score
from toys import SLOPE

import onlooker
from onlooker import Demos, OnlookerError

TASK, EPISODES, ROWS = "Pendulum-v1", 3, 21
ANGLES = np.random.default_rng(0).uniform(-3, 3, (EPISODES, 1)) + np.linspace(0, 1, ROWS)
STATES = np.stack([np.cos(ANGLES), np.sin(ANGLES), ANGLES], axis=2).astype(np.float32)
FLAT, IDS = STATES.reshape(-1, 3), np.arange(EPISODES).repeat(ROWS)


def table(rows, ids):
    lines = (",".join(map(str, [i, *row])) for i, row in zip(ids, rows, strict=True))
    return "\n".join(["episode,obs_0,obs_1,obs_2", *lines])


def npz(path, **arrays):
    np.savez(path / "data.npz", **arrays)
    return path / "data.npz"


def hdf5(path, arrays):
    with h5py.File(path / "data.h5", "w") as file:
        file.update(arrays)
    return path / "data.h5"


def files(path, contents):
    for name, content in contents.items():
        (path / name).parent.mkdir(exist_ok=True)
        if isinstance(content, pa.Table):
            pq.write_table(content, path / name)
        elif isinstance(content, str):
            (path / name).write_text(content)
        else:
            np.save(path / name, content)
    return path if len(contents) > 1 else path / name


def arrow(name, episode):
    return pa.table({name: FLAT.tolist(), episode: IDS})


LEROBOT = {"data_path": "data/{i}.parquet", "features": {"observation.state": {"dtype": "float32"}}}
WRITERS = {
    "npz": lambda path: npz(path, observations=FLAT, episode=IDS),
    "lengths": lambda path: npz(path, observations=FLAT, lengths=[ROWS - 1] * EPISODES),
    "stacked": lambda path: npz(path, states=STATES),
    "imitation": lambda path: npz(path, obs=FLAT, indices=[ROWS - 1, 2 * ROWS - 2]),
    "stable-baselines": lambda path: npz(path, obs=FLAT, episode_starts=np.diff(IDS, prepend=-1)),
    "gail": lambda path: hdf5(path, {"obs_B_T_Do": STATES, "len_B": [ROWS] * EPISODES}),
    "groups": lambda path: hdf5(path, {f"run_{i}/obs": x for i, x in enumerate(STATES)}),
    "robomimic": lambda path: hdf5(path, {f"data/demo_{i}/obs/x": x for i, x in enumerate(STATES)}),
    "d3rlpy": lambda path: hdf5(
        path, {f"observations_{i}": x for i, x in enumerate(STATES)} | {"num_episodes": EPISODES}
    ),
    "csv": lambda path: files(path, {"data.csv": table(FLAT, IDS)}),
    "parquet": lambda path: files(path, {"data.parquet": arrow("obs", "episode")}),
    "episode-files": lambda path: files(
        path, {f"run_{i}.csv": table(x, [0] * ROWS) for i, x in enumerate(STATES)}
    ),
    "csv-folder": lambda path: files(
        path,
        {
            "observations.csv": "\n".join(",".join(map(str, row)) for row in FLAT),
            "episode.csv": "\n".join(map(str, IDS)),
        },
    ),
    "npy": lambda path: files(path, {"observations.npy": FLAT, "episode.npy": IDS}),
    "lerobot": lambda path: files(
        path,
        {
            "meta/info.json": json.dumps(LEROBOT),
            "data/0.parquet": arrow("observation.state", "episode_index"),
        },
    ),
}


def assert_whole(demos):
    assert not demos.has_actions and demos.episodes == EPISODES
    known = demos.select(demos.has_next)
    np.testing.assert_array_equal(known.observations, STATES[:, :-1].reshape(-1, 3))
    np.testing.assert_array_equal(known.next_observations, STATES[:, 1:].reshape(-1, 3))


@pytest.mark.parametrize("task", [None, TASK])
@pytest.mark.parametrize("name", WRITERS)
def test_a_format_gives_every_transition(name, task, tmp_path):
    demos = onlooker.load_demos(WRITERS[name](tmp_path), task=task)
    assert_whole(demos)
    assert any("states alone" in note for note in demos.notes)


@pytest.mark.parametrize("given", [list(STATES), STATES, [{"x": each} for each in STATES]])
def test_arrays_need_no_actions(given):
    assert_whole(Demos.from_arrays(given))


@pytest.mark.parametrize("format", ["npz", "d4rl", "csv"])
def test_they_survive_our_store_and_an_export(format, tmp_path):
    onlooker.import_demos(Demos.from_arrays(list(STATES)), tmp_path / "store")
    onlooker.export(tmp_path / "store", format, tmp_path / f"out.{format}")
    assert_whole(onlooker.load_demos(tmp_path / f"out.{format}", task=TASK))


def test_episodes_with_and_without_actions_are_not_mixed(tmp_path):
    arrays = {"run_0/obs": STATES[0], "run_0/actions": ANGLES[0], "run_1/obs": STATES[1]}
    with pytest.raises(OnlookerError, match="run_0 has actions, but run_1 has none"):
        onlooker.load_demos(hdf5(tmp_path, arrays))


@pytest.mark.parametrize("beside", ["states.npy", "obs_mean.npy", "states.csv"])
def test_a_file_beside_the_episodes_is_not_taken_for_states(beside, tmp_path):
    for index, states in enumerate(STATES):
        np.savez(tmp_path / f"run_{index}.npz", obs=states, actions=ANGLES[index])
    files(tmp_path, {beside: FLAT[:3] if beside.endswith("npy") else "1,2,3\n4,5,6"})
    demos = onlooker.load_demos(tmp_path)
    assert demos.has_actions and demos.episodes == EPISODES


def effort(observations, actions, next_observations, terminated, info):
    return -np.abs(actions).sum(axis=1)


@pytest.mark.parametrize(
    "call",
    [
        lambda demos, out: onlooker.recover(demos, out),
        lambda demos, out: onlooker.recover(demos, out, method="sqil", task=TASK),
        lambda demos, out: onlooker.recover(
            demos, out, method="airl", task=TASK, settings={"state_only": False}
        ),
        lambda demos, out: onlooker.recover(
            demos, out, method="maxent", task=TASK, features=lambda *x: {"effort": effort(*x)}
        ),
        lambda demos, out: onlooker.offline(demos, out, method="klac"),
        lambda demos, out: onlooker.export(demos, "minari", out),
        lambda demos, out: onlooker.check(effort, demos, task=TASK, settings={"check_steps": 256}),
    ],
)
def test_what_needs_actions_says_so(call, tmp_path):
    with pytest.raises(OnlookerError, match="needs actions, and these demos hold states alone"):
        call(Demos.from_arrays(list(STATES), task=TASK), tmp_path / "out")


@pytest.mark.parametrize("method", ["gail", "airl", "maxent", "density"])
def test_a_method_learns_from_states(method, climbing_demos, tmp_path):
    log = onlooker.load_demos(climbing_demos[SLOPE])
    first, *_, last = log.by_stage()
    columns = {name: getattr(last, name) for name in ("next_observations", "episode")}
    states = Demos.from_arrays(last.observations, **columns, task=SLOPE)
    settings = {k: v for k, v in quick_method(method).items() if k != "from_clone"}
    settings |= {} if method == "gail" else {"check": False}
    onlooker.recover(states, tmp_path, method=method, task=SLOPE, threads=1, settings=settings)
    assert score(SLOPE, tmp_path) > (first.mean_return + last.mean_return) / 2
