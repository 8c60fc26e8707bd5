"""A small version of benchmarks/faults.py. Its trials raise at the first broken promise."""

import sys

import pytest

if sys.platform != "linux":
    pytest.skip("needs fork and Linux's resource limits", allow_module_level=True)

from trials import breakdowns, corruption, fuzzing, kills, limits
from trials.workloads import NAMES


@pytest.mark.parametrize("name", NAMES)
def test_a_kill_loses_nothing(name, tmp_path):
    count = 1 if name == "study" else 3
    assert sum(kills.kill(name, tmp_path, count).values()) == count


@pytest.mark.parametrize(
    ("trial", "arguments"),
    [
        (breakdowns.full_disk, ["record"]),
        (breakdowns.full_disk, ["offline"]),
        (breakdowns.unwritable, ["train"]),
        (breakdowns.second_writer, ["import"]),
        (breakdowns.failing_code, ["record", "task raises"]),
        (breakdowns.failing_code, ["train", "reward is NaN"]),
    ],
)
def test_a_breakdown_ends_with_its_cause(trial, arguments, tmp_path):
    trial(*arguments, tmp_path)


def test_a_damaged_file_opens_right_or_is_refused(tmp_path):
    found = corruption.corrupt_all(tmp_path, 12)
    assert all(counts.get("refused") for counts in found.values())


def test_our_parsers_survive_random_edits(tmp_path):
    found = fuzzing.fuzz(tmp_path, rounds=40)
    assert found["read"] and found["refused"]


def test_input_past_a_limit_is_refused_quickly(tmp_path):
    assert limits.exceed_all(tmp_path)["refused"]
