"""The columns of a log, and how its rows reach a callback and TensorBoard."""

import csv

import numpy as np
import pytest
from builders import walks
from quick import quick_method, quick_offline, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import CHOICE, TARGET

import onlooker

ON_POLICY = {"policy_gradient_loss", "entropy", "approx_kl"}
CRITIC = {"value_loss", "explained_variance"}
COLUMNS = {
    "ppo": ON_POLICY | CRITIC | {"actor_grad_norm", "critic_grad_norm", "clip_fraction"},
    "recurrent-ppo": ON_POLICY | CRITIC | {"actor_grad_norm", "clip_fraction"},
    "trgppo": {"clip_low_min", "clip_high_median"},
    "pg": ON_POLICY | {"actor_grad_norm"},
    "a2c": ON_POLICY | CRITIC | {"actor_critic_grad_norm"},
    "ddpg": {"actor_loss", "critic_loss", "q", "actor_grad_norm", "critic_grad_norm"},
    "joint-ddpg": {"actor_loss", "critic_loss", "q", "critic_grad_norm"},
    "replay-a2c": {"actor_loss", "entropy", "value"},
    "double-dqn": {"critic_loss", "q", "critic_grad_norm"},
    "dqn": {"loss", "q", "critic_grad_norm"},
    "sac": {"actor_loss", "critic_loss", "ent_coef", "q", "actor_grad_norm"},
}


def rows_of(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def scalars(folder, tag):
    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    return {event.step: event.value for event in events.Scalars(tag)}


@pytest.mark.parametrize("name", COLUMNS)
def test_each_learner_logs_its_own_metrics(name, tmp_path):
    rows = []
    train(CHOICE if "dqn" in name else TARGET, tmp_path, name, 512, callback=rows.append)
    last = rows[-1]
    assert COLUMNS[name] | {"learning_rate", "time/collecting", "time/learning"} <= last.keys()
    assert np.isfinite(list(last.values())).all()
    assert last["true_return_min"] <= last["true_return_median"] <= last["true_return_max"]
    assert [row["steps"] for row in rows] == [
        int(x["steps"]) for x in rows_of(tmp_path / "log.csv")
    ]
    assert len(rows_of(tmp_path / "times.csv")) == len(rows)
    assert (tmp_path / "clip_ranges.png").exists() == (name == "trgppo")


def test_the_fused_update_logs_what_autograd_does(tmp_path):
    logs = [], []
    for fused, rows in zip((True, False), logs, strict=True):
        settings = {"n_envs": 4, "n_steps": 32, "n_epochs": 1, "fused": fused}
        train(TARGET, tmp_path / str(fused), "ppo", 128, settings=settings, callback=rows.append)
    for name in COLUMNS["ppo"]:
        assert logs[0][0][name] == pytest.approx(logs[1][0][name], rel=1e-3, abs=1e-6), name
    # A Gaussian's entropy is ln σ + ½ ln 2πe, and σ starts at e^−0.5.
    assert logs[0][0]["entropy"] == pytest.approx(0.919, abs=0.15)


def test_tensorboard_has_each_row_while_the_training_runs(tmp_path):
    def compare(row):
        seen.append(scalars(tmp_path, "train/entropy")[row["steps"]])
        assert seen[-1] == pytest.approx(row["entropy"])

    seen = []
    train(TARGET, tmp_path, "ppo", 512, tensorboard=True, callback=compare)
    assert len(seen) == 4
    train(TARGET, tmp_path, "ppo", 512, force=True)
    assert not (tmp_path / "tensorboard").exists()


@pytest.mark.parametrize(
    ("method", "name"),
    [("bc", "clone/held_out_loss"), ("trex", "ranking/loss"), ("gail", "disc_loss")],
)
def test_a_method_logs_its_fit(method, name, target_demos, tmp_path):
    rows, task = [], TARGET if method == "gail" else None
    options = {"method": method, "task": task, "settings": quick_method(method), "threads": 1}
    onlooker.recover(target_demos, tmp_path, tensorboard=True, callback=rows.append, **options)
    sent = {row["steps"]: row[name] for row in rows if name in row}
    assert sent and scalars(tmp_path, name if "/" in name else f"train/{name}") == pytest.approx(
        sent
    )
    if "/" in name:
        assert name in {f"{x['fit']}/{x['metric']}" for x in rows_of(tmp_path / "fit.csv")}


def test_an_offline_method_logs_its_losses(tmp_path):
    rows = []
    options = {"steps": 20, "settings": quick_offline("td3-bc"), "callback": rows.append}
    onlooker.offline(walks(), tmp_path, method="td3-bc", **options)
    assert {"actor_loss", "q_loss", "q_grad_norm", "actor_learning_rate"} <= rows[-1].keys()


def test_a_callback_that_is_no_function_is_refused(tmp_path):
    with pytest.raises(onlooker.OnlookerError, match="callback must be a function"):
        train(TARGET, tmp_path / "out", "ppo", callback="wandb")
    assert not (tmp_path / "out").exists()
