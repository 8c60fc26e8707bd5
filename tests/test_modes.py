"""Clones of an expert who goes either way, and the success rate."""

import math

import numpy as np
import pytest
import torch
from disc import DISC, disc_demos, round_the_disc

import onlooker
from onlooker import Demos, OnlookerError
from onlooker.irl.methods.cloning_loss import flow_loss, mixture_loss
from onlooker.irl.models.trainable import Trainable

SMALL = {"net_arch": "32,32", "n_epochs": 3, "learning_rate": 0.01}


def two_ways(count=400):
    """In units far from 1, the action is the observation plus or minus 100."""
    rng = np.random.default_rng(0)
    obs = rng.uniform(-20, 20, (count, 1))
    actions = 500 + obs + 100 * rng.choice([-1, 1], (count, 1))
    return Demos.from_arrays(obs, actions, next_observations=obs, episode=np.arange(count))


@pytest.fixture(scope="module", params=["mixture", "flow"])
def cloned(request, tmp_path_factory):
    out, settings = tmp_path_factory.mktemp("clone"), {"head": request.param, **SMALL}
    assert not onlooker.recover(two_ways(), out, method="bc", settings=settings)["warnings"]
    return out


def test_a_head_takes_both_ways_and_not_their_mean(cloned):
    policy, obs = onlooker.load_policy(cloned), np.linspace(-15, 15, 400)[:, None]
    sampled, likeliest = (
        policy.predict(obs, deterministic=flag)[0] - 500 - obs for flag in (False, True)
    )
    assert 0.3 < (sampled > 0).mean() < 0.7
    assert (np.abs(np.abs(sampled) - 100) < 30).mean() > 0.9
    assert np.abs(np.abs(likeliest) - 100).max() < 30


def test_a_head_is_refused_where_it_cannot_go(cloned, tmp_path):
    with pytest.raises(OnlookerError, match="a mixture, a flow"):
        onlooker.export(cloned, "onnx", tmp_path / "policy.onnx")


def test_the_losses_by_hand():
    # Two unit Gaussians at 0 and 2, with weights of 1/4 and 3/4.
    outputs = torch.tensor([[0.0, 0, 0, math.log(3), 2, 0]])
    loss = mixture_loss(lambda _: outputs, torch.zeros(1, 1), torch.zeros(1, 1), None)
    assert loss.item() == pytest.approx(-math.log((0.25 + 0.75 / math.e**2) / math.tau**0.5))
    # With one action a, the exact velocity is (a − x) / (1 − t).
    actions = torch.full((8, 1), 3.0, dtype=torch.float64)
    exact = flow_loss(lambda rows: (3 - rows[:, 1:2]) / (1 - rows[:, 2:]), actions, actions, None)
    assert exact.item() == pytest.approx(0, abs=1e-9)


def test_a_mixture_acts_by_the_density_that_it_was_trained_on(tmp_path):
    demos, settings = two_ways(40), {**SMALL, "head": "mixture", "n_epochs": 1}
    onlooker.recover(demos, tmp_path, method="bc", settings=settings)
    policy = onlooker.load_policy(tmp_path)
    columns = policy.normalizer(demos.observations), policy.units.inverse.actions(demos.actions)
    network = Trainable.of_network(policy.network, "cpu")
    loss = mixture_loss(network, *network.tensors(columns), None) + np.log(policy.units.scale[0])
    found = policy.log_probability(demos.observations, demos.actions)
    assert -found.mean() == pytest.approx(loss.item(), abs=1e-3)


@pytest.mark.parametrize(("sides", "warns"), [((-1, 1), True), ((1,), False)])
def test_a_gaussian_clone_warns_of_several_modes(sides, warns, tmp_path):
    found = onlooker.recover(disc_demos(sides=sides), tmp_path, method="bc")
    assert any("head=mixture" in line for line in found["warnings"]) == warns


def test_choices_that_were_read_as_continuous_are_not_sent_to_another_head_first(tmp_path):
    rng = np.random.default_rng(0)
    steps = rng.random((600, 1)), 2 * rng.integers(2, size=600)
    demos = onlooker.Demos.from_arrays(*steps, episode=np.arange(600) // 10)
    (warning,) = onlooker.recover(demos, tmp_path, method="bc")["warnings"]
    assert warning.index("discrete_actions=N") < warning.index("head=mixture")
    with pytest.raises(OnlookerError, match="Pass that as --task wherever a file is read"):
        onlooker.evaluate("toys:Cliff-v0", tmp_path)


def test_a_head_needs_continuous_actions(choice_demos, tmp_path):
    with pytest.raises(OnlookerError, match="is for continuous actions"):
        onlooker.recover(choice_demos, tmp_path, method="bc", settings={"head": "flow"})


def test_the_success_rate_is_reported_where_the_task_has_one(tmp_path):
    def half_right(obs):
        return round_the_disc(obs, 1) if obs[0] > 0 or obs[1] > 0 else np.array([0, 1])

    recorded = onlooker.record(DISC, tmp_path, policy=half_right, episodes=40)
    demos = onlooker.load_demos(tmp_path)
    share = (demos.episode_sums(demos.rewards) > 0).mean()
    found = onlooker.evaluate(DISC, half_right, expert=tmp_path, episodes=40)
    assert 0 < share < 1
    assert recorded["success_rate"] == found["success_rate"] == share
    assert found["expert_success_rate"] == share
    idle = onlooker.evaluate("Pendulum-v1", lambda _: [0], episodes=1)
    assert idle["success_rate"] is None
