"""Networks, normalisers, policies and the log-probability reward."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from builders import fixed_policy
from scipy import stats
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from toys import CHOICE, TARGET

import onlooker
from onlooker import OnlookerError
from onlooker.irl.accel import kernels
from onlooker.irl.accel.network import Network
from onlooker.irl.models import modules
from onlooker.irl.models.modules import FlatAdam, FlatModule
from onlooker.irl.models.normalizer import Normalizer
from onlooker.irl.models.policy_files import POLICY_FILE, read_policy, write_policy
from onlooker.irl.models.reward import LogProbabilityReward

SEEN = np.zeros((1, 2), np.float32)


def test_compiled_tanh_matches_numpy():
    values = np.r_[np.linspace(-12, 12, 20_001), 1e-20, 1e30, np.inf, -np.inf, np.nan]
    found = values.astype(np.float32)[:, None]
    kernels.add_bias_tanh(found, np.zeros(1, np.float32))
    np.testing.assert_allclose(found[:, 0], np.tanh(values), rtol=1e-6, equal_nan=True)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_long_inputs_match_torch(activation):
    rng = np.random.default_rng(0)
    network = Network((3, 8, 8, 2), activation)
    network.parameters[:] = rng.normal(0, 0.5, len(network.parameters))
    inputs = rng.standard_normal((4100, 3), np.float32)
    expected = FlatModule(network).frozen(torch.tensor(inputs))
    np.testing.assert_allclose(network(inputs), expected, atol=1e-5)


@pytest.mark.parametrize("max_norm", [0.5, np.inf])
def test_both_forms_of_adam_step_as_torchs_does(max_norm):
    torch.manual_seed(0)
    ours = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
    theirs, inputs = copy.deepcopy(ours), torch.randn(8, 3)
    optimizer = FlatAdam(ours.parameters())
    reference = torch.optim.Adam(theirs.parameters(), 0.1, eps=1e-5)
    flat, moments = optimizer.flat.clone(), optimizer.moments.clone()
    for step in range(1, 5):
        optimizer.minimize(ours(inputs).square().sum(), 0.1, max_norm)
        reference.zero_grad()
        theirs(inputs).square().sum().backward()
        gradient = torch.cat([each.grad.flatten() for each in theirs.parameters()])
        modules.adam_step(flat, gradient, moments, step, 0.1, max_norm)
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), max_norm)
        reference.step()
    expected = torch.nn.utils.parameters_to_vector(theirs.parameters()).detach()
    found = torch.nn.utils.parameters_to_vector(ours.parameters()).detach()
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(flat, expected, atol=1e-5)


@pytest.mark.parametrize("duplicate", [Network.copy, copy.deepcopy])
def test_a_copied_network_follows_its_own_parameters(duplicate):
    network = Network((2, 1))
    twin = duplicate(network)
    twin.parameters[:] = [0, 0, 3]
    assert (network(SEEN).item(), twin(SEEN).item()) == (0, 3)


@pytest.mark.parametrize("seed", range(3))
def test_running_statistics_do_not_depend_on_the_pieces(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal([1000, 0, -3], [0.1, 5, 1], (200, 3)).astype(np.float32)
    normalizer = Normalizer.identity(3)
    for piece in np.split(rows, np.unique(rng.integers(1, 200, 6))):
        normalizer = normalizer.updated(piece)
    np.testing.assert_allclose(normalizer.mean, rows.mean(axis=0, dtype=float))
    np.testing.assert_allclose(normalizer.variance, rows.var(axis=0, dtype=float))


def test_standardised_values_are_clipped():
    normalizer = Normalizer.fit(np.array([[1.0, 7], [5, 7]]))
    found = normalizer(np.array([[4, 7], [100, 6]]))
    np.testing.assert_allclose(found, [[0.5, 0], [10, -10]], atol=1e-6)


def test_gaussian_divergence_by_hand():
    narrow, wide = fixed_policy([0, 2], [1, 3]), fixed_policy([1, 2], [2, 3])
    assert narrow.divergence(wide, SEEN) == pytest.approx([np.log(2) + 2 / 8 - 0.5])
    assert wide.divergence(narrow, SEEN) == pytest.approx([-np.log(2) + 5 / 2 - 0.5])


def test_categorical_divergence_by_hand():
    even, skewed = fixed_policy([3, 3]), fixed_policy([0, np.log(3)])
    assert even.divergence(skewed, SEEN) == pytest.approx([0.5 * np.log(4 / 3)], rel=1e-5)


def test_samples_follow_the_log_probability():
    seen = SEEN.repeat(4000, axis=0)
    gaussian = fixed_policy([0.5, -2], [0.3, 2])
    actions = gaussian.actor(True, 0)(seen, None)
    assert stats.kstest(((actions - [0.5, -2]) / [0.3, 2]).ravel(), "norm").pvalue > 0.01
    expected = stats.norm.logpdf(actions, [0.5, -2], [0.3, 2]).sum(axis=1)
    np.testing.assert_allclose(gaussian.log_probability(seen, actions), expected, atol=1e-5)

    categorical = fixed_policy(np.log([1, 2, 5]))
    actions = categorical.actor(True, 0)(seen, None)
    shares = np.bincount(actions - 5) / 4000
    np.testing.assert_allclose(shares, np.array([1, 2, 5]) / 8, atol=0.025)
    assert categorical.log_probability(SEEN, np.array([6])) == pytest.approx([np.log(0.25)])


def test_predict_clips_and_keeps_the_batch_shape():
    policy = fixed_policy([0.5, -2], [1, 1])
    assert policy.predict(SEEN[0], deterministic=True)[0].tolist() == [0.5, -1]
    assert policy.predict(SEEN, deterministic=True)[0].tolist() == [[0.5, -1]]
    assert policy.predict(SEEN)[0].tolist() != [[0.5, -1]]
    with pytest.raises(OnlookerError, match=r"shape \(3,\)"):
        policy.predict(np.zeros(3))


def test_a_saved_policy_keeps_its_statistics(target_demos, tmp_path):
    policy = onlooker.load_policy(target_demos)
    policy.normalizer = Normalizer(np.array([0.3, -1]), np.array([4, 0.25]))
    write_policy(policy, tmp_path)
    seen = np.random.default_rng(0).uniform(-1, 1, (5, 2))
    assert (read_policy(tmp_path / POLICY_FILE).outputs(seen) == policy.outputs(seen)).all()


@pytest.mark.parametrize(("task", "demos"), [(TARGET, "target_demos"), (CHOICE, "choice_demos")])
def test_stable_baselines3_evaluates_our_policy(task, demos, request):
    policy = onlooker.load_policy(request.getfixturevalue(demos))
    envs = make_vec_env(lambda: gym.make(task), 4, seed=0)
    theirs, _ = evaluate_policy(policy, envs, n_eval_episodes=40)
    ours = onlooker.evaluate(task, policy, episodes=40, threads=1)["mean_return"]
    assert theirs == pytest.approx(ours, rel=0.3)


def test_the_log_probability_reward_uses_the_sampled_action_and_pays_nothing_for_ending():
    reward = LogProbabilityReward(fixed_policy([0], [1]), shift=5)
    seen = SEEN.repeat(2, axis=0)
    values = reward(seen, [[3], [3]], seen, [False, True])
    assert values == pytest.approx([5 + stats.norm.logpdf(3), 0], abs=1e-6)
    with pytest.raises(OnlookerError, match=r"actions of shape \(2, 1\)"):
        reward(seen, [3], seen, [False, True])
