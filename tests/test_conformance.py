"""What every learner, method, feature map and reader must do. Being listed brings one here."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from quick import quick, quick_method, quick_offline, score, train
from safetensors.numpy import load_file
from toys import CHOICE, DIALS, SLOPE, SMALL_PPO, STAIRS, TARGET
from trials.samples import EPISODE, FLAT, ROWS, WRITERS

import onlooker
from onlooker.features import FEATURE_MAPS, TASK_FEATURES
from onlooker.irl.envs.grid import GRID
from onlooker.irl.envs.rollout import Runner, sample_steps
from onlooker.irl.envs.task import Task
from onlooker.irl.learners import find_learner
from onlooker.irl.methods import find_method
from onlooker.irl.runtime import Runtime
from onlooker.irl.settings import configure

LISTED = onlooker.list()
BOX_ONLY, DISCRETE_ONLY, GRID_ONLY = {"sac", "td3"}, {"dqn", "double-dqn"}, {"spi"}
NETWORK_LEARNERS = [name for name in LISTED["learners"] if name not in GRID_ONLY]


def some_task(name):
    return CHOICE if name in DISCRETE_ONLY else TARGET


@pytest.mark.parametrize(
    ("name", "task", "least"),
    [
        # Doing nothing scores −2.1 on Target, and guessing scores 3.3 on Choice and 10 on Dials.
        *((name, TARGET, -0.7) for name in NETWORK_LEARNERS if name not in DISCRETE_ONLY),
        *((name, CHOICE, 9) for name in NETWORK_LEARNERS if name not in BOX_ONLY),
        *((name, DIALS, 17) for name in NETWORK_LEARNERS if name not in BOX_ONLY),
        *((name, GRID, 0) for name in GRID_ONLY),
    ],
)
def test_a_learner_learns(name, task, least, tmp_path):
    train(task, tmp_path, name, **({"settings": {}} if task == GRID else {}))
    assert score(task, tmp_path) > least


@pytest.mark.parametrize("name", NETWORK_LEARNERS)
def test_a_restored_agent_takes_the_same_next_update(name):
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


@pytest.mark.parametrize("name", NETWORK_LEARNERS)
def test_a_learner_is_recorded_resumed_and_continued_without_pickle(name, tmp_path):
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
    assert suffixes <= {".safetensors", ".json", ".csv", ".png", ".lock", ""}

    still = quick(name, learning_rate=0, **({"target_kl": 1e-12} if name == "trpo" else {}))
    train(task, tmp_path / "agent", name, 512, init=demos, settings=still)
    assert score(task, tmp_path / "agent") == pytest.approx(score(task, demos), abs=1e-3)


@pytest.mark.parametrize("task", [SLOPE, STAIRS])
@pytest.mark.parametrize("name", LISTED["methods"])
def test_a_method_learns_without_the_true_reward(name, task, climbing_demos, tmp_path):
    method, source, out = find_method(name)[1], climbing_demos[task], tmp_path / "found"
    demos, needs = onlooker.load_demos(source), method.needs
    options = {"method": name, "threads": 1, "settings": quick_method(name)}
    options |= {"task": task} if needs.simulator or needs.labels else {}
    if needs.simulator and method.makes_reward:
        options["settings"] |= {"check": False}  # the observer below is this test's own check
    options |= {"expert": source} if needs.expert else {}
    if needs.tabular and task == SLOPE:
        with pytest.raises(onlooker.OnlookerError, match="needs Discrete"):
            onlooker.recover(demos, out, **options)
        assert not out.exists()
        return

    result = onlooker.recover(demos, out, **options)
    assert result["has_reward"] == method.makes_reward == onlooker.inspect(out)["has_reward"]
    judged = out
    if method.makes_reward:
        steps = demos.observations, demos.actions, demos.next_observations, demos.terminated
        assert onlooker.load_reward(out)(*steps).shape == (demos.steps,)
        judged = tmp_path / "observer"
        train(task, judged, "ppo", reward=out, settings=SMALL_PPO)
    assert score(task, judged, stochastic=True) > 4  # from 0 by chance to 10

    # The same seed gives the same weights, even if the task and the demos pay the opposite.
    if needs.labels:
        return  # whose labeller stands in for a person, and has the true reward
    if needs.simulator:
        options["settings"] |= {"env_kwargs": {"pay": -1}}
    onlooker.recover(replace(demos, rewards=-demos.rewards), tmp_path / "opposite", **options)
    for file in out.glob("*.safetensors"):
        np.testing.assert_equal(load_file(tmp_path / "opposite" / file.name), load_file(file))


@pytest.mark.parametrize("task", [TARGET, CHOICE])
@pytest.mark.parametrize("name", LISTED["offline_methods"])
def test_an_offline_method_beats_its_data(name, task, target_demos, choice_demos, tmp_path):
    demos = target_demos if task == TARGET else choice_demos
    options = {"method": name, "task": task, "steps": 400, "settings": quick_offline(name)}
    if (name, task) == ("td3-bc", CHOICE):
        with pytest.raises(onlooker.OnlookerError, match="needs continuous actions"):
            onlooker.offline(demos, tmp_path, **options)
        return
    result = onlooker.offline(demos, tmp_path, **options)
    assert score(task, tmp_path) > result["data_return"] + 1


@pytest.mark.parametrize("name", FEATURE_MAPS)
def test_a_feature_map_is_a_named_function_of_each_step(name):
    task = next(task for task, own in TASK_FEATURES.items() if own == name)
    features, steps = FEATURE_MAPS[name], sample_steps(Task(task)).transitions
    names, values = features(steps)
    assert values.shape == (len(steps.actions), len(set(names))) and values.any()
    last = type(steps)(*(x[-1:] for x in steps[:-1]), {k: x[-1:] for k, x in steps.info.items()})
    np.testing.assert_allclose(features(last)[1], values[-1:], rtol=1e-6)
    if features.needs_info:
        with pytest.raises(onlooker.OnlookerError, match="cannot be computed here"):
            features(steps._replace(info={}))
    else:
        np.testing.assert_array_equal(features(steps._replace(info={}))[1], values)


@pytest.mark.parametrize("name", LISTED["formats"])
def test_a_reader_gives_the_same_episodes_as_every_other(name, tmp_path):
    for number, write in enumerate(WRITERS[name]):
        path = write(tmp_path / f"sample-v{number}")
        assert onlooker.inspect(path)["format"] == name
        demos = onlooker.load_demos(path)
        np.testing.assert_array_equal(demos.observations, ROWS)
        np.testing.assert_array_equal(demos.actions, FLAT["actions"])
        if name not in ("csv-folder", "per-update"):  # which mark no episodes
            np.testing.assert_array_equal(demos.episode, EPISODE)
            assert demos.mean_return == 35 / 12
            assert np.flatnonzero(demos.terminated).tolist() == [4]
            assert demos.has_next[~demos.ended].all()
            known = demos.has_next
            np.testing.assert_array_equal(demos.next_observations[known], ROWS[known] + [0, 1])
            has_final = name in ("onlooker", "minari", "imitation", "robomimic")
            assert known.all() or not has_final
        onlooker.import_demos(path, tmp_path / f"store-{number}")
        assert onlooker.load_demos(tmp_path / f"store-{number}").checksum() == demos.checksum()
