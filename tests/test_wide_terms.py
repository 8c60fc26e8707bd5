"""The wider language of rewards, how a formula is grown in it, and the kinds of learner."""

from dataclasses import replace
from itertools import combinations

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from learner_logs import climbing, fit, with_features

import onlooker
from onlooker import Demos
from onlooker.features import Transitions
from onlooker.features.generic import Term
from onlooker.features.wide import shortened_distances
from onlooker.irl.interop.onnx_reward import write_reward_onnx
from onlooker.irl.methods.ending_kinds import boxes, kinds_of, strays_among
from onlooker.irl.methods.from_learner.ending_terms import ending_kinds
from onlooker.irl.methods.from_learner.formulas import Constrained
from onlooker.irl.methods.from_learner.growth import GrowthPath
from onlooker.irl.methods.from_learner.learner_kinds import is_off_policy, learns_within_stages
from onlooker.irl.methods.from_learner.natgrad import NatGrad
from onlooker.irl.methods.from_learner.progress import Progress
from onlooker.irl.methods.stages import finer_stages
from onlooker.irl.models.linear_reward import LinearReward
from onlooker.irl.models.policy import Policy
from onlooker.irl.models.residual_reward import ResidualReward
from onlooker.irl.models.reward import RewardInputs
from onlooker.irl.models.reward_files import REWARD_FILE, read_reward, write_reward

QUICK = {"clone_min_updates": 20, "value_units": 8, "fit_rounds": 2, "folds": 2}
STEP = Transitions(
    np.array([[2.0, 0, 0, 0]]), np.array([[0.5]]), np.array([[1.0, 2, 4, 6]]), np.ones(1, bool), {}
)
TERMS = [
    (Term("gap", 0, other=2, size=2), "‖obs[0:2] - obs[2:4]‖", 5),
    (Term("length", 0, size=3), "‖obs[0:3]‖", 21**0.5),
    (Term("excess", 3, other=1), "max(0, obs[3] - obs[1])", 4),
    (Term("above", 2, 3), "max(0, obs[2] - 3)", 1),
    (Term("below", 1, 5), "max(0, 5 - obs[1])", 3),
    (Term("step", 1, 1.5), "obs[1] > 1.5", 1),
    (Term("product", 1, other=2), "obs[1] × obs[2]", 8),
    (Term("change_product", 0, other=3), "previous obs[0] × obs[3]", 12),
    (Term("action_product", 0), "action[0] × previous obs[0]", 1),
    (Term("distance", 1, shape="near", radius=2), "exp(-(|obs[1]| / 2)²)", np.exp(-1)),
    (Term("distance", 1, shape="within", radius=1), "|obs[1]| < 1", 0),
    (Term("distance", 1, shape="final"), "|obs[1]| at a termination", 2),
]


@pytest.mark.parametrize(("term", "name", "value"), TERMS)
def test_a_term_is_what_its_name_says(term, name, value):
    assert term.name(()) == name
    assert term.values(STEP, None)[0] == pytest.approx(value)


@pytest.mark.parametrize("actions", [spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([3, 2])])
def test_a_formula_with_a_network_is_stored_and_exported_whole(actions, tmp_path):
    rng, seen = np.random.default_rng(0), spaces.Box(-9, 9, (4,))
    policy = Policy.create(seen, actions, rng)
    policy.network.parameters += rng.normal(0, 0.3, policy.network.parameters.shape)
    terms = [term for term, *_ in TERMS]
    formula = LinearReward(RewardInputs(seen, actions), terms, rng.normal(size=len(terms)))
    reward = ResidualReward(formula, policy, 3.0, -1.0)
    obs, next_obs = rng.normal(0, 3, (2, 50, 4)).astype(np.float32)
    step = obs, policy.act(obs, policy.noise(rng, 50)), next_obs, rng.random(50) < 0.3
    assert reward.likeness(obs, policy.act(obs)) == pytest.approx(1)
    assert 0 < reward.likeness(*step[:2]).mean() < 0.95
    write_reward(reward, tmp_path)
    stored = read_reward(tmp_path / REWARD_FILE)
    np.testing.assert_allclose(stored(*step), reward(*step), rtol=1e-6)
    write_reward_onnx(stored, tmp_path / "r.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "r.onnx")
    given = {each.name: part for each, part in zip(session.get_inputs(), step, strict=True)}
    np.testing.assert_allclose(session.run(None, given)[0], reward(*step), atol=1e-3)


def test_only_blocks_that_came_together_are_proposed():
    early, late = np.random.default_rng(0).normal(size=(2, 500, 7))
    late[:, 1:3] = late[:, 4:6] + 0.1 * late[:, 1:3]
    steps = (Transitions(x, x[:, :1], x, np.zeros(500, bool), {}) for x in (early, late))
    found = shortened_distances(*steps, range(7), 1)
    assert found[1] == Term("gap", 1, other=4, size=2)
    assert all(term.other - term.at == 3 for term in found)


def growth(count, **settings):
    nothing = np.zeros(count)
    progress = Progress(nothing, np.eye(count), nothing)
    terms = [Term("square", i) for i in range(count)]
    return GrowthPath(terms, np.ones(count), progress, NatGrad(**settings))


@pytest.mark.parametrize("seed", range(5))
def test_growth_finds_the_formula_that_trying_every_one_does(seed):
    rng = np.random.default_rng(seed)
    regressors = rng.normal(size=(200, 7)) + rng.normal(size=(200, 1))
    targets = regressors @ [-1, 0, -0.6, 0, 0.8, -0.1, 0] + rng.normal(size=200)

    def merit(kept):
        weights, (misfit,), *_ = np.linalg.lstsq(regressors[:, kept], targets)
        return -misfit - 30 * len(kept) if (weights < 0).all() else -np.inf

    best = max((list(each) for n in range(1, 8) for each in combinations(range(7), n)), key=merit)
    assert np.flatnonzero(growth(7)(regressors, targets)[0]).tolist() == best


def test_progress_decides_between_terms_that_explain_the_steps_alike():
    rng = np.random.default_rng(0)
    regressors = rng.normal(size=(300, 1)) + 0.1 * rng.normal(size=(300, 2))
    targets, path = rng.normal(size=300) - regressors.mean(axis=1), growth(2)
    for risen in (0, 1):
        progress = replace(path.progress, gains=-np.eye(2)[risen])
        weights = replace(path, progress=progress)(regressors, targets)[0]
        assert np.flatnonzero(weights).tolist() == [risen]


def test_a_mistake_brings_in_the_term_that_rules_it_out():
    rng = np.random.default_rng(0)
    regressors = rng.normal(size=(300, 2)) * [1, 0.3]
    targets = rng.normal(size=300) - regressors[:, 0]
    assert growth(2)(regressors, targets)[0, 1] == 0
    weights = Constrained(growth(2), np.array([[-30.0, 60]]))(regressors, targets)[0]
    assert weights[1] == pytest.approx(weights[0] / 2, rel=0.05) and weights[0] < -0.8


def test_a_distance_between_two_observations_is_recovered():
    """The action sets the first observation, and the learner comes to match the third."""
    rng, stage = np.random.default_rng(0), np.repeat(range(8), 800)
    obs = rng.standard_normal((len(stage), 3), np.float32)
    actions = rng.normal(stage[:, None] / 8 * obs[:, 2:], 0.4 * 0.9 ** stage[:, None])
    after = np.column_stack([actions, obs[::-1, 1], obs[:, 2]])
    rows = {"next_observations": after, "stage": stage, "episode": np.arange(len(stage))}
    demos = Demos.from_arrays(obs, actions, truncated=np.ones(len(stage), bool), **rows)
    main = fit(NatGrad(**QUICK, gamma=0), demos).reward.terms[0]
    assert (main.kind, main.at, main.other) == ("gap", 0, 2)


def test_own_features_compete_with_generic_terms():
    demos = with_features(climbing())
    unseen = replace(demos, next_observations=demos.next_observations[:, [2, 1, 2]])
    lacking = replace(demos, features=demos.features[:, 1:], feature_names=("side", "one"))
    for log, name in [(unseen, "height"), (lacking, "obs[0]")]:
        assert name in fit(NatGrad(**QUICK, add_generic=True), log).summary["terms"][0]["name"]


@pytest.mark.filterwarnings("error")
def test_endings_that_are_all_unlike_raise_no_warning():
    rng = np.random.default_rng(0)
    terminal = np.arange(5.0, 35)[:, None]
    kinds, lie_apart = kinds_of(terminal, rng.uniform(-1, 1, (200, 1)))
    assert len(set(kinds)) == 1 and not lie_apart


def test_regions_that_lie_apart_are_the_kinds_of_ending():
    """The pit is at −3. The learner comes to enter its goal, from 2 to 4, at the far end."""
    rng, stages = np.random.default_rng(0), []
    for pits, goal in [(30, 2), (10, 2.5), (1, 3)]:
        places = [*rng.uniform(-3.2, -3, pits), *rng.uniform(goal, goal + 1, 40)]
        paths = [np.vstack([rng.uniform(-2, 1.5, (9, 1)), [[place]]]) for place in places]
        actions = [np.zeros((9, 1))] * len(paths)
        stages.append(Demos.from_arrays(paths, actions, terminated=[True] * len(paths)))
    kinds = ending_kinds(stages, [0], 4)
    assert kinds.at(np.array([[-3.1], [2.05], [3.9], [50]])).tolist() == [0, 1, 1, 0]


def test_a_beginners_scattered_endings_are_strays():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 7, 8)
    states = np.vstack([rng.uniform(-1, 1, (400, 2)), 3 * np.c_[np.cos(angles), np.sin(angles)]])
    strays = strays_among(states, np.arange(408) >= 300)
    assert np.flatnonzero(strays).tolist() == list(range(400, 408))
    low, high = boxes(states, ~strays, strays)
    assert np.abs([low, high]).max() < 1.5


def acting(policy, space, envs=4):
    """Eight stages, in each of which `envs` environments take 1,000 steps and stop mid-episode."""
    rng, stage = np.random.default_rng(0), np.repeat(range(8), envs * 1000)
    obs, within = rng.normal(size=(len(stage), 2)), np.arange(len(stage)) % 1000 / 1000
    actions = policy(rng, obs, stage, stage + within)
    rows = {"stage": stage, "episode": np.arange(len(stage)) // 1000, "next_observations": obs}
    demos = Demos.from_arrays(obs, actions, action_space=space, **rows)
    return replace(demos, truncated=np.zeros(len(stage), bool))


def softmax(rng, obs, stage, _):
    return (obs[:, :1] * stage[:, None] * [-1, 0, 1] + rng.gumbel(size=(len(obs), 3))).argmax(1)


def greedy(rng, obs, *_):
    chosen = (obs[:, 0] + 0.3 * rng.normal(size=len(obs)) > 0).astype(int)
    return np.where(rng.random(len(obs)) < 0.1, rng.integers(2, size=len(obs)), chosen)


BOX = spaces.Box(-1, 1, (2,))


@pytest.mark.parametrize(
    ("policy", "space", "expected"),
    [
        (lambda rng, obs, k, _: rng.normal(0.1 * k[:, None] * obs).clip(-1, 1), BOX, False),
        (lambda rng, obs, k, _: np.tanh(rng.normal(0.1 * k[:, None] * obs)), BOX, True),
        (lambda rng, obs, *_: rng.normal(np.tanh(obs), 0.1).clip(-1, 1), BOX, True),
        (softmax, spaces.Discrete(3), False),
        (greedy, spaces.Discrete(2), True),
    ],
)
def test_the_kind_of_learner_is_told_from_its_actions_unless_it_is_named(policy, space, expected):
    demos = acting(policy, space)
    assert is_off_policy(demos, NatGrad()) == expected
    other = "ppo" if expected else "stable_baselines3:SAC"
    assert is_off_policy(replace(demos, learner=other), NatGrad()) != expected


def test_a_stage_of_many_updates_is_noticed_and_cut_by_time():
    steady = acting(lambda rng, obs, k, _: rng.normal(0.5 * k[:, None] * obs), BOX)
    drifting = acting(lambda rng, obs, _, time: rng.normal(0.5 * time[:, None] * obs), BOX)
    assert not learns_within_stages(steady.by_stage(), NatGrad())
    assert learns_within_stages(drifting.by_stage(), NatGrad())
    timed = acting(lambda rng, obs, _, time: np.column_stack([time, time]), BOX)
    starts = [stage.actions.min() for stage in finer_stages(timed, 2000).by_stage()]
    np.testing.assert_allclose(starts, np.arange(16) / 2)


@pytest.mark.filterwarnings("ignore:.*Box observation space")
@pytest.mark.parametrize("name", ["Tank", "Parking", "Inventory", "Battery", "Cruise", "Courier"])
def test_the_small_tasks_of_the_suite_follow_gymnasium(name):
    assert onlooker.Task.of(f"onlooker/{name}-v0").time_limit >= 100
    check_env(gym.make(f"onlooker/{name}-v0").unwrapped, skip_render_check=True)
