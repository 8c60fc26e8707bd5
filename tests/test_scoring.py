"""Intervals, gap closed and the segment correlation."""

import numpy as np
import pytest
from builders import demos_of
from toys import TARGET

import onlooker
from onlooker.irl.scoring.agreement import segment_correlation, segment_sums
from onlooker.irl.scoring.intervals import gap_closed, interquartile_mean, mean_interval
from onlooker.irl.scoring.returns import normalized_score


def test_the_interval_of_a_mean_by_hand():
    half = 4.302653 / np.sqrt(3)  # Student's t for two degrees of freedom, from a table
    assert mean_interval([1, 2, 3]) == pytest.approx([2 - half, 2 + half])
    assert mean_interval([1]) is None


def test_the_interquartile_mean_ignores_outliers():
    assert interquartile_mean(np.array([1000, 2, -50, 4])) == 3


def test_the_normalised_score():
    assert normalized_score(-10, random=-40, expert=0) == 0.75
    assert normalized_score(5, random=3, expert=3) is None


def test_gap_closed_is_a_ratio_of_means():
    learner = np.array([[0, 2], [10, 12], [20, 22]])
    oracle, observer = learner + [[9], [10], [11]], learner + [[2], [5], [11]]  # noqa: RUF005
    found = gap_closed(observer, learner, oracle)
    assert found["mean"] == pytest.approx(0.6)
    assert found["per_seed"] == pytest.approx([0.2, 0.5, 1.1])
    # One resample in 27 holds only the worst seed, and one only the best.
    assert found["interval"] == pytest.approx([2 / 9, 1])


def test_one_seed_has_a_gap_but_no_interval():
    found = gap_closed([[4, 5, 6]], [[0, 0, 0]], [[9, 10, 11]])
    assert (found["mean"], found["interval"]) == (0.5, None)


@pytest.mark.parametrize(
    "oracle",
    [
        pytest.param([[-1, -2, -1]], id="worse"),
        pytest.param([[5, -4, 1]], id="within-the-noise-of-episodes"),
        pytest.param([[9] * 20, [-1] * 20, [0] * 20], id="within-the-noise-of-seeds"),
    ],
)
def test_gap_closed_is_undefined_without_a_clear_gap(oracle):
    assert gap_closed(np.ones_like(oracle), np.zeros_like(oracle), oracle) is None


def test_segments_cross_episode_ends_but_not_environments():
    # One environment has 100 steps, with an episode's end after 30; the next has 70.
    episode = np.repeat([0, 2, 1], [30, 70, 70])
    demos = demos_of(np.zeros(170), episode=episode, terminated=np.arange(170) == 29)
    sums = segment_sums(demos, np.arange(170.0)[:, None])
    assert sums.ravel().tolist() == [-50 * 64, 50 * 64]


def test_the_segment_correlation_ignores_scale_and_the_drift_between_stages():
    true, noise = np.random.default_rng(0).standard_normal((2, 6400))
    stage = np.arange(6400) // 640
    demos = demos_of(np.zeros(6400), episode=stage, stage=stage)

    def correlation(first, second):
        return segment_correlation(segment_sums(demos, np.c_[first, second]))

    assert correlation(true, 3 * true + stage) == pytest.approx(1)
    assert correlation(true, -true) == pytest.approx(-1)
    assert abs(correlation(true + stage, noise + stage)) < 0.3
    assert correlation(np.ones(6400), true) is None


def test_demos_shorter_than_a_segment_have_no_correlation():
    assert segment_correlation(segment_sums(demos_of(np.zeros(20)), np.ones((20, 2)))) is None


def test_a_learners_log_stands_for_its_last_stage(caplog):
    stage = np.arange(40) // 20
    columns = {"stage": stage, "rewards": stage * 2.0 - 3, "truncated": np.arange(40) % 10 == 9}
    found = onlooker.evaluate(TARGET, lambda _: [0], expert=demos_of(np.zeros(40), **columns))
    assert (found["expert_return"], found["expert_length"]) == (-10, 10)
    assert "the 2 episodes that ended in the last" in caplog.text
