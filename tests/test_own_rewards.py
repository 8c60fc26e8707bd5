"""A reward network or function of the user's own, and a method of theirs with a simulator."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest
import torch
from builders import demos_of
from gymnasium import spaces
from quick import quick_method
from torch import nn
from toys import LAMPS, SLOPE, SMALL_PPO

import onlooker
from onlooker.irl.envs.task import Task
from onlooker.irl.methods import find_method
from onlooker.irl.methods.from_expert.airl import AIRL, ShapedDiscriminator
from onlooker.irl.methods.simulator import Simulator
from onlooker.irl.models.function_reward import FunctionReward
from onlooker.irl.models.reward import action_rows
from onlooker.irl.models.reward_files import REWARD_FILE, describe_reward, read_reward, write_reward
from onlooker.irl.models.torch_reward import TorchReward
from onlooker.irl.runtime import Runtime


class Net(nn.Module):
    def __init__(self, observation_space, action_space, units=8, fault=None):
        super().__init__()
        inputs = spaces.flatdim(observation_space) + spaces.flatdim(action_space)
        self.layers = nn.Sequential(
            nn.Linear(inputs, units), nn.Tanh(), nn.Dropout(0.1), nn.Linear(units, 1)
        )
        self.fault, self.loose = fault, torch.randn(1)

    def forward(self, obs, action, next_obs, terminated):
        assert obs.dtype == action.dtype == terminated.dtype == torch.float32
        rewards = self.layers(torch.cat([next_obs, action], dim=1))[:, 0]
        faulty = {
            "shape": lambda: rewards[:, None],
            "nan": lambda: rewards * torch.nan,
            "raises": lambda: 1 / 0,
            "loose": lambda: rewards + self.loose,
            "detached": rewards.detach,
            "negated": rewards.neg,
            "squeezed": rewards.squeeze,
        }
        return faulty[self.fault]() if self.fault else rewards


def steps_of(demos):
    return demos.observations, demos.actions, demos.next_observations, demos.terminated


def simulator_of(task):
    return Simulator(task=Task(task).unpaid(), features=None, expert=None, log=lambda *_: None)


@pytest.mark.parametrize(
    ("space", "action", "row"),
    [
        (spaces.Discrete(3, start=-1), 1, [0, 0, 1]),
        (spaces.MultiDiscrete([2, 2]), [1, 0], [0, 1, 1, 0]),
        (spaces.MultiBinary(2), [1, 0], [1, 0]),
    ],
)
def test_a_network_reads_actions_as_gymnasium_flattens_them(space, action, row):
    assert action_rows(space, np.array([action])).tolist() == [row]


def test_a_module_is_stored_and_opens_only_when_its_class_is_named(tmp_path):
    demos = demos_of(np.linspace(-2, 2, 9))
    module = Net(demos.observation_space, demos.action_space, units=3)
    reward, path = TorchReward(module, demos, {"units": 3}), tmp_path / REWARD_FILE
    write_reward(reward, tmp_path)
    values = reward(*steps_of(demos))
    assert module.training and values[0] == values[1] != values[4]  # both are clipped to −1
    np.testing.assert_array_equal(read_reward(path, Net)(*steps_of(demos)), values)
    assert describe_reward(path) == reward.summary()
    with pytest.raises(onlooker.OnlookerError, match="--network test_own_rewards:Net"):
        read_reward(path)


def test_without_its_arguments_a_module_opens_only_if_it_gives_the_same(tmp_path, caplog):
    demos, path = demos_of(np.linspace(-1, 1, 9)), tmp_path / REWARD_FILE
    both = demos.observation_space, demos.action_space
    write_reward(narrow := TorchReward(Net(*both, units=3), demos), tmp_path)
    np.testing.assert_array_equal(*(r(*steps_of(demos)) for r in (read_reward(path, Net), narrow)))
    assert not caplog.text
    write_reward(TorchReward(Net(*both, fault="negated"), demos), tmp_path)
    assert "kwargs=" in caplog.text
    read_reward(path, Net(*both, fault="negated"))
    with pytest.raises(onlooker.OnlookerError, match="does not act as"):
        read_reward(path, Net)


def test_a_module_that_squeezes_every_axis_rewards_a_single_step():
    demos = demos_of(np.ones(1))
    module = Net(demos.observation_space, demos.action_space, fault="squeezed")
    assert TorchReward(module, demos)(*steps_of(demos)).shape == (1,)


@pytest.mark.parametrize(("part", "remedy"), [("reward", "TorchReward"), ("clone", "TorchPolicy")])
def test_a_recovery_refuses_a_bare_module(part, remedy):
    with pytest.raises(onlooker.OnlookerError, match=remedy):
        onlooker.Recovery(**{part: nn.Linear(1, 1)})


@pytest.mark.parametrize("name", ["trex", "drex", "gail", "airl"])
def test_a_method_learns_with_the_users_network(name, climbing_demos, tmp_path):
    method = find_method(name)[1]
    settings = quick_method(name) | {"reward_net": Net, "reward_net_kwargs": {"units": 16}}
    settings |= {"steps": 1024, "disc_batch_size": 32} if "disc_units" in vars(method()) else {}
    settings.pop("refit_networks", None)
    settings |= {"check": False} if method.needs.simulator and method.makes_reward else {}
    options = {"task": SLOPE} if method.needs.simulator else {}
    onlooker.recover(climbing_demos[SLOPE], tmp_path, method=name, settings=settings, **options)
    if method.makes_reward:
        heights = np.array([[-0.5], [0.8]], np.float32)
        low, high = read_reward(tmp_path / REWARD_FILE, Net)(heights, heights, heights, [0, 0])
        assert high > low
    else:
        assert onlooker.evaluate(SLOPE, tmp_path, episodes=2)["mean_return"] > 4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reward_net_kwargs": {"fault": "shape"}}, r"shape \(7, 1\) for 7 steps"),
        ({"reward_net_kwargs": {"fault": "nan"}}, "Net holds NaN"),
        ({"reward_net_kwargs": {"fault": "raises"}}, "Net.forward.* raised ZeroDivisionError"),
        ({"reward_net_kwargs": {"fault": "loose"}}, "cannot be stored"),
        ({"reward_net_kwargs": {"fault": "detached"}}, "No gradient"),
        ({"reward_net_kwargs": {"depth": 2}}, "unexpected keyword"),
        ({"state_only": True}, "state_only shapes the built-in network"),
        ({"reward_net": None, "reward_net_kwargs": {"units": 2}}, "without reward_net"),
    ],
)
@pytest.mark.parametrize("method", ["trex", "gail"])
def test_a_faulty_network_is_refused(method, settings, message, climbing_demos, tmp_path):
    options = {"method": method, "settings": {"reward_net": Net, **settings}}
    options |= {"task": SLOPE, "steps": 1} if method == "gail" else {}
    with pytest.raises(onlooker.OnlookerError, match=message):
        onlooker.recover(climbing_demos[SLOPE], tmp_path / "out", **options)


def test_the_users_network_is_given_images(tmp_path):
    demos = simulator_of(LAMPS).rollout(episodes=2)
    settings = {**SMALL_PPO, "n_steps": 8, "n_epochs": 1, "disc_steps": 2, "disc_batch_size": 8}
    options = {"method": "airl", "task": LAMPS, "steps": 32}
    onlooker.recover(demos, tmp_path, settings=settings | {"reward_net": Net}, **options)
    assert read_reward(tmp_path / REWARD_FILE, Net)(*steps_of(demos)).std() > 0


@pytest.mark.parametrize("reward_net", [None, Net])
def test_a_discriminators_loss_stays_on_its_device(reward_net):
    """Tensors on `meta` hold no numbers, and cannot be mixed with those of the CPU."""
    demos = demos_of([0, 1, 0, 1])
    settings = AIRL(reward_net=reward_net, alpha=0, gradient_penalty=1)
    discriminator = ShapedDiscriminator(settings, demos, Runtime(device="meta"))
    discriminator.standardize([demos])
    pairs = np.stack([discriminator.table(demos, None)] * 2, axis=1)
    discriminator.loss(discriminator._batch(pairs, 4, 0)).backward()
    assert all(p.grad.is_meta for each in discriminator.optimizers for p in each.parameters)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda obs, *_: obs, r"shape \(3, 2\)"),
        (lambda obs, *_: obs[:, 0] * np.nan, "NaN"),
        (lambda obs: obs, "raised TypeError"),
    ],
)
def test_a_faulty_function_is_named(function, message):
    demos = demos_of([0, 0, 0])
    with pytest.raises(onlooker.OnlookerError, match=f"<lambda>.*{message}"):
        FunctionReward(function, demos.observation_space, demos.action_space)(*steps_of(demos))


def test_a_reward_finds_dict_keys_by_name():
    parts = [("place", spaces.Box(-9, 9, (1,))), ("goal", spaces.Box(-9, 9, (1,)))]
    demos = replace(demos_of([0]), observation_space=spaces.Dict(parts))
    reward = onlooker.linear_reward(demos, np.array([1.0, 10]))
    turned = reward.for_spaces(spaces.Dict(parts[::-1]), demos.action_space)
    goal_first = np.array([[2.0, 3]])
    assert turned(goal_first, [0], goal_first, [False]).tolist() == [23]
    assert reward.for_spaces(demos.observation_space, demos.action_space) is reward


def test_a_simulator_rolls_out_whole_episodes_without_rewards():
    simulator = simulator_of(SLOPE)
    demos = simulator.rollout(lambda obs: obs + np.float32(0.05), episodes=3)
    assert demos.rewards is None and demos.episode.tolist() == sorted([0, 1, 2] * 10)
    np.testing.assert_allclose(demos.actions[:10, 0], np.arange(1, 11) / 20, atol=1e-6)
    first, second = (simulator.rollout(episodes=1).actions for _ in range(2))
    assert (first != second).all()
    with pytest.raises(onlooker.OnlookerError, match="cannot have the task's reward"):
        simulator.train("true", steps=10)


def test_a_method_of_ones_own_trains_in_the_simulator_and_logs(tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Downhill:
        needs: ClassVar = onlooker.Needs(simulator=True)
        makes_reward: ClassVar = False

        def fit(self, demos, runtime, simulator):
            def lower(observations, actions, next_observations, terminated, info):
                return -next_observations[:, 0]

            policy = simulator.train(lower, steps=1024, settings=SMALL_PPO)
            simulator.log({"steps": 1, "first": 2}, policy)
            simulator.log({"steps": 1024, "second": 3}, policy)
            return onlooker.Recovery(clone=policy)

    demos = simulator_of(SLOPE).rollout(episodes=1)
    onlooker.recover(demos, tmp_path, method=Downhill, task=SLOPE)
    assert onlooker.evaluate(SLOPE, tmp_path, episodes=1)["mean_return"] < -4
    assert (tmp_path / "log.csv").read_text().split() == ["steps,first,second", "1,2,", "1024,,3"]
