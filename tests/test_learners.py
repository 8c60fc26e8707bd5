"""Every learner in the table learns, resumes and refuses what it cannot do."""

from dataclasses import fields, replace

import numpy as np
import pytest
from toys import CHOICE, DIALS, LAMPS, TARGET

import onlooker
from onlooker.irl.envs.rollout import Runner
from onlooker.irl.envs.task import Task
from onlooker.irl.learners import LEARNERS, find_learner
from onlooker.irl.runtime import Runtime
from onlooker.irl.settings import configure

NAMES = [name for name in LEARNERS if name != "spi"]
BOX_ONLY, DISCRETE_ONLY = {"sac", "td3"}, {"dqn", "double-dqn"}
QUICK = {
    "n_envs": 4,
    "stage_steps": 512,
    "n_steps": 32,
    "train_freq": 16,
    "gradient_steps": 6,
    "learning_starts": 128,
    "batch_size": 64,
    "n_epochs": 4,
    "learning_rate": 0.02,
    "target_kl": 0.05,
    "n_critic_updates": 1,
    "gamma": 0.1,
    "net_arch": "16",
    "window": 2,
    "memory_units": 4,
}


def quick(name, **changes):
    known = {field.name for field in fields(find_learner(name)[1])}
    own = {key: value for key, value in QUICK.items() if key in known}
    if name.endswith(("ddpg", "-ac")):  # an actor that follows a raw critic must not outrun it
        own |= {"learning_rate": 0.005, "activation": "relu"}
        own |= {"gradient_steps": 8 if "recurrent" in name else 24}
    return own | changes


def train(task, out, name, steps=2048, **options):
    options = {"settings": quick(name), **options}
    return onlooker.train(task, out, learner=name, steps=steps, threads=1, **options)


def score(task, policy, **options):
    return onlooker.evaluate(task, policy, episodes=20, threads=1, **options)["mean_return"]


def some_task(name):
    return CHOICE if name in DISCRETE_ONLY else TARGET


@pytest.mark.parametrize(
    ("name", "task", "least"),
    [
        # Doing nothing scores −2.1 on Target, and guessing scores 3.3 on Choice and 10 on Dials.
        *((name, TARGET, -0.7) for name in NAMES if name not in DISCRETE_ONLY),
        *((name, CHOICE, 9) for name in NAMES if name not in BOX_ONLY),
        *((name, DIALS, 17) for name in NAMES if name not in BOX_ONLY),
    ],
)
def test_it_learns(name, task, least, tmp_path):
    train(task, tmp_path, name)
    assert score(task, tmp_path) > least


@pytest.mark.parametrize(
    ("name", "changes"),
    [("joint-ddpg", {"alternate": True}), ("double-dqn", {"target_update_interval": 128})],
)
def test_the_other_form_learns(name, changes, tmp_path):
    train(CHOICE, tmp_path, name, settings=quick(name, **changes))
    assert score(CHOICE, tmp_path) > 9


@pytest.mark.parametrize("name", NAMES)
def test_a_restored_agent_takes_the_same_next_update(name):
    import torch

    task = Task(some_task(name))
    (learner,) = configure(quick(name), find_learner(name)[1])

    def advance(agent, updates):
        torch.manual_seed(0)
        np.random.seed(0)  # Stable-Baselines3 draws from the global generators
        with Runner(task, 4, np.random.SeedSequence(updates)) as runner:
            for _ in range(updates):
                agent.advance(runner, lambda rollout: rollout.true_rewards, 0.5)
        return agent.policy.network.parameters.copy()

    first, second = (learner.start(task, Runtime(), None) for _ in range(2))
    before = advance(first, 5)  # which ends with all its episodes
    second.restore({key: array.copy() for key, array in first.state().items()})
    after = advance(first, 1)
    assert np.abs(after - before).max() > 1e-4
    np.testing.assert_allclose(advance(second, 1), after, atol=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_it_is_recorded_resumed_and_continued_without_pickle(name, tmp_path):
    task, demos = some_task(name), tmp_path / "demos"
    shared = {"learner": name, "threads": 1, "settings": quick(name)}
    onlooker.record(task, demos, steps=512, **shared)
    kept = onlooker.load_demos(demos)
    onlooker.record(task, demos, steps=1024, resume=True, **shared)
    whole = onlooker.load_demos(demos)
    assert (whole.steps, whole.stages, whole.learner) == (1024, 2, name)
    np.testing.assert_array_equal(whole.actions[:512], kept.actions)
    follows = np.flatnonzero(whole.continues)
    np.testing.assert_array_equal(whole.next_observations[follows], whole.observations[follows + 1])
    suffixes = {path.suffix for path in demos.rglob("*") if path.is_file()}
    assert suffixes <= {".safetensors", ".json", ".csv", ".lock", ""}

    still = quick(name, learning_rate=0, **({"target_kl": 1e-12} if name == "trpo" else {}))
    train(task, tmp_path / "agent", name, 512, init=demos, settings=still)
    assert score(task, tmp_path / "agent") == pytest.approx(score(task, demos), abs=1e-3)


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


def test_only_a_memory_solves_the_memory_task(tmp_path):
    task = "onlooker/Memory-v0"
    for folder, name in (("plain", "ddpg"), ("recurrent", "recurrent-ddpg")):
        train(task, tmp_path / folder, name, 6144, settings={"stage_steps": 6144})
    assert score(task, tmp_path / "plain") < 0.5 < 0.8 < score(task, tmp_path / "recurrent")

    policy, state = onlooker.load_policy(tmp_path / "recurrent"), None
    for cues in ([1, -1], [-1, 1]):
        for age in range(6):
            seen = np.array([[cue * (age == 0), age / 6] for cue in cues])
            actions, state = policy.predict(seen, state, np.full(2, age == 0), deterministic=True)
        assert np.sign(actions[:, 0]).tolist() == cues
    with pytest.raises(onlooker.OnlookerError, match="cannot be exported"):
        onlooker.export(policy, "onnx", tmp_path / "policy.onnx")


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
        ("natgrad", "double-dqn", "poorly. Use --method trex"),
        ("natgrad", "td3", "not been measured"),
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
