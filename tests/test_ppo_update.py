"""The gradients of PPO and PG, and their advantages against plain arithmetic."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from safetensors.numpy import load_file
from toys import COUNTER

from onlooker import Policy
from onlooker.irl.accel import ppo_fused
from onlooker.irl.accel.network import Network, Trainer
from onlooker.irl.accel.ppo_fused import Samples, StepSettings
from onlooker.irl.envs.rollout import Runner
from onlooker.irl.envs.task import Task
from onlooker.irl.learners.advantages import generalized_advantages, running_returns
from onlooker.irl.learners.on_policy import _sampler
from onlooker.irl.learners.pg import PG
from onlooker.irl.learners.ppo import PPO
from onlooker.irl.models.trainable import Trainable
from onlooker.irl.runtime import Runtime

ROWS, BATCH = 100, 48
LOSSES = PPO(ent_coef=0.05)

every_network = pytest.mark.parametrize(
    ("actions", "activation", "hidden"),
    [
        pytest.param(actions, activation, hidden, id=f"{kind}-{activation}-{len(hidden)}")
        for kind, actions in (
            ("box", spaces.Box(-1, 1, (3,))),
            ("discrete", spaces.Discrete(4)),
            ("multi", spaces.MultiDiscrete([2, 3], start=[1, -1])),
        )
        for activation in ("tanh", "relu")
        for hidden in ((), (7,), (16, 9), (8, 5, 6))
    ],
)


def problem(actions, activation, hidden):
    """Actor, critic, and samples so far off the actor that some ratios are clipped each way."""
    rng = np.random.default_rng(0)
    policy = Policy.create(spaces.Box(-9, 9, (5,)), actions, rng, hidden, activation)
    critic = Network((5, *hidden, 1), activation).initialize(rng, 1)
    for network in (policy.network, critic):
        network.parameters += rng.normal(0, 0.2, len(network.parameters))
    inputs = rng.standard_normal((ROWS, 5), np.float32)
    sampled = policy.act(inputs, policy.noise(rng, ROWS))
    drift, advantages, returns = rng.standard_normal((3, ROWS), np.float32)
    old = (policy.log_probability(inputs, sampled) + 0.3 * drift).astype(np.float32)
    ranges = rng.uniform([0.7, 1.1], [0.9, 1.3], (ROWS, 2))
    samples = Samples(inputs, policy.targets(sampled), old, advantages, returns, ranges, inputs)
    step = StepSettings(1e-3, ent_coef=0.05, max_grad_norm=0.5, edges=policy.edges)
    return policy, critic, samples, step


def in_torch(policy, critic, samples, device="cpu"):
    """Each network, with its loss and the columns that this takes."""
    actor, critic = Trainable.of_policy(policy, device), Trainable.of_network(critic, device)
    return [
        (actor, LOSSES.actor_loss, (*samples[:4], samples.clip_ranges)),
        (critic, LOSSES.critic_loss, (samples.inputs, samples.returns)),
    ]


@every_network
@pytest.mark.parametrize("count", [1, BATCH])
def test_gradients_match_autograd(actions, activation, hidden, count):
    policy, critic, samples, step = problem(actions, activation, hidden)
    trainers = Trainer(policy.network, BATCH), Trainer(critic, BATCH)
    rows = np.random.default_rng(1).permutation(ROWS)[:count]
    ppo_fused.actor_gradient(trainers[0], samples, rows, step)
    ppo_fused.critic_gradient(trainers[1], samples, rows)
    twins = in_torch(policy, critic, samples)
    for trainer, (model, loss, columns) in zip(trainers, twins, strict=True):
        loss(model, *model.tensors([column[rows] for column in columns])).backward()
        assert model.module.flat.grad.abs().max() > 1e-3
        np.testing.assert_allclose(trainer.gradient, model.module.flat.grad, rtol=1e-4, atol=1e-5)


@every_network
def test_whole_updates_match_autograd(actions, activation, hidden):
    policy, critic, samples, step = problem(actions, activation, hidden)
    fused = Trainer(policy.network, BATCH), Trainer(critic, BATCH)
    twins = in_torch(policy.copy(), critic.copy(), samples)
    start = [trainer.network.parameters.copy() for trainer in fused]
    minibatches = np.split(np.random.default_rng(1).permutation(ROWS), [BATCH, 2 * BATCH]) * 2
    ppo_fused.update(*fused, samples, minibatches, step, threads=1)
    for ours, (twin, loss, columns), before in zip(fused, twins, start, strict=True):
        twin.descend(loss, columns, minibatches, step.learning_rate, step.max_grad_norm)
        assert np.abs(ours.network.parameters - before).max() > 2e-3
        assert ours.state("x").keys() == twin.state("x").keys()
        for name, array in ours.state("x").items():
            np.testing.assert_allclose(array, twin.state("x")[name], atol=1e-5)


@pytest.mark.parametrize("actions", [spaces.Box(-1, 1, (3,)), spaces.MultiBinary(2)])
def test_an_update_stays_on_its_device(actions, monkeypatch):
    """Tensors on the meta device hold no values, and refuse to be mixed with the CPU's."""
    policy, critic, samples, _ = problem(actions, "tanh", (4,))
    monkeypatch.setattr(Trainable, "sync", lambda _: None)
    for model, loss, columns in in_torch(policy, critic, samples, "meta"):
        model.descend(loss, columns, [np.arange(BATCH)], 1e-3, 0.5)
        assert (model.optimizer.steps, model.optimizer.moments.device.type) == (1, "meta")


@pytest.mark.parametrize(
    ("kind", "actions"),
    [
        ("box", spaces.Box(-1, 1, (2,))),
        ("discrete", spaces.Discrete(3)),
        ("multi", spaces.MultiDiscrete([2, 3])),
    ],
)
def test_pgs_loss_has_the_gradient_that_the_first_release_wrote_out(kind, actions):
    frozen = load_file(Path(__file__).parent / "frozen" / "pg.safetensors")
    policy = Policy.create(spaces.Box(-9, 9, (4,)), actions, np.random.default_rng(0), (6, 5))
    policy.network.parameters[:] = frozen[f"{kind}.parameters"]
    names = "obs", "actions", "old_log_probs", "returns"
    actor = Trainable.of_policy(policy, "cpu")
    PG(ent_coef=0.05).loss(actor, *(torch.tensor(frozen[f"{kind}.{n}"]) for n in names)).backward()
    np.testing.assert_allclose(actor.module.flat.grad, frozen[f"{kind}.gradient"], atol=1e-5)


def test_advantages_by_hand():
    """Row 1 terminates, row 2 hits the time limit, and the rollout stops after row 3."""
    rewards, values, next_values = np.array([[1, 2, 3, 4], [2, 4, 1, 1], [4, 100, 10, 2]], "f")
    terminated, continues = np.array([[0, 1, 0, 0], [1, 0, 0, 0]], bool)
    found = generalized_advantages(
        rewards[:, None], values[:, None], next_values[:, None], terminated, continues, 0.5, 0.5
    )
    assert found.ravel().tolist() == [1 + 0.25 * -2, -2, 7, 4]


@pytest.mark.parametrize("seed", range(5))
def test_advantages_match_their_definition(seed):
    rng = np.random.default_rng(seed)
    rewards, values, next_values = rng.standard_normal((3, 40, 2), np.float32)
    terminated, truncated = rng.random((2, 40)) < 0.1
    continues = ~(terminated | truncated)
    gamma, gae_lambda = rng.uniform(0.5, 1, 2).tolist()
    expected = np.zeros((40, 2))
    for start in range(40):
        for row in range(start, 40):
            error = rewards[row] + gamma * (not terminated[row]) * next_values[row] - values[row]
            expected[start] += (gamma * gae_lambda) ** (row - start) * error
            if not continues[row]:
                break
    found = generalized_advantages(
        rewards, values, next_values, terminated, continues, gamma, gae_lambda
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_time_limit_bootstraps_from_the_final_observation():
    task = Task(COUNTER)
    settings = PPO(
        n_envs=2, n_steps=5, gamma=0.5, gae_lambda=1, net_arch=(), norm_obs=False, norm_reward=False
    )
    agent = settings.start(task, Runtime(), None)
    agent.critic.network.parameters[:] = [8, 0]  # V(age) = 8 · age
    with Runner(task, 2, np.random.SeedSequence(0)) as runner:
        rollout = runner.collect(lambda *_: np.array([[-1], [1]], np.float32), 5)
    returns = agent._samples(rollout, np.ones(10), 1.0).returns.reshape(2, 5)
    assert returns[0] == pytest.approx([3.875, 5.75, 9.5, 1 + 0.5 * 32, 1 + 0.5 * 8])
    assert returns[1] == pytest.approx([1] * 5)


def test_running_returns_restart_with_each_episode():
    carried = np.array([4.0])
    found = running_returns(np.ones((1, 3)), np.array([[False, True, False]]), carried, 0.5)
    assert found.tolist() == [[3, 2.5, 1]]
    assert carried.tolist() == [1]


@every_network
@pytest.mark.parametrize("adapts", [None, np.arange(5) < 2])
def test_a_rollout_acts_as_the_policy_does(actions, activation, hidden, adapts):
    rng = np.random.default_rng(0)
    policy = Policy.create(spaces.Box(-99, 99, (5,)), actions, rng, hidden, activation)
    policy.network.initialize(rng, 1.0)
    policy.normalizer = replace(policy.normalizer, mean=rng.normal(size=5), adapts=adapts)
    obs, noise = rng.uniform(-40, 40, (9, 5)), policy.noise(rng, 2, 9)
    found = _sampler(policy, noise)(obs, 1)
    np.testing.assert_allclose(found, policy.act(obs, noise[1]), atol=1e-4)
