"""The files that present a run or study, written from made-up results."""

import base64
import csv
import json
import re
import shutil
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from sample_results import HOSTILE, agent, curve, group, hostile_group, results

import onlooker
from onlooker import OnlookerError
from onlooker.demos.files import read_json, write_json
from onlooker.demos.folders import claim
from onlooker.irl.reports.page import render_page
from onlooker.irl.reports.palette import assign_pens
from onlooker.irl.reports.plots import overview_png
from onlooker.irl.reports.report import report_files, write_report
from onlooker.irl.reports.tables import curves_csv, results_csv

DERIVED = ("report.html", "results.csv", "curves.csv", "curves.png")


def rows(content, **wanted):
    table = csv.DictReader(content.decode().splitlines())
    return [row for row in table if wanted.items() <= row.items()]


def figure_texts(page):
    """The text in the page's figures, each of which must be well-formed XML."""
    figures = map(base64.b64decode, re.findall(r"svg\+xml;base64,([^\"]+)", page))
    return {text for figure in figures for text in ElementTree.fromstring(figure).itertext()}


def make_folder(path, kind="study"):
    with claim(path, kind, {}) as folder:
        folder.finish({})
    return path


def write(path, content, **options):
    with claim(path, "study", {}, report_files("study")) as folder:
        folder.begin()
        shown = write_report(folder, content, **options)
        folder.finish({})
    return shown


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    return folder, write(folder, results(group()))


def test_the_file_keeps_everything_and_the_returned_results_drop_the_bulk(written):
    folder, returned = written
    assert read_json(folder / "results.json") == results(group())
    assert returned["report"] == str(folder / "report.html")
    dropped = group()["agents"][1].keys() - returned["groups"][0]["agents"][1].keys()
    assert dropped == {"curve", "segments", "heat_map"}


def test_the_table_holds_summaries_seeds_and_weights(written):
    table = (written[0] / "results.csv").read_bytes()

    def numbers(**wanted):
        found = rows(table, agent="lfl", **wanted)
        return [float(row[key]) for row in found for key in ("value", "low", "high") if row[key]]

    assert numbers(metric="mean_return", seed="") == [-6, -7, -5]
    assert numbers(metric="mean_return", seed="3") == [-5.6]
    assert numbers(metric="gap_closed", seed="") == pytest.approx([0.75, 0.65, 0.85])
    assert numbers(metric="gap_closed_iqm") == pytest.approx([0.76, 0.63, 0.87])
    assert numbers(metric="gap_closed", seed="1") == pytest.approx([0.7])
    assert numbers(metric="weight", term="effort", seed="1") == [-0.5, -0.75, -0.25]
    assert not rows(table, agent="oracle", metric="gap_closed")


def test_the_page_shows_the_same_numbers(written):
    page = (written[0] / "report.html").read_text(encoding="utf-8")
    for shown in ("−7.00 to −5.00", "0.65 to 0.85", "0.63 to 0.87", "−0.75 to −0.25", "0.62"):
        assert shown in page
    assert "<dt>learner_settings.learning_rate</dt><dd>0.0003</dd>" in page
    assert {"true return", "recovered reward", "effort", "← −3.75"} <= figure_texts(page)


def test_a_seed_whose_oracle_failed_has_no_gap_closed():
    partial = group()
    del partial["agents"][2]["per_seed"][0]
    for each in partial["agents"]:
        if each["gap_closed"]:
            each["gap_closed"]["per_seed"] = [0.2, 0.3]
    found = rows(results_csv([partial]), agent="lfl", metric="gap_closed")
    assert {row["seed"]: row["value"] for row in found} == {"": "0.75", "2": "0.2", "3": "0.3"}


@pytest.mark.parametrize(("start", "first"), [("clone", "110000"), ("scratch", "10000")])
def test_agents_that_start_from_the_clone_continue_after_the_learner(start, first):
    starts = rows(curves_csv([group(start=start)]), steps="10000")
    assert {row["agent"]: row["total_steps"] for row in starts} == {
        "learner": "10000",
        **dict.fromkeys(("lfl", "oracle", "constant reward"), first),
    }


def test_an_agent_keeps_its_pen_and_shares_it_with_no_other():
    observers = [agent(f"method {n}", "observer", -5.0, [1]) for n in range(14)]
    controls = [agent(f"control {n}", "control", -5.0, [1]) for n in range(8)]
    others = group(agents=[*observers, *controls, *group()["agents"]])
    pens = assign_pens([group(), others])
    assert len(set(pens.values())) == len(pens) == 27
    assert assign_pens([group()]).items() <= pens.items()


def test_hostile_names_stay_text(tmp_path):
    write(tmp_path, results(hostile_group(), name=HOSTILE[0]), tensorboard=True)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "<img src=x" not in page
    assert {r"$\x$", "_x", "=1+1", HOSTILE[0]} <= figure_texts(page)
    table = rows((tmp_path / "results.csv").read_bytes())
    assert {"'=1+1", "_x", HOSTILE[0]} <= {row["agent"] for row in table}
    assert "'=1+1" in {row["term"] for row in table}
    assert [table[0][key] for key in ("task", "learner", "value")] == ["'@task", "'-x", "-5.0"]
    assert len(list(tmp_path.glob("tensorboard/*/events.*"))) == len(hostile_group()["agents"])


def test_one_seed_missing_values_and_failed_groups(tmp_path):
    holed = {**curve(-12, -6), "mean": [None] * 9 + [-6.0], "low": [None] * 10}
    unknown = {"gap_closed": None, "return_interval": None, "score": None, "mean_distance": None}
    term = {"name": "speed", "weight": 2.0, "interval": None, "share": 1.0}
    alone = agent("lfl", "observer", -6.0, [1], curve=holed, terms=[term], **unknown)
    groups = group("A", (1,), agents=[alone], steps=None), group("B", agents=[], verdict=[])
    write(tmp_path, results(*groups, failures=[{"job": "record B", "cause": "It broke."}]))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for shown in (">undefined<", "With one seed", "No agent finished", "1 job failed", "It broke."):
        assert shown in page
    assert not re.search(r"\b(None|nan)\b", re.sub(r"base64,[^\"]+", "", page))
    (gap,) = rows((tmp_path / "results.csv").read_bytes(), metric="gap_closed")
    assert gap["value"] == ""


def test_a_study_in_which_nothing_finished(tmp_path):
    assert write(tmp_path, results())["groups"] == []
    assert b"Nothing finished" in (tmp_path / "report.html").read_bytes()
    assert rows((tmp_path / "results.csv").read_bytes()) == []


def test_agents_that_lack_seeds_say_so():
    few = group(agents=[agent("learner", "learner", -12.0, [1, 3])])
    assert b"2 of 3 seeds" in render_page(results(few))


def test_the_picture_has_a_panel_for_each_of_fifteen_groups(tmp_path):
    groups = [group(f"Task {n}", agents=group()["agents"][1:2]) for n in range(15)]
    (tmp_path / "curves.png").write_bytes(overview_png(groups))
    with Image.open(tmp_path / "curves.png") as picture:
        is_curve = (np.array(picture)[..., :3] == (0x00, 0x72, 0xB2)).all(axis=2)
    panels = [panel for row in np.array_split(is_curve, 5) for panel in np.array_split(row, 3, 1)]
    assert min(panel.sum() for panel in panels) > 200


def test_report_writes_the_same_files_again_and_adds_logs(written, tmp_path, command):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    folder = shutil.copytree(written[0], tmp_path / "copy", ignore=lambda *_: DERIVED)
    (folder / "tensorboard" / "old").mkdir(parents=True)
    outcome = command("report", folder, "--tensorboard", "--json")
    assert json.loads(outcome.stdout) == {**written[1], "report": str(folder / "report.html")}
    for name in DERIVED:
        assert (folder / name).read_bytes() == (written[0] / name).read_bytes()
    assert (folder / "tensorboard" / "old").exists()
    events = EventAccumulator(str(folder / "tensorboard" / "02-lfl")).Reload()
    last = events.Scalars("Reacher-v5/return")[-1]
    assert (last.step, last.value) == (200_000, -6)
    assert events.Scalars("Reacher-v5/final/gap_closed")[0].value == 0.75


def test_report_refuses_other_folders(tmp_path):
    (tmp_path / "empty").mkdir()
    for folder, message in (
        (tmp_path / "absent", "does not exist"),
        (tmp_path / "empty", "not an Onlooker folder"),
        (make_folder(tmp_path / "demos", "demos"), "holds demos, not a run or a study"),
        (make_folder(tmp_path / "run", "run"), "has not finished.*--resume"),
    ):
        with pytest.raises(OnlookerError, match=message):
            onlooker.report(folder)


@pytest.mark.parametrize("damaged", [{"groups": 3}, {"groups": []}, results({"title": "x"})])
def test_damaged_results_leave_the_page_alone(written, tmp_path, damaged):
    folder = shutil.copytree(written[0], tmp_path / "copy")
    write_json(folder / "results.json", damaged)
    with pytest.raises(OnlookerError, match=r"results\.json is cut off or damaged"):
        onlooker.report(folder)
    assert (folder / "report.html").read_bytes() == (written[0] / "report.html").read_bytes()


def test_report_waits_for_no_other_writer(written):
    with (
        claim(written[0], "study", {}, resume=True),
        pytest.raises(OnlookerError, match="Another command is writing"),
    ):
        onlooker.report(written[0])


def test_logs_need_their_extra(written, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(OnlookerError, match=r"pip install '\.\[tensorboard\]'"):
        onlooker.report(written[0], tensorboard=True)
