"""Videos, read back frame by frame, and the errors where nothing can render."""

import ctypes.util
import os
import shutil
import sys

import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import painted
import pytest

from onlooker import OnlookerError, evaluate
from onlooker.irl.envs.task import Task, TaskSettings
from onlooker.irl.scoring.video import write_video

gym.register("Local-v0", painted.Painted, max_episode_steps=8)  # in this process alone


def film(path, name="Painted-v0", force=False, **settings):
    task = Task(name, TaskSettings(**settings))
    size = task.action_space.shape or ()
    write_video(task, {"policy": lambda obs, _: np.ones((1, *size), int)}, path, 0, force)


@pytest.fixture
def headless(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)


def test_actors_play_side_by_side_from_the_same_start(tmp_path):
    actors = {
        "policy": lambda obs, _: np.full((1, 1), 9.0),  # clipped to 1
        "expert": lambda obs, _: np.where(obs < 60, 0.4, 0.0),
    }
    path = tmp_path / "new" / "both.mp4"
    write_video(Task("Painted-v0"), actors, path, 3, False)
    frames = iio.imread(path, plugin="FFMPEG").astype(int)
    left, right = frames[:, 55, 125], frames[:, 55, 380]
    # Every second step is shown, and the policy's episode ends after four.
    assert left[:, 0] == pytest.approx([0, 100, 200, 200, 200], abs=8)
    assert right[:, 0] == pytest.approx([0, 40, 60, 60, 60], abs=8)
    assert [left[0, 1], right[0, 1]] == pytest.approx(
        [np.random.default_rng(3).integers(256)] * 2, abs=8
    )
    assert iio.immeta(path, plugin="FFMPEG")["fps"] == 25
    labels = frames[0, :30, :80] > 150, frames[0, :30, 255:335] > 150
    assert labels[0].any() and labels[1].any() and (labels[0] != labels[1]).any()
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    "source",
    [
        gym.wrappers.ClipAction(gym.make("Painted-v0")),
        lambda: gym.make("Local-v0"),
        Task.vector(lambda n, seed: gym.make_vec("Painted-v0", n, "async")),
    ],
    ids=["object", "factory", "vector"],
)
def test_a_task_without_an_id_is_filmed(tmp_path, source):
    film(tmp_path / "a.gif", source)
    frames = iio.imread(tmp_path / "a.gif", index=None).astype(int)
    assert frames[:, 55, 125, 0] == pytest.approx([0, 100, 200], abs=8)


def test_force_replaces_a_file_with_a_gif_drawn_by_pygame(tmp_path, headless):
    path = tmp_path / "pole.gif"
    path.write_text("mine")
    with pytest.raises(OnlookerError, match="--force"):
        film(path)
    assert path.read_text() == "mine"
    film(path, "CartPole-v1", force=True, max_episode_steps=4)
    frames = iio.imread(path, index=None)
    assert len(frames) == 3 and (frames[0, 40:] != frames[-1, 40:]).any()


def test_mujoco_renders_without_a_display(tmp_path, headless):
    if not (ctypes.util.find_library("OSMesa") or os.environ.get("CI")):
        pytest.skip("MuJoCo is not filmed, as there is no OSMesa: apt install libosmesa6")
    small = {"width": 64, "height": 64}
    film(tmp_path / "arm.mp4", "Reacher-v5", max_episode_steps=4, env_kwargs=small)
    frames = iio.imread(tmp_path / "arm.mp4", plugin="FFMPEG").astype(int)[:, 40:]
    assert len(frames) == 3 and np.abs(frames[0] - frames[-1]).max() > 30


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere there is always a display.")
def test_a_backend_that_needs_a_display_names_the_remedy(tmp_path, headless, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "glfw")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OnlookerError, match=r"Unset MUJOCO_GL=glfw.*libosmesa6"):
        film(tmp_path / "arm.mp4", "Reacher-v5")
    assert not (tmp_path / "arm.mp4").exists()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("crash", "Cannot render Painted-v0: it crashed"),
        ("pygame", r"needs the package pygame.*pip install '\.\[video\]'"),
        ("step", "failed at step 1 of the video: RuntimeError: the wheel came off"),
    ],
)
def test_a_failing_task_is_an_error_that_keeps_the_old_video(tmp_path, fault, message):
    path = tmp_path / "old.mp4"
    path.write_text("mine")
    with pytest.raises(OnlookerError, match=message):
        film(path, force=True, env_kwargs={"fault": fault})
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "mine"


def test_episodes_are_shown_live(tmp_path, headless, monkeypatch):
    settings = {"env_kwargs": {"window": str(window := tmp_path / "window")}}
    options = {"episodes": 2, "render": True, "threads": 1, "settings": settings}
    if sys.platform == "linux":
        with pytest.raises(OnlookerError, match="needs a display"):
            evaluate("Painted-v0", lambda obs: [1.0], **options)
    monkeypatch.setenv("DISPLAY", "unused")
    assert evaluate("Painted-v0", lambda obs: [1.0], **options)["mean_length"] == 4
    assert np.loadtxt(window).tolist() == [50, 100, 150, 200] * 2


def test_bad_requests_are_refused(tmp_path):
    with pytest.raises(OnlookerError, match=r"\.mp4 or \.gif"):
        film(tmp_path / "a.avi")
    with pytest.raises(OnlookerError, match=r"cannot render.*rgb_array"):
        film(tmp_path / "a.mp4", "Blind-v0")
    (tmp_path / "folder.mp4").mkdir()
    with pytest.raises(OnlookerError, match="is a folder"):
        film(tmp_path / "folder.mp4", force=True)


def test_a_missing_ffmpeg_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(tmp_path / "absent"))
    with pytest.raises(OnlookerError, match="IMAGEIO_FFMPEG_EXE"):
        film(tmp_path / "a.mp4")
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(OnlookerError, match=r"pip install '\.\[video\]'"):
        film(tmp_path / "a.mp4")


@pytest.mark.skipif(not shutil.which("false"), reason="No program stands in for a broken ffmpeg.")
def test_a_failing_ffmpeg_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", shutil.which("false"))
    with pytest.raises(OnlookerError, match="ffmpeg could not write"):
        film(tmp_path / "a.mp4")
    assert not list(tmp_path.iterdir())
