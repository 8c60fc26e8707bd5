"""Policies that are the user's own torch module or function."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from builders import demos_of
from gymnasium import spaces
from meta_device import meta_device
from quick import quick, score, train
from torch import distributions as td
from torch import nn
from toys import CHOICE, TARGET

import onlooker
from onlooker import OnlookerError
from onlooker.demos.spaces import flatten, unflatten
from onlooker.irl.envs.rollout import Runner
from onlooker.irl.envs.task import Task
from onlooker.irl.learners.ppo import PPO
from onlooker.irl.methods.base import Simulator
from onlooker.irl.methods.cloning import Cloner
from onlooker.irl.methods.from_expert.bc import BC
from onlooker.irl.methods.from_expert.dagger import DAgger
from onlooker.irl.models.distributions import ActionDistribution
from onlooker.irl.models.function_policy import FunctionPolicy
from onlooker.irl.models.policy_files import POLICY_FILE, describe_policy, read_policy, write_policy
from onlooker.irl.models.torch_policy import DeterministicActions, TorchPolicy
from onlooker.irl.models.user_networks import LOADED
from onlooker.irl.runtime import Runtime

BOX, PLANE = spaces.Box(-2, 2, (2,)), spaces.Box(-1, 1, (2,))
STD = torch.tensor(0.5)


def squashed(x):
    transforms = [td.TanhTransform(), td.AffineTransform(0, 2)]
    return td.TransformedDistribution(td.Independent(td.Normal(x[:, :2], STD), 1), transforms)


def mixture(x):
    components = td.Independent(td.Normal(x[:, :4].reshape(-1, 2, 2), STD), 1)
    return td.MixtureSameFamily(td.Categorical(logits=x[:, 4:]), components)


HEADS = {
    "normal": (BOX, lambda x: td.Normal(x[:, :2], STD)),
    "independent": (BOX, lambda x: td.Independent(td.Normal(x[:, :2], STD), 1)),
    "full": (BOX, lambda x: td.MultivariateNormal(x[:, :2], torch.eye(2))),
    "squashed": (BOX, squashed),
    "mixture": (BOX, mixture),
    "beta": (spaces.Box(0, 1, (2,)), lambda x: td.Beta(x[:, :2].exp(), x[:, 2:4].exp())),
    "scalar": (spaces.Box(-1, 1, (1,)), lambda x: td.Normal(x[:, 0], STD)),
    "choice": (spaces.Discrete(6, start=3), lambda x: td.Categorical(logits=x)),
    "even": (spaces.MultiDiscrete([3, 3]), lambda x: td.Categorical(logits=x.reshape(-1, 2, 3))),
    "uneven": (
        spaces.MultiDiscrete([2, 4], start=[1, -1]),
        lambda x: [td.Categorical(logits=each) for each in x.split([2, 4], dim=1)],
    ),
    "buttons": (spaces.MultiBinary(6), lambda x: td.Bernoulli(logits=x)),
    "unchecked": (BOX, lambda x: td.Normal(x[:, :2], 1.0, validate_args=False)),
    "tensor": (BOX, lambda x: x),
    "raising": (BOX, lambda x: 1 / 0),
    "detached": (BOX, lambda x: td.Normal(x[:, :2].detach(), STD)),
}


class Headed(nn.Module):
    def __init__(self, observation_space, action_space, head="normal", gain=1):
        super().__init__()
        self.layer = nn.Linear(spaces.flatdim(observation_space), 6)
        self.head, self.gain = head, gain

    def forward(self, obs):
        return HEADS[self.head][1](self.gain * self.layer(obs))


class Actor(nn.Module):
    def __init__(self, observation_space, action_space, units=16):
        super().__init__()
        self.discrete = isinstance(action_space, spaces.Discrete)
        outputs = spaces.flatdim(action_space)
        self.body = nn.Sequential(
            nn.LazyLinear(units),
            nn.BatchNorm1d(units),
            nn.Tanh(),
            nn.Dropout(0.05),
            nn.Linear(units, outputs),
        )
        self.log_std = nn.Parameter(torch.full((outputs,), -0.5))

    def forward(self, obs):
        if self.discrete:
            return td.Categorical(logits=self.body(obs))
        return td.Normal(self.body(obs), self.log_std.exp())


class Forgetful(Headed):
    def __init__(self, observation_space, action_space):
        super().__init__(observation_space, action_space)
        self.projection = torch.randn(2, 2)
        nn.init.zeros_(self.layer.weight)

    def forward(self, obs):
        return super().forward(obs @ self.projection)


class Untidy(Headed):
    """It has a float64 parameter, changes its input, and keeps a tensor of its last pass."""

    def __init__(self, observation_space, action_space):
        super().__init__(observation_space, action_space)
        self.log_std = nn.Parameter(torch.tensor(np.zeros(2)))

    def forward(self, obs):
        self.mean = self.layer(obs.div_(2))[:, :2]
        return td.Normal(self.mean, self.log_std.exp())


class Pictures(nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.LazyLinear(2))

    def forward(self, obs):
        return td.Categorical(logits=self.layers(obs["picture"].permute(0, 3, 1, 2) / 255))


def demos_for(action_space, observation_space=PLANE):
    for seed, space in enumerate((action_space, observation_space)):
        space.seed(seed)
    rows = np.vstack([flatten(observation_space, observation_space.sample()) for _ in range(200)])
    actions = np.array([action_space.sample() for _ in range(200)])
    both = {"observation_space": observation_space, "action_space": action_space}
    fields = {"observations": rows.astype(np.float32), "next_observations": rows, **both}
    return onlooker.Demos(**{**vars(demos_of(np.zeros(200))), **fields, "actions": actions})


def reloaded(policy, folder, network):
    write_policy(policy, folder)
    return read_policy(folder / POLICY_FILE, network)


@pytest.mark.parametrize("head", list(HEADS)[:11])
def test_each_kind_of_distribution_acts_and_is_stored(head, tmp_path):
    torch.manual_seed(0)
    demos = demos_for(space := HEADS[head][0])
    policy = TorchPolicy(Headed(PLANE, space, head), demos, {"head": head})
    obs, actions = demos.observations, policy.predict(demos.observations, deterministic=True)[0]
    assert all(space.contains(each) for each in (*actions, policy.predict(obs[0])[0]))
    sampled = [policy.actor(True, seed)(obs, None) for seed in (0, 0, 1)]
    assert (sampled[0] == sampled[1]).all() and (sampled[0] != sampled[2]).any()
    edge = [space.high[None]] if isinstance(space, spaces.Box) else []
    for each in (sampled[0], *edge):
        assert np.isfinite(policy.log_probability(obs[: len(each)], each)).all()
    assert policy.distribution(torch.tensor(obs)).entropy().shape == (200,)
    for twin in (reloaded(policy, tmp_path, Headed), pickle.loads(pickle.dumps(policy))):
        np.testing.assert_array_equal(twin.predict(obs, deterministic=True)[0], actions)
    exported = DeterministicActions(policy)(torch.tensor(obs)).detach()
    np.testing.assert_allclose(exported, actions, atol=1e-6)


def test_modes_and_densities_by_hand():
    x = torch.tensor([[0.5, -1, 3, 4, 0, 1]])
    assert ActionDistribution([mixture(x)], 1, BOX).mode().tolist() == [[3, 4]]
    distribution = ActionDistribution([squashed(x)], 1, BOX)
    np.testing.assert_allclose(distribution.mode(), 2 * np.tanh([[0.5, -1]]), rtol=1e-6)
    density = (2 * np.pi) ** -0.5 / 0.5 * np.cosh([0.5, -1]) ** 2 / 2
    assert distribution.log_prob(distribution.mode()).item() == pytest.approx(
        np.log(density).sum(), abs=1e-5
    )


@pytest.mark.parametrize(
    ("network", "kwargs", "space", "cause"),
    [
        (Headed, {}, spaces.Box(-1, 1, (3,)), r"shape \(3, 2\), but Box\(3\) needs \(3, 3\)"),
        (Headed, {"head": "choice"}, spaces.Discrete(4), r"\[6\] values.*\(N, 4\)"),
        (Headed, {"head": "scalar"}, spaces.Discrete(4), "Normal distribution, which does not fit"),
        (Headed, {"head": "tensor"}, BOX, "returned a Tensor"),
        (Headed, {"head": "raising"}, BOX, "Headed.forward raised ZeroDivisionError"),
        (Headed, {"head": "detached"}, BOX, "cannot be trained"),
        (Headed, {"head": "beta"}, BOX, "log_prob of the demos' actions"),
        (Headed, {"units": 3}, BOX, "unexpected keyword argument 'units'"),
        (Headed, {"gain": print}, BOX, "cannot be stored with the arguments"),
        (Forgetful, {}, BOX, "cannot be stored: rebuilt"),
        (Headed(PLANE, BOX), {}, BOX, "Pass the class itself"),
        (None, {"gain": 2}, BOX, "without policy_net"),
    ],
)
def test_a_network_that_cannot_work_is_refused(network, kwargs, space, cause):
    with pytest.raises(OnlookerError, match=cause):
        BC(policy_net=network, policy_net_kwargs=kwargs).fit(demos_for(space), Runtime())


def test_loading_needs_the_class_as_it_was(tmp_path, caplog):
    module, demos = Headed(PLANE, BOX, gain=3), demos_for(BOX)
    policy = TorchPolicy(module, demos)  # without its arguments
    assert "pass an instance" in caplog.text
    for named, cause in (
        (None, "--network test_own_policy:Headed"),
        (Headed, "does not act"),
        (Actor, "do not fit"),
    ):
        with pytest.raises(OnlookerError, match=cause):
            reloaded(policy, tmp_path, named)
    assert describe_policy(tmp_path / POLICY_FILE) == policy.summary()
    whole = TorchPolicy(module, demos, {"gain": 3})
    ways = "test_own_policy:Headed", [Actor, Headed], LOADED, lambda: Headed(PLANE, BOX, gain=3)
    for stored, named in ((policy, module), *((whole, way) for way in ways)):
        found = reloaded(stored, tmp_path, named).act(demos.observations)
        np.testing.assert_array_equal(found, policy.act(demos.observations))
    assert module.training


def test_a_cnn_gets_pictures_by_name_whatever_the_order_of_the_keys(tmp_path):
    parts = [
        ("picture", spaces.Box(0, 255, (6, 6, 3), np.uint8)),
        ("level", spaces.Box(0, 1, (2,))),
    ]
    space, turned = spaces.Dict(parts), spaces.Dict(parts[::-1])
    demos = demos_for(spaces.Discrete(2), space)
    demos.observations[:100, :108] //= 2
    demos.actions[:] = np.arange(200) < 100
    clone = BC(policy_net=Pictures, n_epochs=2).fit(demos, Runtime()).clone
    clone = reloaded(clone.for_spaces(turned, demos.action_space), tmp_path, Pictures)
    rows = flatten(turned, unflatten(space, demos.observations))
    assert (clone.act(rows) == demos.actions).mean() > 0.95


def advanced(agent, task, updates):
    for update in updates:
        with Runner(task, 4, np.random.SeedSequence(update)) as runner:
            agent.advance(runner, lambda rollout: rollout.true_rewards, 1.0)
    return agent


def test_an_untidy_network_is_trained_and_copied():
    cloner = Cloner.for_settings(BC(policy_net=Untidy), demos := demos_for(BOX), Runtime())
    examples = cloner.examples(demos)
    cloner.step(examples, np.arange(8), 1e-3)
    cloner.policy()
    assert cloner.loss(examples) == cloner.loss(examples)


def test_a_sample_beyond_a_squashed_policys_bounds_counts_as_clipped():
    policy = TorchPolicy(Headed(PLANE, BOX, "squashed"), demos_for(BOX), {"head": "squashed"})
    beyond, clipped = policy.log_probability(np.zeros((2, 2)), np.array([[0, -3], [0, -2]], "f"))
    assert beyond == clipped > -np.inf


def test_a_sampled_entropy_follows_the_seed():
    task = Task(lambda: gym.wrappers.RescaleAction(gym.make("Reacher-v5"), BOX.low, BOX.high))
    network = {"policy_net": Headed, "policy_net_kwargs": {"head": "squashed"}}
    ppo = PPO(n_envs=2, n_steps=8, n_epochs=2, ent_coef=1, **network)
    one, other = (advanced(ppo.start(task, Runtime(), None), task, [0]) for _ in range(2))
    np.testing.assert_equal(one.policy.contents(), other.policy.contents())


def test_a_simulator_takes_a_bare_module():
    task = Task(TARGET).unpaid()
    simulator = Simulator(task=task, features=None, expert=None, log=print)
    module = Headed(task.observation_space, task.action_space)
    module.forward = lambda obs: td.Normal(torch.full((len(obs), *task.action_space.shape), 0.5), 1)
    assert (simulator.rollout(module, episodes=1, stochastic=False).actions == 0.5).all()


def test_a_checkpoint_continues_a_users_network_exactly():
    task, ppo = Task(TARGET), PPO(n_envs=4, n_steps=16, n_epochs=2, gamma=0, policy_net=Actor)
    whole = advanced(ppo.start(task, Runtime(), None), task, [0])
    resumed = ppo.start(task, Runtime(threads=2), None)
    resumed.restore({name: array.copy() for name, array in whole.state().items()})
    for agent in (whole, resumed):
        advanced(agent, task, [1])
    np.testing.assert_equal(resumed.policy.contents(), whole.policy.contents())


@pytest.mark.parametrize(("name", "task", "least"), [("ppo", TARGET, -2), ("trgppo", CHOICE, 9)])
def test_ppo_trains_a_users_network(name, task, least, tmp_path):
    train(task, tmp_path, name, settings=quick(name, policy_net="test_own_policy:Actor"))
    assert score(task, read_policy(tmp_path / POLICY_FILE, Actor)) > least


@pytest.mark.parametrize("name", ["ppo", "pg"])
def test_training_goes_on_from_a_users_network_and_leaves_it_alone(name, choice_demos, tmp_path):
    demos = onlooker.load_demos(choice_demos)
    torch.manual_seed(0)
    start = TorchPolicy(Actor(demos.observation_space, demos.action_space), demos)
    before = start.contents()
    train(CHOICE, tmp_path / "on", name, init=start)
    assert (
        score(CHOICE, read_policy(tmp_path / "on" / POLICY_FILE, Actor)) > 9 > score(CHOICE, start)
    )
    np.testing.assert_equal(start.contents(), before)
    with pytest.raises(OnlookerError, match="cannot train a network of your own"):
        train(CHOICE, tmp_path / "a2c", "a2c", init=start)


@pytest.mark.parametrize("network", [Headed, None])
def test_cloning_in_torch_runs_on_the_device(network):
    demos = demos_for(BOX, PLANE if network else spaces.Box(0, 255, (5, 5), np.uint8))
    cloner_settings = BC(
        policy_net=network, policy_net_kwargs={"head": "unchecked"} if network else {}
    )
    with meta_device():
        cloner = Cloner.for_settings(cloner_settings, demos, Runtime(device="meta"))
        cloner.step(cloner.examples(demos), np.arange(8), 1e-3)
    optimizer = cloner._steps.actor.optimizer
    assert (optimizer.steps, optimizer.flat.device.type) == (1, "meta")


def test_dagger_teaches_a_users_network_from_a_function(target_demos):
    task, demos = Task(TARGET), onlooker.load_demos(target_demos).select(slice(50))
    expert = FunctionPolicy(lambda obs: -obs[0] / 2, task.observation_space, task.action_space)
    simulator = Simulator(task=task, features=None, expert=expert, log=lambda *_: None)
    demos.actions[:] = expert.act(demos.observations)
    dagger = DAgger(steps=200, rounds=2, policy_net=Headed, policy_net_kwargs={"head": "scalar"})
    clone = dagger.fit(demos, Runtime(), simulator).clone
    obs = np.random.default_rng(0).uniform(-1, 1, (20, 2))
    np.testing.assert_allclose(clone.act(obs), -obs[:, :1] / 2, atol=0.05)


def test_a_function_gets_one_observation_as_the_task_shows_it():
    parts = [("dial", spaces.Discrete(3, start=1)), ("grid", spaces.Box(0, 9, (2, 2)))]
    space, turned = spaces.Dict(parts), spaces.Dict(parts[::-1])
    policy = FunctionPolicy(
        lambda obs: obs["dial"] + int(obs["grid"][1, 0]), space, spaces.Discrete(9)
    )
    obs = {"dial": np.array([1, 3]), "grid": np.arange(8).reshape(2, 2, 2) / 2}
    for each in (policy, policy.for_spaces(turned, policy.action_space)):
        assert each.predict(obs)[0].tolist() == [2, 6]


def test_an_object_with_predict_keeps_its_state():
    class Counter:
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            state = np.where(episode_start, 0, 0 if state is None else state + 1)
            return state + 5 * (not deterministic), state

    policy, rows = FunctionPolicy(Counter(), PLANE, spaces.Discrete(9)), np.zeros((2, 2))
    actor = policy.actor()
    found = [actor(rows, np.array(starts)).tolist() for starts in ([1, 1], [0, 0], [0, 1])]
    assert found == [[0, 0], [1, 1], [2, 0]]
    assert policy.actor(True)(rows, np.ones(2)).tolist() == [5, 5]


@pytest.mark.parametrize(
    ("function", "space", "cause"),
    [
        (lambda obs: obs[5], BOX, "raised IndexError"),
        (lambda obs: [1, 2, 3], BOX, r"not the shape of Box\(2\)"),
        (lambda obs: None, spaces.Discrete(2), "None, NaN or infinity"),
        (lambda obs: 0.5, spaces.Discrete(2), "0.5, which is no action"),
    ],
)
def test_a_function_that_gives_no_action_is_named(function, space, cause):
    with pytest.raises(OnlookerError, match=f"<lambda>.*{cause}"):
        FunctionPolicy(function, PLANE, space).predict(np.zeros(2))
