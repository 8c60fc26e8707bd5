"""The names of observations, and the reading settings that choose a part of the demos."""

import gymnasium as gym
import numpy as np
import pytest
from builders import walks

import onlooker
from onlooker import Demos, OnlookerError
from onlooker.features.generic import Term
from onlooker.features.names import _USUAL, names_in_task

BOX2D = ("LunarLander-v3", "BipedalWalker-v3")
OTHER_WIDTHS = [
    ("Ant-v5", {"include_cfrc_ext_in_observation": False}),
    ("Humanoid-v5", {"include_cinert_in_observation": False}),
    ("Swimmer-v5", {"exclude_current_positions_from_observation": False}),
    ("Hopper-v5", {"exclude_current_positions_from_observation": False}),
]


@pytest.mark.parametrize(
    ("task", "kwargs"), [*((task, {}) for task in _USUAL if task not in BOX2D), *OTHER_WIDTHS]
)
def test_each_column_of_a_task_has_a_name_of_its_own(task, kwargs):
    with gym.make(task, **kwargs) as env:
        assert len(set(names_in_task(task, kwargs))) == env.observation_space.shape[0]


@pytest.mark.parametrize(
    ("task", "name", "actual"),
    [
        ("Hopper-v5", "torso height", lambda data: data.joint("rootz").qpos[0]),
        ("HalfCheetah-v5", "forward velocity", lambda data: data.joint("rootx").qvel[0]),
        ("Walker2d-v5", "left foot angle", lambda data: data.joint("foot_left_joint").qpos[0]),
        ("Humanoid-v5", "left knee angle", lambda data: data.joint("left_knee").qpos[0]),
        ("Pusher-v5", "object y", lambda data: data.body("object").xpos[1]),
        ("Reacher-v5", "sin(shoulder angle)", lambda data: np.sin(data.joint("joint0").qpos[0])),
    ],
)
def test_a_name_says_what_the_simulator_holds(task, name, actual):
    with gym.make(task) as env:
        obs = env.reset(seed=0)[0]
        assert obs[names_in_task(task, {}).index(name)] == pytest.approx(actual(env.unwrapped.data))


@pytest.mark.parametrize(
    ("task", "term", "label"),
    [
        ("Reacher-v5", Term("norm", 8), "the distance from fingertip to target"),
        (
            "Reacher-v5",
            Term("norm", 7),
            "‖elbow angular velocity, fingertip minus target x‖",
        ),
        ("Pusher-v5", Term("gap", 17, other=20, size=3), "the distance from object to goal"),
        ("CartPole-v1", Term("distance", 2, shape="within", radius=0.1), "|pole angle| < 0.1"),
        ("mine", Term("norm", 8), "‖obs[8], obs[9]‖"),
    ],
)
def test_a_term_in_words(task, term, label):
    assert term.label((), names_in_task(task, {})) == label


def test_a_dict_is_named_by_its_keys():
    obs = {"goal": np.ones((5, 2)), "speed": np.arange(5.0)}
    assert Demos.from_arrays(obs, np.zeros(5)).observation_names == ("goal[0]", "goal[1]", "speed")


@pytest.mark.parametrize(
    ("header", "columns", "names"),
    [
        ("obs_angle,obs_speed,action", {}, ("angle", "speed")),
        ("x,$y$,u", {"obs": ["$y$", "x"], "action": "u"}, ("$y$", "x")),
        ("obs_0,obs_1,action", {}, ()),
        ("obs_x,obs_x,action", {}, ()),
    ],
)
def test_a_header_names_the_columns_and_an_import_keeps_them(header, columns, names, tmp_path):
    rows = np.random.default_rng(0).normal(size=(20, 3))
    np.savetxt(tmp_path / "log.csv", rows, delimiter=",", header=header, comments="")
    onlooker.import_demos(tmp_path / "log.csv", tmp_path / "out", settings={"columns": columns})
    assert onlooker.load_demos(tmp_path / "out").observation_names == names


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"observation_names": "a,b"}, "has 2 names, but an observation has 1"),
        ({"n_demos": 61}, "have 60 episodes"),
        ({"n_demos": 0}, "above 0"),
        ({"log_steps": 10**6}, "Lower it"),
    ],
)
def test_what_the_demos_lack_is_refused(settings, message, tmp_path):
    with pytest.raises(OnlookerError, match=message):
        onlooker.import_demos(walks(), tmp_path, settings=settings)


def test_parallel_environments_are_not_cut_by_rows():
    rows = np.random.default_rng(0).normal(size=(2, 160, 1))
    with pytest.raises(OnlookerError, match="side by side"):
        Demos.from_arrays(*rows, settings={"interleaved_envs": 4, "stage_steps": 40})


def test_a_part_of_the_demos(target_demos, tmp_path):
    whole = onlooker.load_demos(target_demos)
    assert onlooker.load_demos(target_demos, settings={"n_demos": 3}).episodes == 3
    part = onlooker.load_demos(target_demos, settings={"log_steps": 300})
    assert (part.steps, part.stages, part.notes) == (512, 2, ())
    assert np.array_equal(part.actions, whole.actions[:512])
    assert onlooker.import_demos(walks(), tmp_path, settings={"stage_steps": 100})["stages"] == 6
