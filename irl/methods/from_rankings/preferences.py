"""Reward learning from comparisons (Christiano, Leike, Brown, Martic, Legg and Amodei, 2017).

Each round labels the pairs of segments on which an ensemble disagrees most, fits the ensemble to
all labels, trains a policy on its mean, and adds that policy's steps to those that can be compared.

Departures: the three take turns; the ensemble is fitted afresh in each round; and a segment may end
in a termination, after which it earns 0, so that the comparisons also settle what an ending costs.
"""

import hashlib
from dataclasses import field
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Gt, Le, Lt

from ....demos.demos import Demos
from ....demos.files import read_arrays, reading, write_arrays
from ....errors import OnlookerError, resolved
from ...envs.rollout import Rollout
from ...labels.labellers import Labeller
from ...labels.segments import Pair, Pool
from ...labels.table import Labelled
from ...learners import find_learner
from ...learners.training import CHECKPOINT_FILE, Training
from ...models.reward import Reward
from ...runtime import Runtime, progress
from ...settings import (
    Count,
    NonNegative,
    Positive,
    UserClass,
    configure,
    settings_class,
    warn_unused,
)
from ..base import Needs, Recovery, Simulator
from ..resumable import log_stage
from ..reward_models import UserModel, check_reward_net
from .comparisons import Ensemble

_OF_POLICY = ("steps", "generator", "generator_kwargs", "rollout_steps")
_OF_ASKING = ("n_comparisons", "rounds", "segment_steps", "candidates")
_LEAST_ACCURACY = 0.6


@settings_class
class Preferences:
    needs: ClassVar[Needs] = Needs(labels=True)
    makes_reward: ClassVar[bool] = True

    comparisons: str | None = None  # a CSV file about the demos' segments
    labeller: Any = None  # person, true, or a function. By default a person, unless there is a file
    draw: Any = None  # a function from an observation to a picture, for the person's page
    n_comparisons: Count = 700  # that the labeller is asked for
    rounds: Count = 14
    segment_steps: Count = 25
    candidates: Count = 5  # pairs among which each is chosen
    flipped_labels: Annotated[float, Le(0.5)] = 0.0  # the share that labeller=true gets wrong

    n_networks: Count = 3
    units: Count = 64  # in each of two ReLU layers
    state_only: bool = False
    learning_rate: Positive = 1e-3
    weight_decay: NonNegative = 1.0  # over the number of comparisons
    batch_size: Count = 32  # pairs
    gradient_steps: Count = 400  # of each fit
    error_rate: Annotated[float, Gt(0), Lt(1)] = 0.1  # of labels, taken to be given at random
    reward_net: UserClass | None = None  # a torch module, in place of the built-in networks
    reward_net_kwargs: dict[str, Any] = field(default_factory=dict)

    steps: Count = 1_000_000  # of the policy, over all rounds
    rollout_steps: Count = 8192  # that it adds after each
    generator: Any = "ppo"  # a learner: its name, module:Class, or the object itself
    generator_kwargs: dict[str, Any] = field(default_factory=dict)  # its own settings

    def __post_init__(self) -> None:
        check_reward_net(self, ["units"])
        if not (self.source in (None, "person", "true") or callable(self.source)):
            raise OnlookerError(
                f"The setting labeller is person, true, or module:function, not {self.labeller!r}."
            )
        if not (self.draw is None or callable(resolved(self.draw))):
            raise OnlookerError(f"The setting draw is module:function, not {self.draw!r}.")
        if self.flipped_labels < 0 or (self.flipped_labels and self.source != "true"):
            raise OnlookerError("flipped_labels is a share, and goes with labeller=true.")

    @property
    def source(self) -> Any:
        """Of new labels, if any are asked for."""
        if self.labeller is None:
            return None if self.comparisons else "person"
        return "true" if self.labeller is True else resolved(self.labeller)

    @property
    def input_digest(self) -> str | None:
        """So that a resume notices a file of comparisons that has changed."""
        if not (self.comparisons and Path(self.comparisons).is_file()):
            return None
        with Path(self.comparisons).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]

    def check_comparisons(self, demos: Demos) -> None:
        """Refuse a faulty file before anything is written."""
        if self.comparisons:
            Labeller(demos, None).from_file(Path(self.comparisons))

    def fit(
        self, demos: Demos, runtime: Runtime, labeller: Labeller, simulator: Simulator | None = None
    ) -> Recovery:
        if simulator is None:
            warn_unused(self, _OF_POLICY, "without --task")
        if self.source is None:
            warn_unused(self, _OF_ASKING, "without a labeller")
        if self.source != "person":
            warn_unused(self, ["draw"], "unless a person labels")
        elif labeller.folder.is_replacing:
            raise OnlookerError(
                "--force would lose the segments that a person's comparisons are about. Choose "
                "another --out, and to use those comparisons again, name their file as comparisons."
            )
        if self.source == "true":
            labeller.need_rewards()
        if self.reward_net is not None:  # a faulty one is refused before anyone labels
            UserModel(self.reward_net, self.reward_net_kwargs, demos, runtime.seed, "cpu")
        return _Rounds(self, runtime, labeller, simulator).run()


class _Rounds:
    """The checkpoint is that of a round whose pairs are chosen, and whose training is to come."""

    def __init__(
        self,
        settings: Preferences,
        runtime: Runtime,
        labeller: Labeller,
        simulator: Simulator | None,
    ) -> None:
        self.settings, self.runtime = settings, runtime
        self.labeller, self.simulator = labeller, simulator
        self.count = min(settings.rounds, settings.n_comparisons) if settings.source else 1
        self.round, self.pending = 0, list[Pair]()
        self.labelled: Labelled = []
        self.reward: Reward | None = None
        self.training: Training | None = None
        if settings.comparisons:
            self.labelled = labeller.from_file(Path(settings.comparisons))
        if simulator:
            (learner,) = configure(settings.generator_kwargs, find_learner(settings.generator)[1])
            self.training = Training(
                simulator.task, learner, runtime, self._rewards, settings.steps
            )

    def run(self) -> Recovery:
        if not self._restore():
            self._choose(None)
        with progress("Rounds of comparisons", self.count, self.round) as advance:
            while True:
                self._ask()
                pool = self.labeller.pool
                ensemble = Ensemble.fit(pool, self.labelled, self.settings, self.runtime)
                self.reward = ensemble.reward(pool)
                self.round += 1
                self._train(ensemble)
                advance(1)
                if self.round == self.count:
                    return self._recovery(ensemble)
                self._choose(ensemble)

    def _rewards(self, rollout: Rollout) -> np.ndarray:
        assert self.reward is not None
        return self.reward.on_steps(rollout.transitions, rollout.sampled_actions)

    def _choose(self, ensemble: Ensemble | None) -> None:
        settings, pool = self.settings, self.labeller.pool
        if settings.source is None:
            return
        newest = pool.demos.episode[-1]
        if self.training and ensemble:
            self.labeller.roll_out(self.training.agent.policy, settings.rollout_steps, self.runtime)
            pool = self.labeller.pool
        edges = [
            settings.n_comparisons * each // self.count for each in (self.round, self.round + 1)
        ]
        wanted, rng = edges[1] - edges[0], np.random.default_rng([self.runtime.seed, self.round])
        asked = {pair for pair, _ in self.labelled}
        drawn = _random_pairs(
            pool, newest, wanted * settings.candidates, settings.segment_steps, rng
        )
        pairs = [pair for pair in dict.fromkeys(drawn) if pair not in asked]
        if ensemble and pairs:
            order = np.argsort(-ensemble.disagreement(pool, pairs), kind="stable")
            pairs = [pairs[index] for index in order]
        self.pending = pairs[:wanted]
        self._save()

    def _ask(self) -> None:
        settings, labeller, source = self.settings, self.labeller, self.settings.source
        if source == "person":
            title = f"Round {self.round + 1} of {self.count}"
            draw = resolved(settings.draw)
            self.labelled = labeller.by_person(self.pending, self.labelled, title, draw)
        elif source is not None:
            try:
                while self.pending:
                    self.labelled.append((self.pending[0], self._label(self.pending[0])))
                    del self.pending[0]
            finally:
                self._save()  # an answer may have been costly
        if all(label is None for _, label in self.labelled):
            raise OnlookerError("No pair has a preference. Label some as first, second or equal.")

    def _label(self, pair: Pair) -> float | None:
        if self.settings.source != "true":
            return self.labeller.by_function(self.settings.source, pair)
        label, rng = (
            self.labeller.by_true_return(pair),
            np.random.default_rng([self.runtime.seed, *pair]),
        )
        return 1 - label if rng.random() < self.settings.flipped_labels else label

    def _train(self, ensemble: Ensemble) -> None:
        if not (self.training and self.simulator):
            return
        training = self.training
        stages = training.steps // training.learner.steps_per_stage
        due = -(-stages * self.round // self.count) - training.stages_done
        metrics = {"comparisons": len(self.labelled), "held_out_accuracy": ensemble.accuracy}
        running = training.stages(f"Training in round {self.round}")
        for _ in islice(running, due):
            log_stage(training, self.simulator, metrics)
        running.close()

    def _recovery(self, ensemble: Ensemble) -> Recovery:
        summary: dict[str, Any] = {
            "comparisons": sum(label is not None for _, label in self.labelled),
            "held_out_accuracy": ensemble.accuracy,
            "warnings": [],
        }
        if (ensemble.accuracy or 0) < _LEAST_ACCURACY:
            summary["warnings"].append(
                "The reward predicts held-out comparisons little better than chance. Do not trust "
                "it. Label more pairs, or longer segments."
            )
        if self.training is None:
            return Recovery(reward=self.reward, summary=summary)
        played = self.labeller.rollouts.steps if self.labeller.rollouts else 0
        summary["simulator_steps"] = self.training.steps + played
        return Recovery(reward=self.reward, clone=self.training.agent.policy, summary=summary)

    def _save(self) -> None:
        labels = [np.nan if label is None else label for _, label in self.labelled]
        state = self.labeller.state() | {
            "round": np.array([self.round]),
            "pairs": np.array([pair for pair, _ in self.labelled] + self.pending, np.int64),
            "labels": np.array(labels, float),
        }
        folder = self.labeller.folder.path
        if self.training and self.round:
            self.training.write_checkpoint(folder, state)
        else:
            write_arrays(folder / CHECKPOINT_FILE, state, {})

    def _restore(self) -> bool:
        folder = self.labeller.folder.path
        if not (folder / CHECKPOINT_FILE).exists():
            return False
        with reading(folder / CHECKPOINT_FILE):
            state = read_arrays(folder / CHECKPOINT_FILE)[0]
            if self.training and "round" not in state:
                state = self.training.restore(folder)
            pairs = [Pair._make(row) for row in state["pairs"].tolist()]
            labels = [None if np.isnan(each) else each for each in state["labels"].tolist()]
            self.labelled = list(zip(pairs, labels, strict=False))
            self.round, self.pending = state["round"].item(), pairs[len(labels) :]
            self.labeller.restore(state)
        return True


def _random_pairs(
    pool: Pool, newer_than: int, count: int, length: int, rng: np.random.Generator
) -> list[Pair]:
    """One segment of each is from the episodes after `newer_than`, if there are any."""
    while len(starts := pool.starts(length)) < 2:
        if length == 1:
            raise OnlookerError("One step gives nothing to compare. Record more.")
        length //= 2
    new = starts[pool.demos.episode[starts] > newer_than]
    new = new if len(new) else starts
    # Half of the others are new too: what is left to learn lies between good segments.
    others = np.where(rng.random(count) < 0.5, rng.choice(new, count), rng.choice(starts, count))
    rows = rng.permuted(np.column_stack([rng.choice(new, count), others]), axis=1)
    return [pool.pair(first, second, length) for first, second in rows.tolist() if first != second]
