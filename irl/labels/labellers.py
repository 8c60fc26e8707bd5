"""Who compares segments: a person, a function, or the true return. A method sees only labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ...demos.demos import Demos
from ...demos.files import read_arrays, reading, write_arrays, write_bytes
from ...demos.folders import OutputFolder
from ...errors import OnlookerError
from ..envs.rollout import Runner, as_demos
from ..envs.task import Task
from ..models.policy import Policy
from ..models.user_networks import user_code
from ..runtime import Runtime, limit_threads
from . import PAGE_FILE, SEGMENTS_FILE
from .page import Draw, labelling_page
from .segments import Pair, Pool
from .table import Labelled, label_of, read_comparisons

SAVED_FILE = "comparisons.csv"  # which is the person's, and so is never removed

_ENVS = 16


@dataclass
class Labeller:
    """The segments that can be asked about: those of `demos`, and then of rollouts in `task`."""

    demos: Demos
    task: Task | None
    rollouts: Demos | None = None
    folder: OutputFolder = field(init=False)  # for a person's page, once the work has one
    pool: Pool = field(init=False)  # without rewards
    _pool: Pool = field(init=False)

    def __post_init__(self) -> None:
        self.demos = replace(self.demos, features=None, feature_names=(), feature_map=None)
        self._offer(self.demos)

    def roll_out(self, policy: Policy, steps: int, runtime: Runtime) -> None:
        """Add about so many `steps` with sampled actions."""
        assert self.task is not None
        first = int(self._pool.demos.episode[-1]) + 1
        seed = np.random.SeedSequence(runtime.seed, spawn_key=(3, 3, first))
        actor = policy.actor(True, np.random.default_rng(seed))
        with limit_threads(1), Runner(self.task, _ENVS, seed, runtime.threads, first) as runner:
            rollout = runner.collect(lambda obs, _: actor(obs, runner.starts), -(-steps // _ENVS))
        new = as_demos(rollout, self.task)
        self._keep(new if self.rollouts is None else self.rollouts.followed_by(new))

    def state(self) -> dict[str, np.ndarray]:
        columns = {} if self.rollouts is None else self.rollouts.columns()
        return {f"rollouts/{name}": column for name, column in columns.items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        own: dict[str, Any] = {k.partition("/")[2]: v for k, v in state.items() if "/" in k}
        if own:
            self._keep(replace(self.demos, **own))

    def need_rewards(self) -> None:
        if self.demos.rewards is None:
            raise OnlookerError(
                "labeller=true compares true returns, and these demos hold no rewards. Record "
                "them with rewards, or name a function or a person as the labeller."
            )

    def by_true_return(self, pair: Pair) -> float:
        first, second = (np.asarray(each.rewards).sum() for each in self._pool.segments(pair))
        return 0.5 if np.isclose(first, second, rtol=1e-9, atol=0) else float(first > second)

    def by_function(self, prefer: Callable[..., Any], pair: Pair) -> float | None:
        with user_code("The labeller"):
            answer = prefer(*self._pool.segments(pair))
        answer = answer.item() if getattr(answer, "shape", None) == () else answer
        if answer is None or isinstance(answer, str):
            return label_of(answer or "")
        if isinstance(answer, Real) and 0 <= float(answer) <= 1:
            return float(answer)
        raise OnlookerError(
            f'The labeller returned {answer!r}. Return "first", "second", "equal", None to skip '
            "the pair, or the probability that the first is better."
        )

    def from_file(self, path: Path) -> Labelled:
        """With the rollouts that a person was shown, if they lie beside it."""
        if (shown := path.with_name(SEGMENTS_FILE)).is_file():
            with reading(shown):
                self.restore(read_arrays(shown)[0])
        return read_comparisons(path, self._pool)

    def by_person(
        self, pairs: Sequence[Pair], earlier: Labelled, title: str, draw: Draw | None
    ) -> Labelled:
        """All that the saved file holds, once it holds these `pairs`. Until then it stops."""
        saved, page = self.folder.out / SAVED_FILE, self.folder.out / PAGE_FILE
        known = dict(earlier) | dict(read_comparisons(saved, self._pool) if saved.exists() else [])
        if not (waiting := [pair for pair in pairs if pair not in known]):
            return list(known.items())
        if self.rollouts is not None:
            write_arrays(self.folder.out / SEGMENTS_FILE, self.state(), {})
        write_bytes(page, labelling_page(self._pool, waiting, list(known.items()), title, draw))
        raise OnlookerError(
            f"{title} waits for {len(waiting)} comparisons. Open {page} in a browser, save its "
            f"file as {saved}, and run the same command with --resume."
        )

    def _keep(self, rollouts: Demos) -> None:
        self.rollouts = rollouts
        self._offer(self.demos.followed_by(rollouts))

    def _offer(self, steps: Demos) -> None:
        self._pool = Pool(steps)
        self.pool = Pool(replace(self._pool.demos, rewards=None))
