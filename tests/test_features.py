from functools import partial

import numpy as np
import pytest
import toys

from onlooker import OnlookerError
from onlooker.features import TASK_FEATURES, Transitions, feature_map
from onlooker.features.generic import Term, generic_terms, term_scales
from onlooker.irl.envs.rollout import Runner
from onlooker.irl.envs.task import Task


def two_steps(next_observations):
    actions = np.array([[0.6, -0.8], [0.5, 0.0]])
    info = {"x_velocity": np.array([1.5, -2.0])}
    before = np.zeros_like(next_observations)
    return Transitions(before, actions, next_observations, np.array([False, True]), info)


def columns(features, steps):
    names, values = feature_map(features)(steps)
    return dict(zip(names, values.T.tolist(), strict=True))


def test_rbfs_lie_over_the_offset_after_the_step():
    next_obs = np.zeros((2, 10))
    next_obs[:, 8:] = [[0.1, -0.2], [0.05, 0.0]]
    found = columns("rbf", two_steps(next_obs))
    assert len(found) == 26
    assert found["bump(+0.1,-0.2)"] == pytest.approx([1, np.exp(-8.5)], rel=1e-5)
    assert found["bump(+0.0,+0.0)"] == pytest.approx([np.exp(-10), np.exp(-0.5)], rel=1e-5)
    assert found["action_norm"] == [1, 0.25]


def test_locomotion_terms():
    steps = two_steps(np.full((2, 105), 0.5))
    gliding = {"forward_velocity": [1.5, -2], "action_norm": [1, 0.25]}
    assert columns("gliding", steps) == gliding
    assert columns("walking", steps) == {**gliding, "alive": [1, 0]}
    assert columns("ant", steps) == {**gliding, "alive": [1, 0], "contact_cost": [19.5, 19.5]}


@pytest.mark.parametrize(
    ("name", "weights"),
    [
        ("Hopper-v5", [1, 1, -1e-3]),
        ("Walker2d-v5", [1, 1, -1e-3]),
        ("HalfCheetah-v5", [1, -0.1]),
        ("Swimmer-v5", [1, -1e-4]),
        ("Ant-v5", [1, 1, -0.5, -5e-4]),
    ],
)
def test_true_weights_give_the_true_reward(name, weights):
    task, rng = Task(name), np.random.default_rng(0)
    shape = (2, *task.action_space.shape)
    with Runner(task, 2, np.random.SeedSequence(0)) as runner:
        rollout = runner.collect(lambda *_: rng.standard_normal(shape, np.float32), 60)
    _, values = feature_map(TASK_FEATURES[name])(rollout.transitions)
    np.testing.assert_allclose(values @ weights, rollout.true_rewards, atol=1e-5)


@pytest.mark.parametrize(
    "features", ["toys:push_features", toys.push_features, partial(toys.push_features)]
)
def test_a_users_function_is_a_feature_map(features):
    assert columns(features, two_steps(np.zeros((2, 3)))) == {"push": pytest.approx([0.6, 0.5])}


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        (np.zeros((2, 1)), "must return a dict"),
        ({}, "must return a dict"),
        ({"tall": np.zeros((2, 1))}, r"'tall'.*shape \(2, 1\)"),
        ({"endless": np.array([0, np.inf])}, "NaN or infinity"),
        ({"words": np.array(["a", "b"])}, "'words'.*numbers"),
    ],
)
def test_a_bad_feature_function_is_refused(returned, cause):
    with pytest.raises(OnlookerError, match=cause):
        feature_map(lambda *_: returned)(two_steps(np.zeros((2, 3))))


@pytest.mark.parametrize(("state", "forces"), [(27, 78), (29, 78), (27, 0), (29, 0)])
def test_ants_contact_cost_reads_the_forces_wherever_they_lie(state, forces):
    next_obs = np.hstack([np.full((2, state), 9.0), np.full((2, forces), 0.5)])
    assert columns("ant", two_steps(next_obs))["contact_cost"] == [forces / 4] * 2


@pytest.mark.parametrize(
    ("name", "env_kwargs", "true_reward", "cause"),
    [
        ("walking", {"terminate_when_unhealthy": False}, None, "terminate_when_unhealthy=False"),
        ("ant", {"include_cfrc_ext_in_observation": False}, None, "include_cfrc_ext"),
        ("rbf", {"xml_file": "long_arm.xml"}, None, "long_arm.xml"),
        ("gliding", None, "mine:backwards", "mine:backwards"),
        ("walking", {"terminate_when_unhealthy": True, "ctrl_cost_weight": 1}, None, None),
        ("tabular", {}, "mine:backwards", None),
    ],
)
def test_a_tasks_features_name_the_arguments_that_they_do_not_follow(
    name, env_kwargs, true_reward, cause
):
    warnings = feature_map(name).warnings(env_kwargs, true_reward)
    assert [cause in each for each in warnings] == ([True] if cause else [])


def test_squares_of_bytes_do_not_overflow():
    steps = two_steps(np.array([[200, 150], [3, 4]], np.uint8))
    assert Term("square").values(steps, None).tolist() == [40_000, 9]
    assert Term("norm").values(steps, None).tolist() == [250, 5]


def test_a_norm_converts_a_column_in_other_units():
    next_obs = np.array([[3.0, 4000], [4, 3000], [0, 0]])
    steps = Transitions(next_obs, np.zeros(3, int), next_obs, np.zeros(3, bool), {})
    (norm,) = [term for term in generic_terms(steps) if term.kind == "norm"]
    assert norm.name([]) == "‖obs[0], 0.001 obs[1]‖"
    assert norm.values(steps, None) == pytest.approx([5, 5, 0])


def test_a_terms_scale_is_a_power_of_two_near_its_largest_value():
    terms = [Term("linear"), Term("square"), Term("linear", 1), Term("alive")]
    assert term_scales(terms, two_steps(np.array([[-9.0, 0], [1, 0]])), None).tolist() == [
        8,
        64,
        1,
        1,
    ]
