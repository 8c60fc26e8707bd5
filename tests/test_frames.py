"""Images in the store: kept once, read as needed, played back, and learned from."""

import tracemalloc

import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import pytest
from gymnasium import spaces

import onlooker
from onlooker.demos import frames
from onlooker.demos.frames import FrameRows
from onlooker.irl.models import normalizer

SIDE, STEPS = 24, 60


def stacked_log(last=False, mixed=False, steps=STEPS):
    """One episode, each of whose observations stacks four frames of noise."""
    rng = np.random.default_rng(0)
    film = rng.integers(256, size=(steps + 4, SIDE, SIDE), dtype=np.uint8)
    obs = np.stack([film[k : k + steps + 1] for k in range(4)], axis=3 if last else 1)
    if mixed:
        obs = {"level": rng.random((steps + 1, 2), np.float32), "view": obs}
    ends = np.arange(steps) == steps - 1
    actions, space = rng.integers(2, size=steps), spaces.Discrete(2)
    return onlooker.Demos.from_arrays([obs], [actions], truncated=[ends], action_space=space)


@pytest.fixture
def on_disk(monkeypatch):
    monkeypatch.setattr(frames, "HELD_BYTES", 0)


@pytest.mark.parametrize(("last", "mixed"), [(False, False), (True, False), (False, True)])
def test_each_frame_is_stored_once(last, mixed, tmp_path):
    demos = stacked_log(last, mixed)
    onlooker.import_demos(demos, tmp_path)
    assert (tmp_path / "stages/000000/frames.bin").stat().st_size == (STEPS + 4) * SIDE**2
    again = onlooker.load_demos(tmp_path)
    assert type(again.observations) is np.ndarray and again.checksum() == demos.checksum()


def test_rows_on_disk_index_as_an_array_does(on_disk, tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "_PIECE_BYTES", 2**16)
    whole = stacked_log(mixed=True)
    onlooker.import_demos(whole, tmp_path)
    rows, expected = onlooker.load_demos(tmp_path).next_observations, whole.next_observations
    assert isinstance(rows, FrameRows)
    mask, some = np.arange(STEPS) % 7 == 0, np.array([[50, 3], [3, -1]])
    keys = [5, -1, slice(9, 2, -3), slice(0), mask, some, (4, 700), (mask, slice(3)), (..., 0)]
    for key in [*keys, (slice(40), [1, 9]), ([8, 2, 8], [5, 6, 7]), (None, 3)]:
        np.testing.assert_array_equal(rows[key], expected[key], strict=True)
    np.testing.assert_array_equal((rows / 255).mean(axis=0), (expected / 255).mean(axis=0))
    assert rows.reshape(-1).max() == 255
    rows /= 2
    np.testing.assert_array_equal(rows, expected / 2)


def test_damaged_or_replaced_frames_are_noticed(on_disk, tmp_path):
    onlooker.import_demos(stacked_log(), tmp_path)
    demos = onlooker.load_demos(tmp_path)
    onlooker.import_demos(stacked_log(steps=50), tmp_path, force=True)
    with pytest.raises(onlooker.OnlookerError, match="changed since"):
        demos.observations[0]
    with (file := tmp_path / "stages/000000/frames.bin").open("r+b") as opened:
        opened.write(b"smudge")
    with pytest.raises(onlooker.OnlookerError, match=r"damaged.*frames\.bin"):
        onlooker.load_demos(tmp_path)
    file.unlink()
    with pytest.raises(onlooker.OnlookerError, match=r"frames\.bin is missing"):
        onlooker.load_demos(tmp_path)


def test_cloning_never_holds_all_the_frames(on_disk, tmp_path, monkeypatch):
    monkeypatch.setattr(normalizer, "MOST_NUMBERS", 0)
    options = {"method": "bc", "threads": 1, "settings": {"n_epochs": 1, "batch_size": 8}}
    onlooker.recover(stacked_log(), tmp_path / "compiled", **options)
    onlooker.import_demos(stacked_log(steps=5000), tmp_path / "demos")
    demos = onlooker.load_demos(tmp_path / "demos")
    options["settings"] |= {"held_out": 0.001, "batch_size": 64}
    tracemalloc.start()
    onlooker.recover(demos, tmp_path / "clone", **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * demos.observations.nbytes  # as floats they would take four times that


def test_recorded_frames_are_played_back(tmp_path, target_demos):
    levels = np.array([0, 100, 200], np.uint8)[:, None, None, None] * np.ones((4, 8, 8), np.uint8)
    levels[:, :3] = 255  # only the newest frame of a stack is shown
    demos = onlooker.Demos.from_arrays([levels, levels[1:]], [np.zeros((2, 1)), np.zeros((1, 1))])
    onlooker.export(demos, "mp4", tmp_path / "film.mp4")
    film = iio.imread(tmp_path / "film.mp4", plugin="FFMPEG")[:, 150, :, 0].astype(int)
    assert pytest.approx(np.array([[0, 100, 200], [100, 200, 200]]), abs=6) == film[:, [120, 360]].T
    with pytest.raises(onlooker.OnlookerError, match="no images"):
        onlooker.export(target_demos, "gif", tmp_path / "film.gif")


class Bright(gym.Env):
    """The action sets how bright the next picture is, and brightness is rewarded."""

    observation_space = spaces.Box(0, 255, (6, 6), np.uint8)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(self.np_random.integers(3))[0], {}

    def step(self, action):
        picture = self.np_random.integers(50, size=(6, 6)) + 100 * action
        return picture.astype(np.uint8), float(action), False, False, {}


gym.register("Bright-v0", Bright, max_episode_steps=8)
SMALL = {"n_envs": 4, "n_steps": 64, "batch_size": 64, "n_epochs": 2, "gamma": 0.5, "net_arch": "8"}
ADVERSARIAL = SMALL | {"disc_batch_size": 32, "disc_steps": 8, "disc_learning_rate": 3e-3}
FROM_IMAGES = {
    "natgrad": {"code_steps": 60, "code_size": 3, "gamma": 0.5, "clone_min_updates": 20},
    "trex": {"gradient_steps": 60, "batch_size": 8},
    "preferences": {"labeller": "true", "n_comparisons": 40, "rounds": 1, "n_networks": 1}
    | {"segment_steps": 3, "gradient_steps": 60},
    "airl": ADVERSARIAL | {"steps": 1024, "learning_rate": 0.0},
    "gail": ADVERSARIAL | {"steps": 2048, "learning_rate": 0.01, "from_clone": False},
}


@pytest.fixture(scope="module")
def brightening(tmp_path_factory):
    out, settings = tmp_path_factory.mktemp("bright"), SMALL | {"n_steps": 128, "n_epochs": 4}
    onlooker.record(
        "Bright-v0", out, steps=4096, threads=1, settings=settings | {"learning_rate": 3e-3}
    )
    return out


@pytest.mark.parametrize("method", FROM_IMAGES)
def test_a_method_learns_from_images_on_disk(method, brightening, on_disk, tmp_path):
    plays = {"task": "Bright-v0"} if method in ("gail", "airl") else {}
    settings = FROM_IMAGES[method] | ({"check": False} if method == "airl" else {})
    onlooker.recover(brightening, tmp_path, method=method, threads=1, settings=settings, **plays)
    if method == "gail":
        assert onlooker.evaluate("Bright-v0", tmp_path, threads=1)["mean_return"] > 14
        return
    first = onlooker.load_demos(brightening).by_stage()[0]
    rewards = onlooker.load_reward(tmp_path)(*first.transitions()[:4])
    assert np.corrcoef(rewards, first.rewards)[0, 1] > 0.7
    with pytest.raises(onlooker.OnlookerError, match="no ONNX form"):
        onlooker.export(tmp_path, "onnx", tmp_path / "reward.onnx")


def test_an_atari_game_is_recorded_in_stacked_frames(tmp_path):
    task = onlooker.Task("atari:Breakout", {"max_episode_steps": 30})
    assert task.observation_space == spaces.Box(0, 255, (4, 84, 84), np.uint8)
    onlooker.record(task, tmp_path, policy=lambda obs: 1, episodes=1, threads=1)
    demos = onlooker.load_demos(tmp_path)
    obs, next_obs = (x.reshape(30, 4, -1) for x in (demos.observations, demos.next_observations))
    assert (obs[:, 1:] == next_obs[:, :3]).all() and (obs != next_obs).any()
    assert (tmp_path / "stages/000000/frames.bin").stat().st_size <= 31 * 84**2
    small = {"env_kwargs": {"screen_size": 42, "stack_size": 2, "full_action_space": True}}
    task = onlooker.Task("atari:ALE/Pong-v5", small)
    assert (task.observation_space.shape, task.action_space.n) == ((2, 42, 42), 18)
    assert task.time_limit == 27_000
    with pytest.raises(onlooker.OnlookerError, match="Did you mean 'Breakout'"):
        onlooker.Task("atari:Brekout")
