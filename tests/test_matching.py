"""natgrad and logel off the beaten path: units, width, endings and settings."""

from dataclasses import fields, replace
from functools import cache

import numpy as np
import pytest
import torch
from gymnasium import spaces
from learner_logs import climbing, corridor, fit, in_units, rewards_of, walk, with_features

from onlooker import Demos, OnlookerError
from onlooker.irl.accel.network import Network, Trainer
from onlooker.irl.accel.regression import regression_step
from onlooker.irl.checks.log_checks import doubts_of_log
from onlooker.irl.methods.from_learner.lfl_tabular import TabularLfL
from onlooker.irl.methods.from_learner.logel import LOGEL
from onlooker.irl.methods.from_learner.natgrad import NatGrad
from onlooker.irl.methods.from_learner.screening import screen
from onlooker.irl.methods.from_learner.stage_order import order_warnings
from onlooker.irl.models.modules import FlatModule
from onlooker.irl.runtime import Runtime

QUICK = {"clone_min_updates": 20, "value_units": 8, "fit_rounds": 2, "folds": 2}
METHODS = [NatGrad(**QUICK), LOGEL(**QUICK, gamma=0.5)]
# Under these penalties weak terms enter too, so that the lasso's settings have a say.
LENIENT = {**QUICK, "lasso_penalties": (1.0,)}
TESTED_ELSEWHERE = ("min_dependence_ratio", "code_size", "code_steps")
CHANGES = {
    "gamma": 0.5,
    "basis_size": 3,
    "min_stage_steps": 500,
    "min_stages": 8,
    "sample_steps": 200,
    "screen_above": 3,
    "screened_columns": 1,
    "knot_quantiles": (0.4,),
    "max_knot_columns": 1,
    "max_unit_ratio": 1,
    "clone_min_updates": 100,
    "clone_learning_rate": 0.01,
    "clone_ridge": 0.1,
    "clone_epochs": 10,
    "value_units": 4,
    "value_ridge": 0.1,
    "fit_rounds": 1,
    "folds": 3,
    "ridge_penalties": (1.0,),
    "lasso_penalties": (50.0,),
    "lasso_slack": 5,
    "linear_penalty": 100,
    "alive_penalty": 100,
    "endings": "good",
    "min_evidence": 1000,
    "max_zigzag": 0.01,
    "max_alternation": 0.01,
    "min_share": 1,
    "max_reward_range": 1,
    "gae_lambda": 0.5,
    "steps_per_basis_function": 400,
    "group_edges": (1,),
    "log_std_group": 0,
    "min_log_std_drift": 1000,
    "pilot_stages": 1,
    "value_epochs": 1,
    "value_batch_size": 64,
    "value_learning_rate": 0.02,
    "value_max_grad_norm": 1e-4,
    "advantage_range": 0.3,
    "add_generic": True,
    "wide_terms": 0,
    "ending_kinds": 1,
    "pilot_goals": 1,
    "growth_threshold": 3,
    "growth_share": 0.2,
    "min_score_gain": 1,
    "max_action_share": 0.001,
    "progress_bonus": 1e5,
    "learner_kind": "off-policy",
    "value_sweeps": 1,
    "split_stages": 4,
    "min_split_steps": 100,
    "off_policy_horizon": 1,
    "off_policy_gamma": 0.5,
    "off_policy_lambda": 0.1,
}


def test_the_regression_step_follows_autograd():
    rng = np.random.default_rng(0)
    network = Network((3, 5, 1)).initialize(rng, 1)
    inputs, targets = rng.standard_normal((9, 3), np.float32), rng.standard_normal(9, np.float32)
    rows, twin = np.array([7, 0, 3, 4]), FlatModule(network.copy())
    errors = twin(torch.tensor(inputs[rows]))[:, 0] - torch.tensor(targets[rows])
    (errors.square().mean() / 2).backward()
    regression_step(trainer := Trainer(network, 8), inputs, targets, rows, 0.01, 0.1)
    np.testing.assert_allclose(trainer.gradient, twin.flat.grad, atol=1e-6)
    torch.nn.utils.clip_grad_norm_(twin.flat, 0.1)
    torch.optim.Adam([twin.flat], 0.01, eps=1e-5).step()
    np.testing.assert_allclose(network.parameters, twin.flat.detach(), atol=1e-6)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("demos", [climbing(), with_features(climbing())])
def test_units_do_not_change_the_reward(method, demos):
    usual = fit(method, demos)
    for units in ([1e-9] * 3, [1e9] * 3, [1e9, 1e-9, 1e3]):
        other = in_units(demos, units, units[:2], units)
        found = rewards_of(fit(method, other), other)
        assert np.corrcoef(found, rewards_of(usual, demos))[0, 1] > 0.999
        assert 0.01 < found.std() < 10


@pytest.mark.parametrize("method", METHODS)
def test_a_reward_is_found_among_many_idle_columns(method):
    demos = climbing(width=1000)
    order = np.roll(np.arange(1000), 777)
    moved = {n: getattr(demos, n)[:, order] for n in ("observations", "next_observations")}
    summary = fit(method, replace(demos, **moved)).summary
    assert summary["terms"][0]["name"].strip("|").startswith("obs[777]")
    assert "Of 1,000 observations" in summary["notes"][0]


def test_screening_is_not_misled_by_columns_that_wander():
    demos = climbing(width=600)
    wandering = np.vstack([demos.observations, demos.next_observations[-1]])
    wandering[:, 2:] = wandering[:, 2:].cumsum(axis=0)
    demos = replace(demos, observations=wandering[:-1], next_observations=wandering[1:])
    assert {0, 1} <= set(screen(demos, NatGrad(screened_columns=6)))


def test_observations_beyond_the_limit_are_refused():
    with pytest.raises(OnlookerError, match=r"10,001 numbers.*limit of 10,000"):
        fit(NatGrad(), climbing(width=10_001, stages=2, steps=50))


@pytest.mark.parametrize("method", [*METHODS, TabularLfL()])
def test_the_goal_earns_more_than_stalling_or_the_pit(method):
    recovery = fit(method, corridor())
    goal, stalling, pit = (
        rewards_of(recovery, walk(actions)).sum()
        for actions in ([1] * 4, [1, 1, 1, 0] + [1, 0] * 18, [0, 0])
    )
    assert goal > max(stalling, pit)


@pytest.mark.parametrize("method", METHODS)
def test_a_frozen_policy_on_a_few_states_gets_a_warning(method):
    summary = fit(method, corridor([0.6] * 5, episodes=400)).summary
    assert "no learning" in summary["warnings"][0]


def test_multibinary_actions_get_a_term_for_each_button():
    demos = climbing()
    pressed = (demos.actions > 0.7).astype(np.int64)
    noise = demos.next_observations[:, [2, 2, 2]]
    demos = replace(
        demos, actions=pressed, action_space=spaces.MultiBinary(2), next_observations=noise
    )
    main = fit(METHODS[0], demos).summary["terms"][0]
    assert (main["name"], main["weight"]) in [("action[0] is 1", 1), ("action[0] is 0", -1)]


def stage_after(updates, habit=0.0):
    """A policy that follows its observation ever more, and ever more exactly."""
    rng = np.random.default_rng(updates)
    obs = rng.normal(size=(4000, 2))
    actions = rng.normal(obs @ [[0.05 * updates], [habit]], 0.9**updates)
    return Demos.from_arrays(
        obs, actions, episode=np.arange(4000) // 50, truncated=np.arange(4000) % 50 == 49
    )


@pytest.mark.parametrize(
    ("stages", "settings", "words"),
    [
        ([(k,) for k in range(8)], {}, None),
        ([(k,) for k in (0, 6, 7, 7, 7, 7, 7, 7)], {}, None),
        ([(k,) for k in (3, 6, 0, 4, 7, 1, 5, 2)], {}, "shuffled"),
        ([(k, 0.15 * (k % 2)) for k in range(8)], {}, "several learners"),
        ([(k,) for k in range(8)][::-1], {}, "reversed"),
        ([(k,) for k in range(7, 3, -1)], {}, None),
        ([(k,) for k in range(7, 3, -1)], {"min_dependence_ratio": 1}, "reversed"),
    ],
)
def test_stages_out_of_order_get_a_warning(stages, settings, words):
    warnings = order_warnings([stage_after(*each) for each in stages], NatGrad(**settings))
    assert [words in each for each in warnings] == ([True] if words else [])


@cache
def result_with(**settings):
    demos = climbing(width=4, stages=8, steps=300)
    edge = 0.5 if "ending_kinds" in settings else 1
    if "ridge_penalties" in settings or "add_generic" in settings:
        demos = with_features(demos)
    else:
        demos = replace(demos, terminated=demos.next_observations[:, 1] > edge)
    method = NatGrad(**{**LENIENT, "min_stages": 4, "wide_terms": 24, **settings})
    evidence = method.measure(demos, Runtime())
    # Only one of the formulas is the result, but the repair may choose any.
    summaries = [evidence.recovery(each).summary for each in evidence.fits]
    return summaries, evidence.candidates.terms, doubts_of_log(demos, method)


@pytest.mark.parametrize(
    "name", [each.name for each in fields(NatGrad) if each.name not in TESTED_ELSEWHERE]
)
def test_each_setting_changes_the_result(name):
    off_policy, lenient = {"learner_kind": "off-policy"}, {"growth_threshold": 3}
    before = {
        **dict.fromkeys(("value_sweeps", "min_split_steps", "off_policy_gamma"), off_policy),
        "off_policy_lambda": off_policy,
        "off_policy_horizon": off_policy | {"min_stages": 8},
        "split_stages": off_policy | {"min_split_steps": 100},
        "max_action_share": off_policy | lenient | {"growth_share": 0},
        "growth_share": lenient,
        "progress_bonus": {"growth_threshold": 5000},
        "ending_kinds": {"ending_kinds": 4},
        "add_generic": {"add_generic": False},
        "screen_above": {"screened_columns": 2},
        "screened_columns": {"screen_above": 3},
        "max_zigzag": {"min_stages": 8, "min_evidence": 0},
        "max_alternation": {"min_stages": 8, "min_evidence": 0},
        "max_reward_range": {"ridge_penalties": (0.01,)},
        "ridge_penalties": {"ridge_penalties": (0.01,)},
        "min_stage_steps": {"min_stage_steps": 300},
    }.get(name, {})
    assert result_with(**{**before, name: CHANGES[name]}) != result_with(**before)


@pytest.mark.parametrize(
    ("settings", "demos"),
    [
        ({"ridge_penalties": (1.0,)}, climbing(stages=2)),
        ({"lasso_slack": 0.5}, with_features(climbing(stages=2))),
        ({"screened_columns": 2}, climbing(stages=2)),
        ({"basis_size": 30}, climbing(stages=2)),
        ({"log_std_group": 0}, corridor([0.5, 0.6])),
    ],
)
def test_a_setting_that_changes_nothing_is_pointed_out(settings, demos, caplog):
    fit(METHODS[0], demos)
    assert not caplog.text
    fit(replace(METHODS[0], **settings), demos)
    assert f"{next(iter(settings))} has no effect" in caplog.text


@pytest.mark.parametrize(
    "settings", [{"basis_size": 66}, {"folds": 1}, {"lasso_penalties": ()}, {"endings": "happy"}]
)
def test_a_bad_setting_is_refused(settings):
    with pytest.raises(OnlookerError, match=next(iter(settings))):
        LOGEL(**settings)
