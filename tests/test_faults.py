"""A small version of benchmarks/faults.py. Its trials raise at the first broken promise."""

import sys

import pytest

if sys.platform != "linux":
    pytest.skip("needs fork and Linux's resource limits", allow_module_level=True)

from trials import breakdowns, corruption, fuzzing, kills, limits


@pytest.mark.parametrize(
    ("name", "count"),
    [("record", 2), ("recover", 1), ("train", 2), ("offline", 1), ("import", 2), ("study", 1)],
)
def test_a_kill_loses_nothing(name, count, tmp_path):
    assert sum(kills.kill(name, tmp_path, count, stages=8).values()) == count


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
    found = corruption.corrupt_all(tmp_path, 6)
    assert all(counts.get("refused") for counts in found.values())


def test_damaged_frames_are_refused(tmp_path):
    assert corruption.corrupt_all(tmp_path, 12, "record-frames")["record-frames"]["refused"]


def test_our_parsers_survive_random_edits(tmp_path):
    found = fuzzing.fuzz(tmp_path, rounds=5)
    assert found["read"] and found["refused"]


def test_input_past_a_limit_is_refused_quickly(tmp_path):
    assert limits.exceed_all(tmp_path)["refused"]
