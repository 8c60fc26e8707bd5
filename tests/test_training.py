"""`record` and `train`: learning, what is kept, repeatability, and who sees the true reward."""

import csv
from dataclasses import dataclass

import numpy as np
import pytest
from toys import CHOICE, SMALL_PPO, STAGE, TARGET

import onlooker
from onlooker.irl.methods.base import Needs, Recovery


def train(out, task=TARGET, stages=2, threads=1, settings=None, **options):
    settings = SMALL_PPO | (settings or {})
    onlooker.train(task, out, steps=stages * STAGE, threads=threads, settings=settings, **options)
    return onlooker.load_policy(out).network.parameters


def read_log(folder):
    with (folder / "log.csv").open() as file:
        rows = list(csv.DictReader(file))
    return {name: [float(row[name]) if row[name] else None for row in rows] for name in rows[0]}


@pytest.mark.parametrize(("task", "least"), [(TARGET, -0.3), (CHOICE, 9.9)])
def test_ppo_learns(task, least, tmp_path):
    """An untrained policy scores about -2.1 on the first task and 3.3 on the second."""
    train(tmp_path, task, stages=10)
    assert onlooker.evaluate(task, tmp_path, threads=1)["mean_return"] > least


def test_autograd_trains_the_same_policy(tmp_path):
    reference = train(tmp_path / "autograd", settings={"fused": False})
    np.testing.assert_allclose(train(tmp_path / "fused"), reference, atol=1e-4)


def test_a_recording_holds_every_step_as_it_happened(target_demos):
    demos = onlooker.load_demos(target_demos)
    assert (demos.steps, demos.stages) == (6 * STAGE, 6)
    assert np.abs(demos.actions).max() > 1 and not demos.clipped
    error = demos.actions[:, 0].clip(-1, 1) - 0.8 * demos.observations[:, 0]
    np.testing.assert_allclose(demos.rewards, -(error**2), atol=1e-6)
    assert demos.episode_sums(np.ones(demos.steps)).tolist() == [10] * 4 * 38
    assert demos.summary()["unfinished_episodes"] == 4
    for episode in np.unique(demos.episode):
        rows = demos.episode == episode
        assert (demos.next_observations[rows][:-1] == demos.observations[rows][1:]).all()


def test_each_stage_keeps_the_policy_that_acted(target_demos, tmp_path):
    kept = onlooker.load_policy(target_demos / "stages" / "000002").network.parameters
    assert (kept == train(tmp_path, stages=2, seed=1)).all()


def test_steps_round_up_to_stages_of_several_updates(tmp_path):
    settings = SMALL_PPO | {"n_steps": 16, "stage_steps": 128}
    onlooker.record("Hopper-v5", tmp_path, steps=129, threads=1, settings=settings)
    demos = onlooker.load_demos(tmp_path)
    assert (demos.steps, demos.stages) == (256, 2)
    assert read_log(tmp_path)["steps"] == [64, 128, 192, 256]
    np.testing.assert_allclose(demos.features @ [1, 1, -1e-3], demos.rewards, atol=1e-5)
    # Only the last of an environment's 32 steps in a stage is followed by another's.
    assert (np.flatnonzero(~(demos.continues | demos.ended)) % 32 == 31).all()


@pytest.mark.parametrize("task", ["Hopper-v5", CHOICE])
def test_the_seed_decides_the_recording_and_threads_do_not(task, tmp_path):
    def recorded(seed, threads):
        out = tmp_path / f"{seed}-{threads}"
        onlooker.record(task, out, steps=2 * STAGE, seed=seed, threads=threads, settings=SMALL_PPO)
        return [path.read_bytes() for path in sorted(out.rglob("*.safetensors"))]

    assert recorded(3, 1) == recorded(3, 2) != recorded(4, 1)


def test_the_seed_decides_the_reward_and_threads_do_not(target_demos, target_reward, tmp_path):
    settings = {"gradient_steps": 60}
    onlooker.recover(target_demos, tmp_path, method="lfl", threads=2, settings=settings)
    for name in ("reward.safetensors", "policy.safetensors"):
        assert (tmp_path / name).read_bytes() == (target_reward / name).read_bytes()


def test_a_method_is_not_handed_the_true_reward(target_demos, tmp_path):
    handed = []

    @dataclass
    class Spy:
        needs = Needs()
        makes_reward = False

        def fit(self, demos, runtime):
            handed.append(demos)
            return Recovery(clone=onlooker.load_policy(target_demos))

    onlooker.recover(target_demos, tmp_path, method=Spy(), threads=1)
    assert [(demos.steps, demos.rewards) for demos in handed] == [(6 * STAGE, None)]


@pytest.mark.parametrize("reward", ["recovered", "constant", "true"])
def test_the_true_reward_is_logged_but_moves_only_the_oracle(reward, target_reward, tmp_path):
    source = target_reward if reward == "recovered" else reward
    plain, flipped = (
        train(tmp_path / str(pay), reward=source, settings={"env_kwargs": {"pay": pay}})
        for pay in (1, -1)
    )
    assert (plain == flipped).all() == (reward != "true")
    first, second = (read_log(tmp_path / name)["true_return"][0] for name in ("1", "-1"))
    assert first == -second < 0


def test_the_log_has_the_return_that_was_learned_from(tmp_path):
    train(tmp_path, reward="constant")
    log = read_log(tmp_path)
    assert log["recovered_return"] == log["length"] == [10, 10]


def test_the_first_update_after_init_trains_only_the_critic(target_reward, tmp_path):
    clone = onlooker.load_policy(target_reward).network.parameters
    options = {"init": target_reward, "settings": {"critic_warmup": 1}}
    seen = []

    def watching(obs, action, next_obs, terminated, info):
        if (tmp_path / "two" / "policy.safetensors").exists():
            seen.append(onlooker.load_policy(tmp_path / "two").network.parameters)
        return action[:, 0]

    assert (train(tmp_path / "two", stages=2, reward=watching, **options) != clone).any()
    assert (seen[0] == clone).all()
    # A warm-up that used the whole budget would return the clone as if it had been trained.
    assert (train(tmp_path / "one", stages=1, **options) != clone).any()


@pytest.mark.parametrize("fused", [True, False])
def test_a_sharp_policy_survives_its_first_updates(fused, target_reward, tmp_path, caplog):
    sharp = onlooker.load_policy(target_reward)
    sharp.log_std[:] = -3.5
    settings = {"fused": fused, "decay_learning_rate": False}
    train(tmp_path / "free", init=sharp, settings=settings | {"max_first_kl": 1e12})
    train(tmp_path / "held", init=sharp, settings=settings)
    assert caplog.text.count("so it was taken again") == 1
    train(tmp_path / "held", stages=3, init=sharp, settings=settings, resume=True)
    free, held = (read_log(tmp_path / name)["approx_kl"] for name in ("free", "held"))
    assert max(held) < 0.3 < max(free)


def test_evaluations_come_every_eval_freq_steps_and_change_nothing(tmp_path):
    watched = train(tmp_path / "watched", stages=4, settings={"eval_freq": 400})
    returns = read_log(tmp_path / "watched")["eval_return"]
    assert [value is not None for value in returns] == [False, True, False, True]
    final = onlooker.evaluate(TARGET, tmp_path / "watched", episodes=10, threads=1)
    assert returns[-1] == final["mean_return"]
    assert (watched == train(tmp_path / "unwatched", stages=4)).all()


def test_resuming_continues_from_the_checkpoint(tmp_path):
    train(tmp_path, stages=6)
    before = read_log(tmp_path)["true_return"]
    train(tmp_path, stages=7, resume=True)
    *kept, added = read_log(tmp_path)["true_return"]
    assert kept == before
    assert added > max(before[:3])


def test_a_gpu_trains_and_recovers_as_the_cpu_does(target_demos, tmp_path):
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU")
    seen = onlooker.load_demos(target_demos).transitions()[:4]
    found = {}
    for device in ("cpu", "cuda"):
        agent, reward = tmp_path / device / "agent", tmp_path / device / "reward"
        onlooker.train(TARGET, agent, steps=2 * STAGE, device=device, settings=SMALL_PPO)
        quick = {"gradient_steps": 20}
        onlooker.recover(target_demos, reward, method="lfl", device=device, settings=quick)
        actions, _ = onlooker.load_policy(agent).predict(seen[0], deterministic=True)
        found[device] = np.append(actions, onlooker.load_reward(reward)(*seen))
    np.testing.assert_allclose(found["cuda"], found["cpu"], atol=1e-3)
