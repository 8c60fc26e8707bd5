"""natgrad and logel: their maths, and that each finds a reward that is known."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from toys import CHOICE, SMALL_PPO, TARGET

import onlooker
from onlooker.features import Transitions
from onlooker.features.generic import Term, generic_terms, term_values
from onlooker.irl.methods.from_learner.candidates import Candidates
from onlooker.irl.methods.from_learner.natgrad import NatGrad
from onlooker.irl.methods.from_learner.penalties import RidgePath, SparsePath
from onlooker.irl.methods.from_learner.policy_changes import policy_changes
from onlooker.irl.methods.from_learner.step_fit import Steps, fit_steps
from onlooker.irl.methods.from_learner.term_advantages import ValueBasis, term_advantages
from onlooker.irl.methods.stages import comparable_stages
from onlooker.irl.models.normalizer import Normalizer

WATCHED = {**SMALL_PPO, "n_steps": 512, "batch_size": 256, "learning_rate": 1e-3}
DEFAULTS = NatGrad()


def aim_features(observations, actions, next_observations, terminated, info):
    """Target's reward is −a² + 1.6 a s₀, plus a term that the agent cannot change."""
    push = actions[:, 0]
    return {"effort": push**2, "aim": push * observations[:, 0], "decoy": push * observations[:, 1]}


def cue_features(observations, actions, next_observations, terminated, info):
    return {"match": observations[:, :3].argmax(axis=1) - 1 == actions, "decoy": actions == 0}


def recording(out, task, stages=8, **settings):
    chosen = {**WATCHED, **settings}
    onlooker.record(task, out, steps=stages * 2048, seed=1, threads=1, settings=chosen)
    return out


@pytest.fixture(scope="module")
def aiming(tmp_path_factory):
    return recording(tmp_path_factory.mktemp("aiming"), TARGET)


@pytest.fixture(scope="module")
def choosing(tmp_path_factory):
    return recording(tmp_path_factory.mktemp("choosing"), CHOICE)


def recover(demos, out, method=None, features=None, **settings):
    return onlooker.recover(
        demos, out, method=method, features=features, threads=1, settings=settings
    )


def weights(result):
    return {term["name"]: term["weight"] for term in result["terms"]}


def test_terms_against_hand_worked_values():
    next_obs, actions = np.array([[3.0, -4.0]]), np.array([[0.5, -1.0]])
    steps = Transitions(next_obs * 0, actions, next_obs, np.array([True]), {})
    expected = {
        Term("linear", 1): ("obs[1]", -4),
        Term("distance", 0, 1.0): ("|obs[0] - 1|", 2),
        Term("distance", 1, -0.5): ("|obs[1] + 0.5|", 3.5),
        Term("square", 0): ("obs[0]²", 9),
        Term("norm", 0): ("‖obs[0], obs[1]‖", 5),
        Term("action_norm"): ("action_norm", 1.25),
        Term("action_square", 0): ("action[0]²", 0.25),
        Term("alive"): ("alive", 0),
        Term("feature", 0): ("mine", 7),
    }
    values = term_values(list(expected), steps, np.array([[7.0]]))[0]
    names = [term.name(["mine"]) for term in expected]
    assert list(zip(names, values, strict=True)) == list(expected.values())


def test_an_observation_that_never_moves_gets_no_term():
    next_obs = np.random.default_rng(0).normal(size=(100, 3)) * [1, 0, 1]
    terms = generic_terms(Transitions(next_obs, next_obs[:, :1], next_obs, np.zeros(100, bool), {}))
    assert {term.at for term in terms if term.kind != "action_norm"} == {0, 2}
    assert Term("norm", 0) not in terms


@pytest.mark.parametrize("seed", range(4))
def test_the_fit_finds_weights_despite_unknown_step_sizes(seed):
    rng = np.random.default_rng(seed)
    expected, true = rng.normal(size=(12, 60, 3)), np.array([1.0, -0.5, 0.0])
    groups = np.arange(60) // 20
    scale = rng.uniform(0.3, 2, (12, 1)) * np.array([3, 1, 0.2])[groups]
    observed = expected @ true * scale + rng.normal(0, 0.2, (12, 60))
    fit = fit_steps(
        Steps(observed, expected, groups), RidgePath(np.ones(3), np.ones(3), DEFAULTS), 8, 5
    )
    np.testing.assert_allclose(fit.weights / fit.weights[0], true, atol=0.03)
    assert (fit.margins / fit.weights[0] < 0.05).all()
    assert fit.held_out_score > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_the_sparse_fit_keeps_real_terms_and_never_rewards_a_cost(seed):
    rng = np.random.default_rng(seed)
    terms = [Term(kind, at) for kind in ("linear", "square") for at in range(10)]
    true = np.zeros(20)
    true[[0, 11, 12]] = 1, -0.5, 0.5
    regressors = rng.normal(size=(600, 20))
    found = SparsePath(terms, np.ones(20), DEFAULTS)(
        regressors, regressors @ true + rng.normal(size=600)
    )[1]
    assert np.flatnonzero(found).tolist() == [0, 11]
    np.testing.assert_allclose(found[[0, 11]], [1, -0.5], atol=0.15)


@pytest.mark.parametrize(("knot", "kept"), [(3.5, "linear"), (1.0, "distance")])
def test_a_knot_replaces_a_line_only_where_the_data_show_it(knot, kept):
    rng = np.random.default_rng(0)
    speed = rng.uniform(0, 3.6, 400)
    regressors = np.stack([speed, np.abs(speed - knot)], axis=1)
    regressors -= regressors.mean(axis=0)
    path = SparsePath([Term("linear"), Term("distance", 0, knot)], np.ones(2), DEFAULTS)
    found = path(regressors, -regressors[:, 1] + rng.normal(size=400))[1]
    assert [path.terms[i].kind for i in np.flatnonzero(found)] == [kept]


def test_a_learner_with_a_fixed_std_still_shows_its_action_cost(tmp_path):
    """Natural-gradient steps on Target's reward, from the mean 0.5 s₁, with σ = 0.3."""
    rng = np.random.default_rng(0)
    stage = np.repeat(np.arange(10), 4096)
    obs = rng.uniform(-1, 1, (len(stage), 2))
    mean = 0.8 * obs[:, 0] + 0.75**stage * (obs @ [-0.8, 0.5])
    actions = rng.normal(mean, 0.3)[:, None]
    features = {"effort": actions[:, 0] ** 2, "aim": actions[:, 0] * obs[:, 0]}
    demos = onlooker.Demos.from_arrays(
        obs, actions, next_observations=rng.permutation(obs), stage=stage, features=features
    )
    found = weights(recover(demos, tmp_path, gamma=0))
    assert found["aim"] / found["effort"] == pytest.approx(-1.6, rel=0.25)


@pytest.mark.parametrize("clipped", [False, True])
def test_a_tilted_policy_changes_as_its_advantage_predicts(clipped):
    """N(0, 1) tilted by exp(0.2 a s) is N(0.2 s, 1): the step is 0.2 times that of A = a s."""
    rng, count = np.random.default_rng(0), 20_000
    obs, stage = rng.normal(size=(2 * count, 1)), np.repeat([0, 1], count)
    sampled = rng.normal(size=obs.shape) + 0.2 * obs * stage[:, None]
    actions = sampled.clip(-1, 1) if clipped else sampled
    demos = onlooker.Demos.from_arrays(obs, actions, next_observations=obs, stage=stage)
    assert demos.clipped == clipped
    (change,) = policy_changes(demos, demos.by_stage(), 6, 2, DEFAULTS, 0)
    expected = change.expected((sampled * obs)[:count])[:, 0]
    assert expected @ change.observed / (expected @ expected) == pytest.approx(0.2, abs=0.03)


def test_small_stages_are_joined_and_none_is_lost(aiming):
    demos = onlooker.load_demos(aiming)
    uneven = np.searchsorted([100, 3000, 9000, 16_300], np.arange(demos.steps), side="right")
    stages = comparable_stages(replace(demos, stage=uneven), 8192, 8)
    assert [stage.steps for stage in stages] == [3000, 6000, 7384]


@pytest.mark.parametrize("method", ["natgrad", "logel"])
def test_continuous_weights_are_recovered(method, aiming, tmp_path):
    result = recover(aiming, tmp_path, method, aim_features, gamma=0.5)
    found = weights(result)
    assert found["aim"] > 0 > found["effort"]
    assert abs(found["decoy"]) < 0.25 * found["aim"]
    assert not result["warnings"]
    assert "seeks aim" in result["in_words"]
    assert all(t["interval"][0] < t["weight"] < t["interval"][1] for t in result["terms"])


@pytest.mark.parametrize("method", ["natgrad", "logel"])
def test_discrete_rewards_are_recovered(method, choosing, tmp_path):
    result = recover(choosing, tmp_path, method, cue_features)
    assert result["segment_correlation"] > 0.9


def test_an_observer_learns_the_task_from_the_recovered_reward(tmp_path):
    recover(
        recording(tmp_path / "demos", TARGET, 16),
        tmp_path / "reward",
        features=aim_features,
        gamma=0.5,
    )
    shared = {"reward": tmp_path / "reward", "steps": 4096, "threads": 1, "settings": SMALL_PPO}
    with pytest.raises(onlooker.OnlookerError, match="--features module:function"):
        onlooker.train(TARGET, tmp_path / "agent", **shared)
    onlooker.train(TARGET, tmp_path / "agent", features=aim_features, **shared)
    # Doing nothing returns −2.1.
    assert onlooker.evaluate(TARGET, tmp_path / "agent", threads=1)["mean_return"] > -0.7


def test_generic_features_read_a_bare_log_with_clipped_actions_and_no_stages(tmp_path):
    demos = onlooker.load_demos(recording(tmp_path / "demos", "Reacher-v5", 16, gamma=0.99))
    np.savez(
        tmp_path / "log.npz",
        observations=demos.observations,
        actions=demos.actions.clip(-1, 1),
        next_observations=demos.next_observations,
        timeouts=demos.truncated,
    )
    result = recover(tmp_path / "log.npz", tmp_path / "reward")
    assert (result["method"], result["features"], result["stages"]) == ("natgrad", "generic", 8)
    assert any("cut by order" in note for note in result["notes"])
    values = onlooker.load_reward(tmp_path / "reward")(*demos.transitions()[:4])
    assert np.corrcoef(values, demos.rewards)[0, 1] > 0.9
    assert onlooker.inspect(tmp_path / "reward")["terms"] == result["terms"]


def test_staying_alive_is_found_where_it_is_the_whole_reward(tmp_path):
    demos = recording(tmp_path / "demos", "CartPole-v1", gamma=0.99)
    result = recover(demos, tmp_path / "reward", fit_rounds=2, folds=2)
    assert weights(result)["alive"] > 0
    assert isinstance(onlooker.load_reward(tmp_path / "reward").action_space, spaces.Discrete)


@pytest.mark.parametrize("method", ["natgrad", "logel"])
def test_a_frozen_policy_gets_a_warning(method, tmp_path):
    frozen = recording(tmp_path / "demos", TARGET, learning_rate=0)
    result = recover(frozen, tmp_path / "reward", method)
    assert "no learning" in result["warnings"][0]


@pytest.mark.parametrize("method", ["natgrad", "logel"])
def test_the_true_reward_changes_nothing(method, aiming, tmp_path):
    demos = onlooker.load_demos(aiming).select(slice(6144))
    for name, rewards in (("true", demos.rewards), ("other", -demos.rewards)):
        recover(replace(demos, rewards=rewards), tmp_path / name, method, fit_rounds=2)
    one, other = ((tmp_path / n / "reward.safetensors").read_bytes() for n in ("true", "other"))
    assert one == other


def test_a_recorded_expert_is_cloned_by_default_and_never_cut_into_stages(aiming, tmp_path):
    onlooker.record(TARGET, tmp_path / "expert", policy=aiming, episodes=900, threads=1)
    assert recover(tmp_path / "expert", tmp_path / "clone", n_epochs=2)["method"] == "bc"
    with pytest.raises(onlooker.OnlookerError, match="at least 2 stages"):
        recover(tmp_path / "expert", tmp_path / "reward", "natgrad")


def test_a_constant_reward_favours_early_steps_until_the_critic_has_caught_up():
    age = np.tile([0.0, 1, 2], 20)[:, None]
    stage = onlooker.Demos.from_arrays(
        age, age, next_observations=age + 1, truncated=age[:, 0] == 2
    )
    alive = Candidates([Term("alive")], np.ones(1, np.float32), None, [stage] * 30, False, 1)
    basis = ValueBasis(Normalizer.fit(age), units=64, seed=0)
    found = [each[:3, 0] for _, each in term_advantages(alive.stages, alive, basis, 0.5, 0.5, 1e-4)]
    sums = np.array([1 + 1 / 4 + 1 / 16, 1 + 1 / 4, 1])
    np.testing.assert_allclose(found[0], sums - sums.mean(), atol=1e-6)
    np.testing.assert_allclose(found[-1], 0, atol=0.01)
