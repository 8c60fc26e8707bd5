"""TRGPPO's ranges against values that were solved independently, and against their definition."""

import numpy as np
import pytest

from onlooker.irl.learners.trust_ranges import (
    categorical_delta,
    categorical_ranges,
    gaussian_delta,
    gaussian_ranges,
)


@pytest.mark.parametrize(
    ("p", "delta", "expected"),
    [
        (0.001, 0.001, (0.158661, 3.142819)),
        (0.01, 0.001, (0.618003, 1.512305)),
        (0.5, 0.001, (0.955301, 1.044699)),
        (0.9, 0.001, (0.984502, 1.014313)),
        (0.2, 0.02, (0.642456, 1.436512)),
        (1.0, 0.02, (np.exp(-0.02), 1)),
    ],
)
def test_categorical_ranges(p, delta, expected):
    np.testing.assert_allclose(categorical_ranges(np.log([p]), delta)[0], expected, atol=2e-6)


@pytest.mark.parametrize(
    ("z", "expected"),
    [
        ([0], (0.848949, 1.201787)),
        ([1], (0.745675, 1.254210)),
        ([-2], (0.391872, 1.765505)),
        ([3], (0.129739, 3.480576)),
        ([2, -1, 0.5], (0.500794, 1.721994)),
    ],
)
def test_gaussian_ranges(z, expected):
    np.testing.assert_allclose(gaussian_ranges(np.array([z], float), 0.03)[0], expected, atol=2e-6)


@pytest.mark.parametrize(("size", "delta"), [(1, 0.02954378), (3, 0.01064477), (6, 0.00542964)])
def test_a_derived_delta_gives_the_clip_range(size, delta):
    assert gaussian_delta(0.2, size) == pytest.approx(delta, abs=1e-8)
    assert gaussian_ranges(np.zeros((1, size)), delta)[0, 1] == pytest.approx(1.2)
    uniform = np.log([1 / (size + 1)])
    assert categorical_ranges(uniform, categorical_delta(0.2, size + 1))[0, 1] == pytest.approx(1.2)


def test_rarer_actions_get_wider_ranges():
    rng = np.random.default_rng(0)
    for ranges in (
        categorical_ranges(np.sort(-rng.exponential(8, 200))[::-1].copy(), 0.02),
        gaussian_ranges(np.sort(rng.uniform(1, 8, 200))[:, None], 0.02),
    ):
        assert np.isfinite(ranges).all()
        assert (ranges[:, 0] < 1).all() and (ranges[:, 1] >= 1).all()
        assert (np.diff(ranges[:, 0]) <= 1e-9).all() and (np.diff(ranges[:, 1]) >= 0).all()
