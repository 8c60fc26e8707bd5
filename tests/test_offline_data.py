"""`offline` on logs in odd units, of buttons, and of wide or finite observations."""

import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

import onlooker
from onlooker.irl.offline import GRADIENT_STEPS
from onlooker.irl.offline.bopah import BOPAH, BOPAHSingle
from onlooker.irl.offline.estimate import EstimateSettings, ReturnEstimator
from onlooker.irl.offline.klac import KLAC
from onlooker.irl.offline.maps import state_maps
from onlooker.irl.offline.td3_bc import TD3BC

SMALL = {"gamma": 0.5, "net_arch": (16,), "learning_rate": 0.01, "batch_size": 64}
ROWS = np.arange(600)


def log_of(obs, actions, rewards, action_space):
    return onlooker.Demos(
        observations=obs[:-1].astype(np.float32),
        actions=actions,
        next_observations=obs[1:].astype(np.float32),
        rewards=rewards,
        has_next=np.ones(len(ROWS), bool),
        terminated=np.zeros(len(ROWS), bool),
        truncated=ROWS % 10 == 9,
        episode=ROWS // 10,
        stage=0 * ROWS,
        observation_space=spaces.Box(-np.inf, np.inf, obs.shape[1:]),
        action_space=action_space,
    )


def test_td3_bcs_targets_span_a_tenth_of_a_short_episode():
    demos = replace(aiming(), terminated=ROWS % 30 == 29, episode=ROWS // 30)
    assert TD3BC().problem(demos, 0).n_steps == 3
    assert TD3BC(n_steps=7).problem(demos, 0).n_steps == 7


def aiming(obs_unit=1.0, action_unit=1.0, reward_unit=1.0, width=2):
    """Random actions, of which the best would have been the first observation."""
    rng = np.random.default_rng(0)
    obs, actions = rng.uniform(-1, 1, (len(ROWS) + 1, width)), rng.normal(0, 0.7, (len(ROWS), 1))
    rewards = -reward_unit * (actions[:, 0] - obs[:-1, 0]) ** 2
    actions = (action_unit * actions).astype(np.float32)
    return log_of(obs_unit * obs, actions, rewards, spaces.Box(-np.inf, np.inf, (1,)))


def improved(method, demos, steps):
    improver = method.start(method.problem(demos, 0), steps, 0)
    improver.advance(0, steps)
    return improver


def outcome(*units):
    """The actions, the estimate and the map of values, each divided by its unit."""
    method, demos = BOPAH(**SMALL, n_centers=2, hyper_steps=4, kl_weight=0.4), aiming(*units)
    improver = improved(method, demos, 40)
    values = np.array(state_maps(improver, demos)["value"][0]["values"], float)
    by_models, by_fqe = (
        ReturnEstimator(demos, EstimateSettings(estimator=name, estimate_steps=10), 0)(
            improver.policy
        )["estimated_return"]
        for name in ("model", "fqe")
    )
    return (
        improver.policy.act(demos.observations) / units[1],
        by_models / units[2],
        by_fqe / units[2],
        values / units[2],
    )


def test_units_do_not_matter():
    usual = outcome(1, 1, 1)
    assert np.corrcoef(usual[0][:, 0], aiming().observations[:, 0])[0, 1] > 0.5
    for units in ((1e-9, 1e9, 1e-9), (1e9, 1e-9, 1e9)):
        for found, expected in zip(outcome(*units), usual, strict=True):
            np.testing.assert_allclose(found, expected, rtol=0.01, atol=0.005)


def test_a_constant_observation_of_any_size_is_mapped():
    demos = aiming()
    demos.observations[:, 1] = demos.next_observations[:, 1] = 1e9
    json.dumps(state_maps(improved(KLAC(**SMALL), demos, 1), demos), allow_nan=False)


def test_buttons_are_improved():
    rng = np.random.default_rng(0)
    obs, pressed = rng.uniform(-1, 1, (len(ROWS) + 1, 2)), rng.integers(2, size=(len(ROWS), 2))
    right = obs[:-1] > 0
    demos = log_of(obs, pressed, (pressed == right).sum(axis=1) / 2, spaces.MultiBinary(2))
    policy = improved(KLAC(**SMALL, actor_learning_rate=0.01), demos, 100).policy
    assert np.mean(policy.act(demos.observations) == right) > 0.8


def test_wide_observations_take_a_few_times_their_own_memory():
    demos, method = aiming(width=2000), BOPAH(**SMALL, hyper_steps=1, model_steps=0)
    improved(method, aiming(), 1)  # which imports and compiles
    tracemalloc.start()
    improved(method, demos, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * demos.observations.nbytes


@pytest.mark.parametrize(
    ("method", "steps", "named"),
    [
        (KLAC(kl_weight=0.1, gamma=0.9), GRADIENT_STEPS, []),
        (BOPAHSingle(), 50, []),
        (BOPAH(n_centers=0), GRADIENT_STEPS, []),
        (KLAC(net_arch=(8,)), 50, ["net_arch", "--steps"]),
        (BOPAH(kl_weight=2, n_centers=5), 500, ["kl_weight", "n_centers", "--steps"]),
    ],
)
def test_the_exact_solver_points_out_what_it_does_not_use(method, steps, named, caplog):
    both = spaces.Discrete(2)
    demos = log_of(np.eye(2)[np.arange(len(ROWS) + 1) % 2], ROWS % 2, ROWS % 3 / 2, both)
    method.start(method.problem(replace(demos, observation_space=both), 0), steps, 0)
    assert [each.partition(" has no effect")[0].split()[-1] for each in caplog.messages] == named
