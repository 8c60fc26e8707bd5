"""Trajectory-ranked reward extrapolation (Brown, Goo, Nagarajan and Niekum, 2019).

For a worse snippet i and a better one j of equal length, minimise −ln sigmoid(Σ_j r − Σ_i r).
Better means a later stage, unless `ranking` says otherwise.

Departures: smaller networks and fewer of them; no control cost is subtracted; and since equal
lengths leave a constant open, it comes from how the ranked episodes end (see `endings`).
"""

from collections.abc import Callable
from dataclasses import field, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ....demos.demos import Demos
from ....demos.layout import Layout
from ....errors import OnlookerError
from ....features import Transitions
from ...accel.network import Network
from ...live_log import log_descent
from ...models.modules import FlatAdam, FlatModule
from ...models.network_reward import NetworkReward
from ...models.normalizer import Normalizer
from ...models.reward import Reward, RewardInputs, logged_values
from ...models.user_networks import seeded
from ...runtime import Runtime, limit_threads, progress
from ...settings import Count, NonNegative, Positive, UserClass, settings_class, warn_unused
from ..base import Needs, Recovery
from ..endings import EndingsChoice, check_endings, value_endings
from ..reward_models import (
    BuiltInModel,
    RewardModel,
    UserModel,
    check_finite,
    check_reward_net,
    relu_network,
)
from ..stages import sample_of
from .snippets import Snippets, most_telling

_CHECKS, _SAMPLE_IMAGES = 1000, 1024
_OF_ENCODER = 0.1  # the share of weight_decay, which would flatten a deeper network
_LEAST_ACCURACY = 0.6
_AMPLE_STEPS, _MOST_DECAY_FACTOR = 327_680, 100


def ranking_loss(rewards: Tensor, length: int) -> Tensor:
    """For the steps of some worse snippets, followed by those of as many better ones."""
    worse, better = rewards.view(2, -1, length).sum(dim=2)
    return -logsigmoid(better - worse).mean()


def built_in_loss(
    module: FlatModule, rows: Tensor, length: int, decay: float, sparsity: float
) -> Tensor:
    weights = module.weights()
    loss = ranking_loss(weights(rows), length) + decay / 2 * module.flat.dot(module.flat)
    if sparsity:  # a group lasso on each input's weights
        loss = loss + sparsity * weights.layers[0][0].norm(dim=1).sum()
    return loss


@settings_class
class TREX:
    needs: ClassVar[Needs] = Needs(stages=2, cuts_logs=True, features=True)
    makes_reward: ClassVar[bool] = True

    ranking: tuple[int, ...] = ()  # stages from worst to best; by default all, in order
    snippet_steps: Count = 40  # at most; halved until every ranked stage has a snippet
    snippet_images: Count = 8  # of a snippet with images, evenly spaced steps that are read
    n_networks: Count = 3
    units: Count = 64  # in each of two ReLU layers
    learning_rate: Positive = 1e-3
    weight_decay: NonNegative = 0.01  # for a log of 327,680 steps; a shorter one gets more
    sparsity: NonNegative = 0.0  # times the size of each input's weights, to favour few inputs
    batch_size: Count = 16  # pairs
    gradient_steps: Count = 800
    state_only: bool = False  # without features, the reward does not see the action
    max_inputs: Count = 400  # of a longer vector, the numbers that differ most between the stages
    endings: EndingsChoice = "auto"  # "good" or "bad" overrules what the ranking shows of them
    reward_net: UserClass | None = None  # a torch module, in place of the built-in networks
    reward_net_kwargs: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if len(self.ranking) == 1 or len(set(self.ranking)) < len(self.ranking):
            raise OnlookerError("ranking must list two or more stages, each once, worst first.")
        check_endings(self.endings)
        ensemble = ["n_networks"] if self.n_networks > 1 else []
        check_reward_net(self, ["units", "sparsity", "max_inputs", "snippet_images", *ensemble])
        if self.reward_net is not None:
            object.__setattr__(self, "needs", replace(self.needs, features=False))

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        rng, snippets = np.random.default_rng(runtime.seed), self._snippets(demos)
        training, held_out = snippets.split(demos.episode)
        notes: list[str] = []
        with limit_threads(1):
            if self.reward_net is not None:
                network = self.reward_net, self.reward_net_kwargs
                model = UserModel(*network, demos, runtime.seed, runtime.device)
                reward = self._fit_model(model, demos, training, rng, runtime, self._decay(demos))
            elif demos.features is None and not Layout.of(demos.observation_space).is_plain:
                reward = self._fit_encoded(demos, training, rng, runtime)
            else:
                reward = self._fit_built_in(demos, training, rng, runtime.device, notes)
        accuracy, warnings = None, []
        if held_out is not None:
            accuracy = held_out.accuracy(reward, demos, _CHECKS, rng)
            if accuracy < _LEAST_ACCURACY:
                warnings.append(
                    "This log shows no learning: the reward ranks held-out snippets little better "
                    "than chance. Do not trust it. Record an agent that is still improving."
                )
        if demos.terminated.any():
            sample = sample_of(demos)
            unshifted = logged_values(reward, sample)
            reward.shift = -float(np.percentile(unshifted, 1))
        summary = value_endings(reward, demos, self.endings, self.ranking)
        summary |= {"notes": notes + summary["notes"], "warnings": warnings}
        return Recovery(reward=reward, summary={"held_out_accuracy": accuracy, **summary})

    def _snippets(self, demos: Demos) -> Snippets:
        present = np.unique(demos.stage).tolist()
        if absent := set(self.ranking) - set(present):
            raise OnlookerError(
                f"ranking names stage {min(absent)}. Choose from {present[0]} to {present[-1]}."
            )
        return Snippets.of(demos, self.ranking or present, self.snippet_steps)

    def _fit_built_in(
        self,
        demos: Demos,
        snippets: Snippets,
        rng: np.random.Generator,
        device: str,
        notes: list[str],
    ) -> Reward:
        inputs = RewardInputs.of(demos)
        if self.state_only and inputs.feature_names:
            notes.append("state_only has no effect on features. Add --features generic for that.")
        rows = NetworkReward.rows(inputs, demos.transitions(), demos.features, self.state_only)
        normalizer = Normalizer.fit(rows).without_constants()
        rows, width = normalizer(rows), rows.shape[1]
        columns = np.arange(width)
        if width > self.max_inputs:
            columns = most_telling(rows, demos.stage, self.max_inputs)
            rows = np.ascontiguousarray(rows[:, columns])
            notes.append(
                f"The reward reads the {len(columns)} of {width} numbers that differ most between "
                "the stages. Raise max_inputs for more."
            )
        table, decay = torch.from_numpy(rows).to(device), self._decay(demos)

        def trained(advance: Callable[[int], None]) -> Network:
            module = FlatModule(relu_network(len(columns), self.units, rng), device)
            optimizer = FlatAdam(module.flat)
            for _ in range(self.gradient_steps):
                chosen = torch.from_numpy(snippets.pairs(self.batch_size, rng)).to(device)
                batch = table.index_select(0, chosen)
                loss = built_in_loss(module, batch, snippets.length, decay, self.sparsity)
                optimizer.minimize(loss, self.learning_rate)
                log_descent("ranking", optimizer)
                advance(1)
            check_finite(loss, "learning_rate")
            module.sync()
            return _widened(module.network, columns, width)

        with progress("Fitting trex", self.n_networks * self.gradient_steps) as advance:
            networks = [trained(advance) for _ in range(self.n_networks)]
        return NetworkReward(inputs, normalizer, networks, state_only=self.state_only)

    def _fit_encoded(
        self, demos: Demos, snippets: Snippets, rng: np.random.Generator, runtime: Runtime
    ) -> Reward:
        """One network, which sees a few steps of each snippet. The paper too skips frames."""
        warn_unused(self, ["n_networks", "sparsity", "max_inputs"], "on images and graphs")
        model = BuiltInModel(demos, self.units, self.state_only, rng, runtime.device)
        model.standardize([sample_of(demos, _SAMPLE_IMAGES).transitions()])
        stride, decay = -(-snippets.length // self.snippet_images), _OF_ENCODER * self.weight_decay
        reward = self._fit_model(model, demos, snippets, rng, runtime, decay, stride)
        reward.endings = None  # as with the other built-in networks
        return reward

    def _fit_model(
        self,
        model: RewardModel,
        demos: Demos,
        snippets: Snippets,
        rng: np.random.Generator,
        runtime: Runtime,
        decay: float,
        stride: int = 1,
    ) -> Reward:
        device, steps = runtime.device, demos.transitions()
        seen = np.arange(snippets.length)[::-stride][::-1]
        with seeded(runtime.seed, device), progress("Fitting trex", self.gradient_steps) as advance:
            for _ in range(self.gradient_steps):
                pairs = snippets.pairs(self.batch_size, rng).reshape(-1, snippets.length)
                chosen = pairs[:, seen].ravel()
                batch = Transitions._make([*(column[chosen] for column in steps[:4]), {}])
                rewards = model(torch.from_numpy(model.rows(batch)).to(device))
                size = sum(each.square().sum() for each in model.optimizer.parameters)
                loss = ranking_loss(rewards, len(seen)) + decay / 2 * size
                check_finite(loss, "learning_rate")
                model.optimizer.minimize(loss, self.learning_rate)
                log_descent("ranking", model.optimizer)
                advance(1)
        return model.reward()

    def _decay(self, demos: Demos) -> float:
        """A short log has few episodes, and a network would learn to recognise each of them."""
        factor = np.clip((_AMPLE_STEPS / demos.steps) ** 2, 1, _MOST_DECAY_FACTOR)
        return self.weight_decay * float(factor)


def _widened(network: Network, columns: np.ndarray, width: int) -> Network:
    """The same function of rows of `width`, of which it reads these columns."""
    wide, first = Network((width, *network.sizes[1:]), network.activation), network.layers[0][0]
    wide.layers[0][0][columns] = first
    wide.parameters[wide.layers[0][0].size :] = network.parameters[first.size :]
    return wide
