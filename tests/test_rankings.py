"""T-REX and D-REX, and how ranked behaviour gives each ending its value."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from safetensors.numpy import load_file
from toys import SLOPE, SMALL_PPO, STAGE

import onlooker
from onlooker.irl.accel.network import Network
from onlooker.irl.methods.endings import value_endings
from onlooker.irl.methods.from_learner.stalling import prevent_stalling
from onlooker.irl.methods.from_rankings.trex import TREX, built_in_loss, ranking_loss
from onlooker.irl.models.endings import Endings
from onlooker.irl.models.modules import FlatModule
from onlooker.irl.models.reward_files import REWARD_FILE, read_reward, write_reward
from onlooker.irl.runtime import Runtime

# What the hand-written derivatives of the first release gave on fixed batches.
FROZEN = load_file(Path(__file__).with_name("reward_gradients.safetensors"))
GOAL, CLIFF, TIME_OUT, LIMIT = 1.0, -1.0, 0.0, 60


def test_the_ranking_loss_by_hand():
    worse, better = [0.0, 0, 1, 1], [0.0, 0, 2, np.log(3)]
    loss = ranking_loss(torch.tensor(worse + better), length=2)
    assert loss.item() == pytest.approx((np.log(2) + np.log(4 / 3)) / 2)


def test_the_gradient_is_that_of_the_first_release():
    network = Network((3, 4, 4, 1), "relu")
    network.parameters[:] = FROZEN["trex.parameters"]
    module = FlatModule(network)
    built_in_loss(module, torch.tensor(FROZEN["trex.rows"]), 4, decay=0.2, sparsity=0.3).backward()
    np.testing.assert_allclose(module.flat.grad, FROZEN["trex.gradient"], atol=1e-5)


def walks(*stages, unit=1.0, drift=0.0):
    """Each stage lists (where, steps, count): walks from 0 to a wall at ±1, or to the time limit.

    The second number observed is noise, whose mean moves by `drift` a stage.
    """
    rng, episodes = np.random.default_rng(0), []
    for stage, kinds in enumerate(stages):
        for where, steps, count in kinds:
            for _ in range(count):
                length = round(steps * rng.uniform(0.85, 1.15)) if where else LIMIT
                place = np.linspace(0, 0.95 * where, length + 1) + rng.uniform(-0.04, 0.04)
                place[-1] += 0.1 * where
                noise = rng.normal(drift * stage, 1, length + 1)
                obs = unit * np.column_stack([place, noise]).astype(np.float32)
                episodes.append((obs, np.zeros((length, 1)), bool(where), not where, stage))
    obs, actions, terminated, truncated, stage = map(list, zip(*episodes, strict=True))
    return onlooker.Demos.from_arrays(
        obs, actions, terminated=terminated, truncated=truncated, stage=stage
    )


def total(reward, where, steps=20, unit=1.0):
    walk = walks([(where, steps, 1)], unit=unit)
    return reward(walk.observations, walk.actions, walk.next_observations, walk.terminated).sum()


def settled(demos, unit=1.0, **options):
    """A reward that likes to be far from the start, and is positive before its endings are set."""
    reward = onlooker.linear_reward(demos, np.array([1 / unit, 0]))
    return reward, value_endings(reward, demos, **options)


REACHING = [(TIME_OUT, 0, 12)], [(GOAL, 45, 6), (TIME_OUT, 0, 6)], [(GOAL, 20, 12)]
CROSSING = (
    [(CLIFF, 8, 30), (GOAL, 50, 2)],
    [(CLIFF, 8, 15), (GOAL, 40, 15)],
    [(CLIFF, 8, 3), (GOAL, 20, 27)],
)
SURVIVING = [(CLIFF, 5, 40)], [(CLIFF, 20, 8), (GOAL, 30, 8)], [(GOAL, 50, 4), (TIME_OUT, 0, 8)]


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize("log", [REACHING, CROSSING], ids=["goal", "goal and cliff"])
def test_finishing_soon_beats_finishing_late_stalling_and_falling(log, unit, tmp_path):
    reward, _ = settled(walks(*log, unit=unit), unit)
    write_reward(reward, tmp_path)
    stored = read_reward(tmp_path / REWARD_FILE)
    ways = (GOAL, 10), (GOAL, 40), (TIME_OUT, 0), (CLIFF, 3)
    sums = [total(stored, *way, unit) for way in ways]
    assert sums == sorted(sums, reverse=True)


@pytest.mark.parametrize(
    ("log", "doubted"),
    [
        (([(CLIFF, 40, 30), (GOAL, 40, 5)], [(GOAL, 20, 40)], [(GOAL, 10, 90)]), False),
        (CROSSING, True),
    ],
)
def test_a_fitted_cost_of_time_still_tells_the_goal_from_the_cliff(log, doubted):
    demos = walks(*log)
    reward = onlooker.linear_reward(demos, np.zeros(2))
    reward.set_endings(Endings.everywhere(0.0), shift=-1.0)
    assert prevent_stalling(reward, demos, "auto", doubted)
    assert total(reward, GOAL, 40) > total(reward, CLIFF, 3)


def test_a_ranking_of_ones_own_decides_which_ending_is_good():
    demos = walks([(CLIFF, 40, 3), (GOAL, 20, 27)], [(CLIFF, 20, 27), (GOAL, 40, 3)])
    usual, reverse = (settled(demos, ranking=order)[0] for order in ((), (1, 0)))
    assert total(usual, CLIFF) > total(usual, GOAL) and total(reverse, CLIFF) < total(reverse, GOAL)


@pytest.mark.parametrize(
    ("log", "drift"),
    [
        (SURVIVING, 0),
        # A runner that settles on one way of falling, later than at first and ever faster.
        (([(CLIFF, 5, 60), (GOAL, 40, 1)], [(GOAL, 40, 20)], [(GOAL, 40, 20)]), 2),
    ],
)
def test_new_ways_to_fall_are_no_goals(log, drift):
    reward, summary = settled(walks(*log, drift=drift))
    assert reward.endings is None and summary["good_endings"] == 0 and not summary["notes"]


def test_one_exact_state_is_a_goal_even_if_episodes_grow_longer():
    rows = [(stage, end) for stage, ends in enumerate(["1112" * 5, "1222" * 5]) for end in ends]
    obs = [np.array([0] * (3 + 20 * stage) + [int(end)]) for stage, end in rows]
    demos = onlooker.Demos.from_arrays(
        obs,
        [np.zeros(len(each) - 1, int) for each in obs],
        terminated=[True] * len(obs),
        stage=[stage for stage, _ in rows],
        observation_space=spaces.Discrete(4),
        action_space=spaces.Discrete(2),
    )
    reward = onlooker.linear_reward(demos, np.zeros(4))
    value_endings(reward, demos)
    hole, goal, unseen = reward([0, 0, 0], [0, 0, 0], [1, 2, 3], [True] * 3)
    assert goal > 0 > hole == unseen


def test_a_log_that_shows_nothing_says_so_and_the_user_can_decide():
    demos = walks([(GOAL, 20, 10)])
    reward, summary = settled(demos)
    assert reward.endings is None and "endings=good" in summary["notes"][0]
    assert total(settled(demos, choice="good")[0], GOAL) > 0
    assert settled(walks(*REACHING), choice="bad")[0].endings is None
    with pytest.raises(onlooker.OnlookerError, match="auto, bad, good"):
        TREX(endings="fine")


def test_the_first_box_that_holds_a_state_gives_its_value():
    low, high = np.array([[[0.0], [-np.inf]], [[1], [2]]], np.float32)
    endings = Endings(np.array([1]), low, high, np.array([5.0, 7]), other=-1)
    assert endings.at(np.array([[9, 0.5], [9, -3], [0.5, 2.5]])).tolist() == [5, 7, -1]


def fitted(demos, **settings):
    small = {"gradient_steps": 60, "n_networks": 1, "snippet_steps": 5, "units": 16}
    return TREX(**small | settings).fit(demos, Runtime())


def test_trex_rewards_finishing_where_there_is_a_goal_and_surviving_where_there_is_none():
    crossing, surviving = (fitted(walks(*log)).reward for log in (CROSSING, SURVIVING))
    assert total(crossing, GOAL) > total(crossing, TIME_OUT) > total(crossing, CLIFF, 3)
    assert total(surviving, TIME_OUT) > max(total(surviving, GOAL, 3), total(surviving, CLIFF, 3))


@pytest.mark.parametrize(("ranking", "sign"), [((), 1), ((2, 0), -1)])
def test_trex_follows_the_ranking_through_features(ranking, sign):
    demos = walks(*[[(TIME_OUT, 0, 10)]] * 3, drift=1)
    noise = demos.next_observations[:, 1:]
    found = fitted(replace(demos, features=noise, feature_names=("noise",)), ranking=ranking)
    values = found.reward.values(demos.transitions(), demos.actions, noise)
    assert sign * np.corrcoef(values, noise[:, 0])[0, 1] > 0.8 and not found.summary["warnings"]


def test_stages_that_are_alike_get_a_warning():
    assert "no learning" in fitted(walks(*[[(TIME_OUT, 0, 40)]] * 3)).summary["warnings"][0]


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_change_trex(unit):
    usual, scaled = (fitted(walks(*REACHING, unit=each)).reward for each in (1, unit))
    assert total(scaled, TIME_OUT, unit=unit) == pytest.approx(total(usual, TIME_OUT), rel=0.05)


def test_of_a_long_vector_trex_reads_what_differs_between_stages():
    demos = walks(*REACHING)
    obs = np.random.default_rng(0).normal(size=(demos.steps, 300)).astype(np.float32)
    obs[:, 217] += 2 * demos.stage
    wide = {"observations": obs, "next_observations": obs}
    found = fitted(
        replace(demos, **wide, observation_space=spaces.Box(-9, 9, (300,))), max_inputs=5
    )
    read = np.flatnonzero(found.reward.networks[0].layers[0][0].any(axis=1))
    assert len(read) == 5 and 217 in read and found.summary["held_out_accuracy"] > 0.9
    assert "5 of 301" in found.summary["notes"][0]


def test_drex_ignores_recorded_features_and_checks_itself(tmp_path):
    shown = {"steps": 2 * STAGE, "features": "toys:push_features", "settings": SMALL_PPO}
    onlooker.record(SLOPE, tmp_path / "demos", **shown)
    small = {"task": SLOPE, "steps": 3000, "settings": {"noise_levels": 5, "gradient_steps": 20}}
    result = onlooker.recover(tmp_path / "demos", tmp_path / "out", method="drex", **small)
    assert not onlooker.load_reward(tmp_path / "out").feature_names
    assert result["held_out_accuracy"] is not None
