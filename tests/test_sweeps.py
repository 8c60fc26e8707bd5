"""Sweeps, variants of a method, and studies of an expert."""

import csv

import numpy as np
import pytest
from test_study import agents, study, study_text  # noqa: F401
from toys import SMALL_PPO, STAGE, TARGET

import onlooker
from onlooker.irl.study.spec import MethodSpec, StudySpec, TaskSpec
from onlooker.irl.study.sweep import at_point

OF_EXPERT = {"policy": '"test_sweeps:aims"', "controls": None, "methods": '["bc"]'}


def aims(observation):
    return 0.8 * observation[:1]


def jobs_of(tmp_path, tables="", **keys):
    (tmp_path / "plan.toml").write_text(study_text(tables, **keys))
    return onlooker.study(tmp_path / "plan.toml", tmp_path / "out", dry_run=True)["planned"]


def test_score_against_the_number_of_demonstrations(study, tmp_path):  # noqa: F811
    tables = "[sweep]\nn_demos = [1, 16]\n"
    result = study(tables, **OF_EXPERT)
    few, many = result["groups"]
    assert (few["point"], few["watched"]) == ({"n_demos": 1}, "expert")
    assert [x["label"] for x in few["agents"]] == ["expert", "bc (own policy)", "random actions"]
    assert few["reference"] == many["reference"]
    random, expert = many["reference"]
    rows = agents(result, 1)
    assert rows["expert"]["normalized_score"] == pytest.approx(1)
    assert rows["bc"]["normalized_score"] == pytest.approx(
        (rows["bc"]["score"] - random) / (expert - random)
    )

    out = tmp_path / "out"
    clones = [out / agents(result, group)["bc"]["per_seed"][0]["folder"] for group in (0, 1)]
    assert 16 * onlooker.inspect(clones[0])["steps"] == onlooker.inspect(clones[1])["steps"]
    assert len(list(out.glob("work/*/seed-1/demonstrate*/"))) == 1
    assert not list(out.glob("work/*/*/train*"))
    page = (out / "report.html").read_text().partition('id="settings"')[0]
    assert "learner" not in page and "oracle" not in page
    table = list(csv.DictReader((out / "paper" / "scores.csv").read_text().splitlines()))
    assert float(table[1]["n_demos = 16"]) == pytest.approx(rows["bc"]["normalized_score"])
    assert "bc (own policy)" in (out / "paper" / "sweep-n_demos.svg").read_text()
    seeds = [entry["normalized_score"] for entry in rows["bc"]["per_seed"]]
    assert result["aggregates"][1]["agents"][0]["iqm"]["value"] == pytest.approx(np.mean(seeds))

    planned = jobs_of(tmp_path, "[sweep]\nn_demos = [1, 4, 16]\n", **OF_EXPERT)
    left = [each["job"] for each in planned if not each["done"]]
    assert len(left) == 4 and all(job.endswith("bc at n_demos = 4") for job in left)

    (out / "paper" / "group-1-agents.csv").write_text("mine")
    onlooker.report(out, paper=True)
    assert (out / "paper" / "group-1-agents.csv").read_text() == "mine"
    assert (out / "paper" / "group-2-seeds.tex").exists()


def test_a_shorter_log_is_a_part_of_the_same_recording(study, tmp_path):  # noqa: F811
    tables = f'[observer]\nstart = "scratch"\n[sweep]\nlog_steps = [{2 * STAGE}, {6 * STAGE}]\n'
    result = study(
        tables, methods='["natgrad"]', controls='["random"]', seeds="[1]", steps=6 * STAGE
    )
    for work, count in (("record", 1), ("train-oracle", 1), ("recover", 2)):
        assert len(list((tmp_path / "out").glob(f"work/*/seed-1/{work}*/"))) == count
    recovered = (tmp_path / "out").glob("work/*/seed-1/recover*/")
    assert {onlooker.inspect(folder)["stages"] for folder in recovered} == {2, 6}
    early, late = agents(result, 0), agents(result, 1)
    assert early["learner"]["mean_return"] < late["learner"]["mean_return"]
    assert late["oracle"]["share_of_oracle"] == 1 and late["natgrad"]["share_of_oracle"] is not None


def test_a_reward_has_a_row_for_its_own_policy_and_one_for_a_fresh_agent(tmp_path):
    keys = OF_EXPERT | {"methods": '["gail", "airl"]', "seeds": "[1]"}
    names = [each["job"].partition(": ")[2] for each in jobs_of(tmp_path, **keys)]
    assert {"score gail", "score airl (own policy)", "train airl", "score airl"} <= {*names}
    assert not (tmp_path / "out").exists()


def test_variants_and_a_swept_setting_share_what_they_can(tmp_path):
    methods = '["natgrad", {method = "trex", name = "small", settings.units = 8}, "trex"]'
    planned = jobs_of(tmp_path, "[sweep]\nsmall.sparsity = [0, 1]\n", methods=methods, seeds="[1]")
    recoveries = [x["job"].partition("recover ")[2] for x in planned if "recover " in x["job"]]
    swept = [f"small at small.sparsity = {value}" for value in (0, 1)]
    assert sorted(recoveries) == ["bc", "natgrad", *swept, "trex"]


def test_a_swept_setting_leaves_the_others_of_each_variant():
    variants = (
        MethodSpec(method="trex", settings={"n_networks": 1}),
        MethodSpec(method="trex", name="usual"),
    )
    spec = at_point(StudySpec(tasks=(TaskSpec(task=TARGET),), methods=variants), {"units": 8})
    assert [*map(spec.settings_of, spec.variants)] == [{"n_networks": 1, "units": 8}, {"units": 8}]


def test_logged_returns_are_no_reference_under_another_time_limit(tmp_path):
    onlooker.record(TARGET, tmp_path / "log", policy=aims, episodes=2, threads=1)
    keys = {"demos": '"log"', "methods": '["bc"]'}
    with pytest.raises(onlooker.OnlookerError, match="another time limit"):
        jobs_of(tmp_path, "[evaluation]\nmax_episode_steps = 999\n", **keys)


def test_other_dynamics_at_evaluation_cost_only_scores(study, tmp_path):  # noqa: F811
    tables = "[sweep]\nevaluation.env_kwargs.g = [2.0, 10.0]\n"
    keys = {"tasks": '["Pendulum-v1"]', "methods": "[]", "controls": "[]", "seeds": "[1]"}
    result = study(tables, **keys, steps=SMALL_PPO["n_envs"] * SMALL_PPO["n_steps"])
    assert agents(result, 0)["oracle"]["mean_return"] != agents(result, 1)["oracle"]["mean_return"]
    assert len(list((tmp_path / "out").glob("work/*/*/train*/"))) == 1
    assert "The evaluation has other dynamics" in result["groups"][0]["verdict"][-1]


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ("n_demo = [1]", "Did you mean 'n_demos'"),
        ("n_demos = 4", "must be a list"),
        ("n_demos = [4, 4]", "twice"),
        ("natgrad.gamma = [0.5, 7]", "between 0 and 1|at most 1|below 1"),
        ("log_steps = [300, 400]", "round up to the same stages"),
        ("n_demos = [1, 2]", "For a learner, use log_steps"),
        ("seeds = [1]", "cannot be swept"),
        ("log_steps = [512, 99999]", "Raise steps"),
        (f"gamma = {[*range(50)]}\nn_epochs = {[*range(50)]}", "at most 2,000 cells"),
    ],
)
def test_a_faulty_sweep_is_refused_before_any_work(sweep, message, study, tmp_path):  # noqa: F811
    with pytest.raises(onlooker.OnlookerError, match=message):
        study(f"[sweep]\n{sweep}\n", tasks=f'["{TARGET}"]')
    assert not (tmp_path / "out").exists()
