"""`run`, and the planning and bookkeeping of studies. test_cluster.py has the real clusters."""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest
from toys import SHORT_NATGRAD, SLOPE, SMALL_PPO, STAGE, TARGET

import onlooker
from onlooker.irl.study import cluster, commands, jobs
from onlooker.irl.study.graph import JobGraph
from onlooker.irl.study.local import side_by_side
from onlooker.irl.study.plan import Plan
from onlooker.irl.study.spec import StudySpec, TaskSpec
from onlooker.irl.study.verdict import verdict

SETTINGS = "[settings]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in SMALL_PPO.items())
SETTINGS += "check = false\n"  # its fresh agents would take most of the time
BASE = {
    "tasks": f'["{TARGET}"]',
    "methods": '["bc", "natgrad"]',
    "controls": '["constant"]',
    "seeds": "[1, 2]",
    "steps": 3 * STAGE,
    "episodes": 4,
}

pytestmark = pytest.mark.usefixtures("blank_figures")


def study_text(tables="", **keys):
    lines = [f"{key} = {value}\n" for key, value in {**BASE, **keys}.items() if value is not None]
    if "natgrad" in "".join(lines) and "method_settings.natgrad" not in tables:
        tables += "\n[method_settings.natgrad]\n"
        tables += "".join(f"{key} = {value}\n" for key, value in SHORT_NATGRAD.items())
    return "".join(lines) + SETTINGS + "[method_settings.bc]\nn_epochs = 3\n" + tables


def fails_late(observations, actions, next_observations, terminated, info):
    """Passes the check on a few steps, and fails in training."""
    return actions[:, 0] * (np.nan if len(actions) > 100 else 1)


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Run a study's jobs in this process."""
    monkeypatch.setattr(commands, "open_cluster", lambda *_: side_by_side(1, None))

    def run(tables="", **keys):
        (tmp_path / "study.toml").write_text(study_text(tables, **keys))
        return onlooker.study(tmp_path / "study.toml", tmp_path / "out")

    return run


def agents(result, group=0):
    return {agent["name"]: agent for agent in result["groups"][group]["agents"]}


def test_run_compares_the_methods_with_the_oracle_and_every_control(command, tmp_path):
    arguments = "run", TARGET, "--out", tmp_path, "--steps", 8 * STAGE, "--threads", 1
    settings = {**SMALL_PPO, "gradient_steps": 20}
    shown = command(*arguments, **settings)
    assert shown.exit_code == 0
    assert "gap closed" in shown.stdout and "clone's log-probability" in shown.stdout
    assert "already holds work" in command(*arguments, **settings).stderr

    result = json.loads(command(*arguments, "--resume", "--json", **settings).stdout)
    assert result["jobs_run"] == 0
    assert result["settings"]["method_settings"]["lfl"]["gradient_steps"] == 20
    assert result["settings"]["method_settings"]["lfl"]["batch_size"] != SMALL_PPO["batch_size"]
    rows = agents(result)
    controls = {"clone", "clone's log-probability", "constant", "doing nothing"}
    assert set(rows) == {"learner", "natgrad", "lfl", "oracle", *controls}
    assert rows["oracle"]["mean_return"] > rows["learner"]["mean_return"]
    for name in ("report.html", "curves.png", "results.csv"):
        assert (tmp_path / name).stat().st_size
    alone = onlooker.evaluate(TARGET, tmp_path / "agents" / "lfl", stochastic=True, threads=1)
    assert alone["mean_return"] == rows["lfl"]["mean_return"]


def test_work_is_shared_and_only_what_changed_is_done_again(study, tmp_path, monkeypatch):
    first = study(methods='["bc", "natgrad", "logel"]')
    folders = [path.name for path in (tmp_path / "out").glob("work/*/seed-1/*/")]
    assert sum(name.startswith("record") for name in folders) == 1
    assert sum(name.startswith("train-oracle") for name in folders) == 1

    changed = study("[method_settings.logel]\ngamma = 0.5\n", methods='["bc", "natgrad", "logel"]')
    assert changed["jobs_run"] == 2 * 3  # recover, train and score, for each seed
    assert agents(changed)["natgrad"] == agents(first)["natgrad"]

    monkeypatch.setattr(jobs, "perform", lambda *_: pytest.fail("a finished study did work"))
    again = study(methods='["bc", "natgrad", "logel"]')
    assert (again["jobs_run"], again["groups"]) == (0, first["groups"])


def test_a_failed_cell_names_its_cause_and_stops_no_other(study):
    broken = (
        f'{{task = "{TARGET}", name = "../<b>", settings.true_reward = "test_study:fails_late"}}'
    )
    result = study(tasks=f'[{broken}, "{TARGET}"]', seeds="[1]")
    (failure,) = result["failures"]
    assert failure["job"].startswith("../<b>, seed 1") and "NaN" in failure["cause"]
    assert not agents(result, 0)
    assert set(agents(result, 1)) == {"learner", "bc", "natgrad", "oracle", "constant"}


def test_existing_demos_and_an_observer_from_scratch(study, target_demos, tmp_path):
    onlooker.export(target_demos, out=tmp_path / "log-1.npz", format="npz")
    observer = '[observer]\nstart = "scratch"\nsteps = 256\n'
    result = study(observer, demos='"log-{seed}.npz"', seeds="[1]", methods='["natgrad"]')
    assert not list((tmp_path / "out").glob("work/*/*/record*"))
    assert (result["groups"][0]["steps"], result["groups"][0]["observer_steps"]) == (1536, 256)
    whole_log = onlooker.load_demos(target_demos).mean_return
    assert agents(result)["learner"]["mean_return"] > whole_log
    trained = tmp_path / "out" / agents(result)["natgrad"]["per_seed"][0]["folder"]
    assert onlooker.inspect(trained)["settings"]["init"] is None


def test_offline_methods_and_those_that_ask_an_expert(study, tmp_path):
    small = "steps = 400, settings = {gamma = 0.5, net_arch = [32], kl_weight = 0.5}"
    offline = (
        f'["bc", {{method = "klac", {small}}}, {{method = "klac", reward = "natgrad", {small}}}]'
    )
    tables = "[method_settings.dagger]\nsteps = 400\nrounds = 2\n"
    rows = agents(
        study(tables, methods='["dagger"]', offline=offline, seeds="[1]", steps=6 * STAGE)
    )
    for name in ("offline klac", "offline klac on natgrad"):
        assert rows[name]["score"] > rows["offline bc"]["score"], name
    assert rows["dagger"]["score"] == pytest.approx(rows["learner"]["score"], abs=0.1)
    assert "offline klac on natgrad" in (tmp_path / "out" / "report.html").read_text()


def test_offline_labels_with_the_users_own_features(study, target_demos):
    offline = '[{method = "klac", reward = "natgrad", steps = 10}]'
    keys = {"methods": "[]", "controls": "[]", "seeds": "[1]", "features": '["toys:push_features"]'}
    assert not study(demos=f'"{target_demos}"', offline=offline, **keys)["failures"]


def test_a_method_that_assumes_another_discount_is_named(study, caplog):
    own = f'[{{task = "{TARGET}", settings = {{gamma = 0.25}}}}]'
    study(tasks=own, seeds="[1]", controls="[]")
    assert "gamma=0.25, but natgrad assumes 0.99" in caplog.text


def test_gap_closed_is_undefined_where_the_oracle_learns_nothing(study):
    result = study("[observer.settings]\nlearning_rate = 0\n[observer]\nstart = 'scratch'\n")
    assert agents(result)["natgrad"]["gap_closed"] is None
    assert any("undefined" in sentence for sentence in result["groups"][0]["verdict"])


@pytest.mark.parametrize(
    ("keys", "tables", "message"),
    [
        ({"seed": "[1]"}, "", "Did you mean 'seeds'"),
        ({"tasks": None}, "", "tasks is missing"),
        ({"tasks": "[]"}, "", "tasks is empty"),
        ({"tasks": f'["{TARGET}", "Nowhere-v0"]'}, "", "Nowhere-v0"),
        ({"methods": '["natgard"]'}, "", "Did you mean 'natgrad'"),
        ({"methods": '["lfl-tabular"]'}, "", "Discrete"),
        ({"learners": '["spi"]'}, "", "Unknown setting"),
        ({"features": '["walking"]'}, "", "cannot be computed"),
        ({"offline": '["clac"]'}, "", "Did you mean 'klac'"),
        ({"offline": '[{method = "klac", reward = "gail"}]'}, "", "gives no reward"),
        ({"seeds": "[1, 1]"}, "", "twice"),
        ({"seeds": "[1.5]"}, "", "whole number"),
        ({"steps": 1}, "", "at least 2 stages"),
        ({"steps": "= 3"}, "", "not valid TOML"),
        ({"demos": '"absent"'}, "", "absent"),
        ({}, "[observer]\nstrat = 'clone'\n", "Did you mean 'observer.start'"),
        ({}, "[observer.settings]\nn_epoch = 1\n", "Did you mean 'n_epochs'"),
        ({}, "[method_settings.natgrad]\ngama = 0.9\n", "Did you mean 'gamma'"),
    ],
)
def test_the_whole_file_is_checked_before_any_work(study, tmp_path, keys, tables, message):
    with pytest.raises(onlooker.OnlookerError, match=message):
        study(tables, **keys)
    assert not (tmp_path / "out").exists()


def test_a_moved_log_is_the_same_log_and_an_edited_one_is_not(study, target_demos, tmp_path):
    demos = onlooker.load_demos(target_demos)
    keys = {"seeds": "[1]", "methods": '["bc"]', "controls": "[]", "steps": STAGE}
    onlooker.export(demos, "npz", tmp_path / "first.npz")
    jobs_run = study(demos='"first.npz"', **keys)["jobs_run"]
    (tmp_path / "second.npz").write_bytes((tmp_path / "first.npz").read_bytes())
    assert study(demos='"second.npz"', **keys)["jobs_run"] == 0
    onlooker.export(demos.select(slice(1000)), "npz", tmp_path / "second.npz", force=True)
    assert study(demos='"second.npz"', **keys)["jobs_run"] == jobs_run > 0


def test_all_agents_are_scored_under_the_observers_dynamics(study):
    keys = {"tasks": f'["{SLOPE}"]', "seeds": "[1]", "methods": '["bc"]', "steps": 8 * STAGE}
    result = study("[observer]\nstart = 'scratch'\nsettings.env_kwargs = {pay = -1}\n", **keys)
    rows = agents(result)
    assert rows["oracle"]["mean_return"] > 3 > -3 > rows["learner"]["mean_return"]
    assert "Every agent is scored there" in result["groups"][0]["verdict"][-1]


def test_a_log_that_all_seeds_share_counts_once_with_its_own_episodes(study, tmp_path):
    rng = np.random.default_rng(0)
    rewards = [np.full(10, total / 10) for total in (-60, 40, -50, 30)]
    steps = list(rng.uniform(-1, 1, (4, 11, 2))), list(rng.uniform(-1, 1, (4, 10, 1)))
    demos = onlooker.Demos.from_arrays(*steps, rewards=rewards, task=TARGET)
    onlooker.import_demos(demos, tmp_path / "log")
    keys = {"methods": '["bc"]', "seeds": "[1, 2, 3]", "steps": STAGE, "controls": "[]"}
    result = study(demos='"log"', watch='"learner"', **keys)
    # The mean is −10, the standard error 26.14, and t is 3.182 for three degrees of freedom.
    assert agents(result)["learner"]["return_interval"] == pytest.approx([-93.2, 73.2], abs=0.1)
    assert "bc is not clearly different from the learner" in result["groups"][0]["verdict"][0]


def test_a_defeat_by_a_control_is_called_one():
    def agent(name, role, value):
        row = {"mean_return": value, "mean_distance": None, "gap_closed": None, "per_seed": [1] * 3}
        return {"name": name, "role": role, **row}

    rows = [
        agent("learner", "learner", 5),
        agent("oracle", "oracle", 0),
        agent("bc", "observer", 2),
    ]
    rows += [agent(name, "control", value) for name, value in (("far", 9), ("near", 2), ("low", 0))]
    assert verdict(rows, lambda one, other: one["mean_return"] > other["mean_return"], None) == [
        "bc falls below the learner (2.00 against 5.00; oracle 0).",
        "It falls below the controls: far (9.00).",
        "It is not clearly ahead of the controls: near (2.00).",
        "Gap closed is undefined: the oracle falls below the learner.",
    ]


@dataclass
class Unhashable:
    needs, makes_reward = onlooker.Needs(), False
    weights: list = field(default_factory=list)

    def fit(self, demos, runtime):
        both = demos.observation_space, demos.action_space
        return onlooker.Recovery(clone=onlooker.Policy.create(*both, np.random.default_rng(0)))


def test_a_setting_that_serves_the_learner_or_the_observers_is_not_called_idle(tmp_path):
    settings = SMALL_PPO | {"critic_warmup": 2, "log_std_init": -1, "bc.n_epochs": 1}
    options = {"steps": 3 * STAGE, "episodes": 2, "threads": 1, "settings": settings}
    result = onlooker.run(TARGET, tmp_path, methods=Unhashable([1]), **options)
    assert (result["failures"], result.get("warnings")) == ([], None)


def test_a_workers_warnings_come_back_with_its_result(study, monkeypatch):
    sent = []

    def on_a_worker(job, threads):
        with monkeypatch.context() as patch:
            patch.setattr(jobs, "perform", perform)
            result, warnings = cluster._perform(cloudpickle.dumps((job, {})), threads)
        sent.extend(warnings)
        return result

    perform = jobs.perform
    monkeypatch.setattr(jobs, "perform", on_a_worker)
    study("[observer.settings]\nlog_std_init = -1", methods="[]", controls="[]", seeds="[1]")
    (warning,) = sent
    assert "log_std_init has no effect" in warning


def test_a_faulty_network_is_refused_before_the_recording(tmp_path):
    from torch import nn

    class Column(nn.Linear):
        def __init__(self, observation_space, action_space):
            super().__init__(observation_space.shape[0], 1)

        def forward(self, obs, *_):
            return super().forward(obs)

    with pytest.raises(onlooker.OnlookerError, match=r"Column.forward returned shape"):
        onlooker.run(TARGET, tmp_path / "out", methods="trex", settings={"reward_net": Column})
    assert not (tmp_path / "out").exists()


def test_what_a_notebook_defines_is_sent_to_the_workers(monkeypatch):
    arguments = {"task": TARGET, "method": "bc", "settings": {"true_reward": "__main__:pay"}}
    monkeypatch.setitem(sys.modules, "__main__", SimpleNamespace(pay=fails_late, bc=0))
    assert cluster._from_notebook(arguments) == {"pay": fails_late}


def test_the_device_goes_to_the_jobs_that_can_use_it(tmp_path):
    spec = StudySpec(tasks=(TaskSpec(task=TARGET),), methods=("natgrad", "trex"))
    planned = Plan(spec, JobGraph(tmp_path, "cuda", plain=True), Path()).graph.jobs.values()
    on_cpu = {job.folder.name for job in planned if job.arguments.get("device") == "cpu"}
    assert on_cpu == {"natgrad", "bc", "logprob"}
