"""The comparison of a benchmark's new figures with its stored ones."""

import json

import rerun


def test_only_figures_that_differ_clearly_or_are_new_have_moved(tmp_path):
    before = {"a": {"score": [100, 0.01], "steps_per_second": 5, "setup": "text"}, "b": 2}
    after = {"a": {"score": [80, 0.04], "steps_per_second": 50}, "b": 2.1, "c": 1}
    found = []
    for content in (before, after):
        (tmp_path / "x.json").write_text(json.dumps(content))
        found.append(rerun.figures_in(tmp_path / "x.json"))
    assert rerun.moved(*found) == ["x/a/score/0: 100 is now 80", "x/c: nan is now 1"]


def test_each_benchmark_that_is_rerun_has_stored_figures():
    files = [*(f"{name}.json" for name in rerun.SCRIPTS), *(f"{x}.csv" for x in rerun.STUDIES)]
    assert all(rerun.figures_in(rerun.RESULTS / file) for file in files)
