"""What is particular to single learners. test_conformance.py runs them all."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from quick import quick, score, train
from toys import CHOICE, DIALS, LAMPS, TARGET

import onlooker
from onlooker.irl.envs.task import Task
from onlooker.irl.learners import find_learner
from onlooker.irl.learners.recurrent_ppo import sequences
from onlooker.irl.methods.from_expert.bc import BC
from onlooker.irl.models.lstm import blank_states, lstm_network
from onlooker.irl.models.modules import FlatModule
from onlooker.irl.runtime import Runtime


@pytest.mark.parametrize(
    ("name", "changes"),
    [("joint-ddpg", {"alternate": True}), ("double-dqn", {"target_update_interval": 128})],
)
def test_the_other_form_learns(name, changes, tmp_path):
    train(CHOICE, tmp_path, name, settings=quick(name, **changes))
    assert score(CHOICE, tmp_path) > 9


@pytest.mark.parametrize(
    ("name", "task", "settings", "cause"),
    [
        ("sac", CHOICE, {}, "needs Box actions"),
        ("td3", DIALS, {}, "needs Box actions"),
        ("dqn", TARGET, {}, "needs discrete actions"),
        ("double-dqn", DIALS, {"env_kwargs": {"count": 65}}, "at most 4,096"),
        ("ddpg", "toys:Unbounded-v0", {}, "has none"),
        ("joint-ddpg", TARGET, {"net_arch": ""}, "hidden layer"),
        ("td3", TARGET, {"stage_steps": 100}, "multiple of 64"),
        ("trgppo", TARGET, {"delta": 0}, "above 0"),
        ("ddpg", LAMPS, {"buffer_size": 10**8}, "over 16 GB"),
        ("ddpg", TARGET, {"learning_starts": 10**6}, "nothing would be learned"),
    ],
)
def test_what_cannot_work_is_refused_before_training(name, task, settings, cause, tmp_path):
    with pytest.raises(onlooker.OnlookerError, match=cause):
        onlooker.record(task, tmp_path / "out", learner=name, settings=settings)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["ppo", "a2c", "dqn", "ddpg", "recurrent-ddpg"])
def test_it_learns_from_pixels(name, tmp_path):
    brief = {"gradient_steps": 8} if name == "ddpg" else {}
    train(LAMPS, tmp_path, name, 2048, settings=quick(name, learning_rate=0.005, **brief))
    assert score(LAMPS, tmp_path) > 13  # guessing scores 8.3


@pytest.mark.parametrize(("plain", "own"), [("ddpg", {}), ("ppo", {"n_steps": 32, "n_epochs": 4})])
def test_only_a_memory_solves_the_memory_task(plain, own, tmp_path):
    task, own = "onlooker/Memory-v0", own and own | {"learning_rate": 5e-3}
    for folder, name in (("plain", plain), ("recurrent", f"recurrent-{plain}")):
        train(task, tmp_path / folder, name, 6144, settings={"stage_steps": 6144, **own})
    assert score(task, tmp_path / "plain") < 0.5 < 0.8 < score(task, tmp_path / "recurrent")

    policy, state = onlooker.load_policy(tmp_path / "recurrent"), None
    for cues in ([1, -1], [-1, 1]):
        for age in range(6):
            seen = np.array([[cue * (age == 0), age / 6] for cue in cues])
            actions, state = policy.predict(seen, state, np.full(2, age == 0), deterministic=True)
        assert np.sign(actions[:, 0]).tolist() == cues
    with pytest.raises(onlooker.OnlookerError, match="cannot be exported"):
        onlooker.export(policy, "onnx", tmp_path / "policy.onnx")


def test_an_lstm_trains_on_sequences_as_it_acts_step_by_step():
    continues = np.array([1, 1, 1, 0, 0, 1, 0], bool)
    runs = sequences(continues, 3)
    assert [each.tolist() for each in runs] == [[0, 1, 2], [3], [4], [5, 6]]
    rng = np.random.default_rng(0)
    network = lstm_network(spaces.Box(-1, 1, (2,)), (4, 1), "tanh", 0, 3).initialize(rng, 1)
    obs, states, outputs = rng.random((7, 2), np.float32), [blank_states(network, 1)], []
    for row, goes_on in zip(obs, continues, strict=True):
        output, state = network.step(row[None], states[-1])
        outputs, states = [*outputs, output[0]], [*states, state * goes_on]
    mask = np.arange(3) < np.array([[len(each)] for each in runs])
    firsts = np.vstack([states[each[0]] for each in runs])
    together = FlatModule(network)(tuple(map(torch.from_numpy, (obs, mask, firsts))))
    np.testing.assert_allclose(together.detach(), outputs, atol=1e-5)


@pytest.mark.usefixtures("blank_figures")
def test_a_whole_run_with_a_replay_learner(tmp_path):
    shared = {"methods": ["trex"], "steps": 1536, "episodes": 2, "threads": 1}
    found = onlooker.run(TARGET, tmp_path, learner="ddpg", settings=quick("ddpg"), **shared)
    assert found["groups"][0]["start"] == "scratch"
    assert score(TARGET, tmp_path / "agents" / "oracle") > -1


@pytest.mark.parametrize("name", ["sac", "ddpg", "a2c"])
def test_divergence_is_named(name, tmp_path):
    with pytest.raises(onlooker.OnlookerError, match="diverged to NaN"), np.errstate(all="ignore"):
        train(TARGET, tmp_path, name, 512, settings=quick(name, learning_rate=1e37))


@pytest.mark.parametrize(
    ("method", "learner", "advice"),
    [
        ("natgrad", "double-dqn", None),
        ("logel", "td3", "not been measured"),
        ("trex", "trpo", "poorly. Use --method natgrad"),
        ("natgrad", "trpo", None),
    ],
)
def test_recover_says_where_a_method_suits_a_learner_badly(
    method, learner, advice, target_demos, tmp_path
):
    demos = replace(onlooker.load_demos(target_demos), learner=learner)
    brief = {"gradient_steps": 5} if method == "trex" else {}
    found = onlooker.recover(demos, tmp_path, method=method, threads=1, settings=brief)
    about_it = [warning for warning in found["warnings"] if learner in warning]
    assert [advice in warning for warning in about_it] == [True] * bool(advice)


@pytest.mark.parametrize("name", ["ppo", "trgppo"])
def test_the_critics_warm_up_leaves_the_actor_an_update(name, target_demos, tmp_path):
    train(TARGET, tmp_path, name, 512, init=target_demos, settings=quick(name, n_steps=128))
    before, after = (
        onlooker.load_policy(each).network.parameters for each in (target_demos, tmp_path)
    )
    assert np.abs(after - before).max() > 0.01


@pytest.mark.parametrize(
    ("name", "task", "from_init", "changes", "unused"),
    [
        ("ppo", TARGET, False, {"log_std_init": 0, "net_arch": (3,), "norm_obs": False}, []),
        ("ppo", TARGET, True, {}, []),
        ("ppo", CHOICE, False, {"log_std_init": 0}, ["log_std_init"]),
        ("ppo", TARGET, False, {"critic_warmup": 3}, ["critic_warmup"]),
        ("pg", TARGET, True, {"log_std_init": 0, "net_arch": (3,)}, ["log_std_init", "net_arch"]),
        ("ppo", TARGET, True, {"norm_obs": False}, ["norm_obs"]),
        ("trgppo", TARGET, False, {"delta": 0.1, "clip_range": 0.3}, ["clip_range"]),
    ],
)
def test_a_setting_that_changes_nothing_is_pointed_out(
    name, task, from_init, changes, unused, target_demos, caplog
):
    init = onlooker.load_policy(target_demos) if from_init else None
    find_learner(name)[1](**changes).start(Task(task), Runtime(), init)
    assert [message.split()[2] for message in caplog.messages] == unused


def test_what_runs_on_the_cpu_alone_says_so(target_demos, caplog):
    with pytest.raises(onlooker.OnlookerError, match="CPU alone"):
        find_learner("spi")[1]().start(Task("onlooker/Grid-v0"), Runtime(device="cuda"), None)
    BC(n_epochs=1).fit(onlooker.load_demos(target_demos), Runtime(device="cuda"))
    assert "not on --device cuda" in caplog.text
