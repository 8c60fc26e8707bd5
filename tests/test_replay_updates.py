"""The replay learners' written-out gradients against their losses in torch, and the buffer."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.nn.functional import huber_loss
from toys import COUNTER, DIALS, LAMPS, TARGET

from onlooker.irl.envs.rollout import Runner
from onlooker.irl.envs.task import Task
from onlooker.irl.learners.ddpg import DDPG
from onlooker.irl.learners.double_dqn import DoubleDQN
from onlooker.irl.learners.joint_ddpg import JointDDPG
from onlooker.irl.learners.replay_actor_critic import OffPolicyAC, ReplayA2C
from onlooker.irl.learners.replay_buffer import ReplayBuffer
from onlooker.irl.models import autograd
from onlooker.irl.runtime import Runtime

GAMMA, PENALTY, ENTROPY = 0.9, 0.1, 0.2


class Stepped:
    """An agent with unlike networks and targets, after one gradient step of size zero."""

    def __init__(self, learner, task, **settings):
        shared = {"n_envs": 2, "train_freq": 32, "batch_size": 24, "net_arch": (8, 6)}
        learner = learner(gamma=GAMMA, critic_penalty=PENALTY, **shared, **settings)
        self.agent = agent = learner.start(task := Task(task), Runtime(), None)
        rng = np.random.default_rng(0)
        with Runner(task, 2, np.random.SeedSequence(0)) as runner:
            agent.advance(runner, lambda rollout: rollout.true_rewards, 1.0)
        agent.replay._columns["terminated"][::3] = True
        for network in [*(t.network for t in agent.trainers.values()), *agent.targets.values()]:
            network.parameters += rng.normal(0, 0.3, len(network.parameters))
        agent._gradient_step(np.random.default_rng(1), 0.0)
        self.rng = np.random.default_rng(1)
        self.batch = [torch.as_tensor(column) for column in agent._batch(self.rng)]
        self.weights = {
            name: torch.tensor(trainer.network.parameters, requires_grad=True)
            for name, trainer in agent.trainers.items()
        }

    def network(self, name, *inputs, frozen=False):
        weights = self.weights[name].detach() if frozen else self.weights[name]
        return autograd.forward(self.agent.trainers[name].network, weights, torch.cat(inputs, 1))

    def target(self, name, *inputs):
        return torch.as_tensor(self.agent.targets[name](torch.cat(inputs, 1).numpy()))

    def backed_up(self, next_values):
        return self.batch[2] + GAMMA * ~self.batch[4] * next_values

    def code(self, outputs):
        if not (choices := self.agent.policy.choices):
            return outputs.tanh()
        noisy = outputs + torch.as_tensor(self.rng.gumbel(size=outputs.shape)).float()
        return torch.cat([noisy[:, columns].softmax(1) for columns in choices.columns], 1)

    def actor_cost(self, outputs):
        saturation = 1e-3 * outputs.square().sum(1).mean()
        if not (choices := self.agent.policy.choices):
            return saturation
        parts = [torch.distributions.Categorical(logits=outputs[:, c]) for c in choices.columns]
        return saturation - ENTROPY * sum(part.entropy() for part in parts).mean()

    def check(self, name, loss):
        (expected,) = torch.autograd.grad(loss, self.weights[name], retain_graph=True)
        assert expected.abs().max() > 1e-3
        found = self.agent.trainers[name].gradient
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4 * expected.abs().max())


def critic_loss(values, targets, weights=1):
    errors = huber_loss(values, targets.detach(), reduction="none")
    return (weights * (errors + PENALTY * values.square())).mean()


def test_double_dqn():
    step = Stepped(DoubleDQN, DIALS)
    seen, taken, _, reached, _ = step.batch
    best = step.network("critic", reached).argmax(1, keepdim=True)
    assert (best[:, 0] != step.target("critic", reached).argmax(1)).any()
    targets = step.backed_up(step.target("critic", reached).gather(1, best))
    step.check("critic", critic_loss(step.network("critic", seen).gather(1, taken), targets))


@pytest.mark.parametrize("task", [TARGET, DIALS, LAMPS])
def test_ddpg(task):
    step = Stepped(DDPG, task, ent_coef=ENTROPY)
    seen, taken, _, reached, _ = step.batch
    next_values = step.target("critic", reached, step.code(step.target("actor", reached)))
    step.check(
        "critic", critic_loss(step.network("critic", seen, taken), step.backed_up(next_values))
    )
    outputs = step.network("actor", seen)
    gain = step.network("critic", seen, step.code(outputs)).mean()
    step.check("actor", step.actor_cost(outputs) - gain)


@pytest.mark.parametrize("alternate", [False, True])
@pytest.mark.parametrize("task", [TARGET, DIALS])
def test_joint_ddpg(task, alternate):
    step = Stepped(JointDDPG, task, ent_coef=ENTROPY, critic_weight=3, alternate=alternate)
    seen, taken, _, reached, _ = step.batch

    def trunk(name):
        features = seen
        for weight, bias in step.agent.policy.network.split(step.weights[name])[0][:-1]:
            features = (features @ weight + bias).relu()
        return features

    next_features = torch.as_tensor(step.agent.targets["actor"].last_hidden(reached.numpy()))
    next_values = step.target("critic", next_features, step.code(step.target("actor", reached)))
    values = step.network("critic", trunk("trunk" if alternate else "actor"), taken)
    critic = critic_loss(values, step.backed_up(next_values))
    outputs = step.network("actor", seen)
    gain = step.network("critic", trunk("actor").detach(), step.code(outputs), frozen=True).mean()
    actor = step.actor_cost(outputs) - gain
    step.check("critic", critic)
    step.check("actor", actor if alternate else actor + 3 * critic)
    if alternate:
        step.check("trunk", 3 * critic)


@pytest.mark.parametrize("learner", [OffPolicyAC, ReplayA2C])
def test_the_replay_actor_critics(learner):
    step = Stepped(learner, TARGET, ent_coef=ENTROPY, max_ratio=1.2)
    seen, kept, _, reached, _ = step.batch
    taken, behaviour = kept[:, :1], kept[:, 1]
    now, entropy = autograd.log_probability_and_entropy(
        step.agent.policy.network, step.weights["actor"], seen, taken
    )
    ratios = (now.detach() - behaviour).exp().clamp(max=1.2)
    assert 0 < (ratios == 1.2).sum() < len(ratios)
    if learner is ReplayA2C:
        targets, values = (
            step.backed_up(step.target("critic", reached)),
            step.network("critic", seen),
        )
        step.check("critic", critic_loss(values, targets, ratios[:, None]))
        advantages = (targets - values).detach()[:, 0]
    else:
        here, there = (step.network("actor", x).detach().clamp(-1, 1) for x in (seen, reached))
        values = step.network("critic", seen, taken.clamp(-1, 1))
        step.check(
            "critic", critic_loss(values, step.backed_up(step.target("critic", reached, there)))
        )
        advantages = (values - step.network("critic", seen, here)).detach()[:, 0]
    advantages = (advantages - advantages.mean()) / advantages.std()
    step.check("actor", -(ratios * advantages * now).mean() - ENTROPY * entropy.mean())


def ages(size, limit):
    """A buffer of Counter's steps, whose observation is the age. It is cut at the age `limit`."""
    task = Task(COUNTER)
    task.time_limit = limit
    buffer = ReplayBuffer(spaces.Box(0, 99, (1,)), 2, size)
    with Runner(task, 2, np.random.SeedSequence(0)) as runner:
        for _ in range(8):
            rollout = runner.collect(lambda *_: -np.ones((2, 1), np.float32), 5)
            buffer.add(rollout, np.zeros((5, 2, 1)), rollout.true_rewards)
    return buffer


def test_the_ring_keeps_the_newest_steps_and_a_time_limit_is_not_terminal():
    batch = ages(size=14, limit=40).sample(np.random.default_rng(0), 200)
    assert set(batch.observations[:, 0]) == set(range(33, 40))
    np.testing.assert_array_equal(batch.next_observations, batch.observations + 1)
    assert not batch.terminated.any()


def test_a_window_stays_in_its_episode_and_counts_steps_with_a_warm_memory():
    windows, counted = ages(size=80, limit=10).windows(np.random.default_rng(0), 200, 4)
    found = {
        (int(seen[0]), *seen[mask].astype(int).tolist())
        for seen, mask in zip(windows.observations[..., 0], counted, strict=True)
    }
    later = {(first, first + 2, first + 3) for first in range(1, 7)}
    assert found == {(0, 0, 1, 2, 3), *later, (7, 9)}
