"""`offline`: check the input, train, judge the result and report."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ...demos.demos import Demos
from ...demos.files import PathLike
from ...demos.folders import claim, versions
from ...demos.layout import Layout
from ...demos.load import ReadSettings
from ...demos.spaces import check_spaces
from ...errors import OnlookerError
from ..envs.task import Task, TaskSettings
from ..learners.training import EvaluationSettings
from ..loading import load_reward, name_of, open_demos
from ..methods.from_expert.bc import BC
from ..models.policy_files import write_policy
from ..models.reward import Reward
from ..reports.report import write_report
from ..runtime import Runtime, limit_threads
from ..scoring.returns import scorer
from ..settings import as_json, check_count, configure
from . import GRADIENT_STEPS, find_offline_method
from .critics import CriticSettings
from .estimate import estimate_return
from .maps import state_maps
from .problem import LEAST_EPISODES, Problem, check_action_scale
from .training import train_offline


def offline(
    demos: PathLike | Demos,
    out: PathLike,
    *,
    method: Any,
    reward: PathLike | Reward | None = None,
    features: str | Callable | None = None,
    task: str | None = None,
    steps: int = GRADIENT_STEPS,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    resume: bool = False,
    force: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Learn a policy from `demos` and their rewards, or from a recovered `reward` in their place.

    No simulator is used for learning. A `task` adds evaluations, which select nothing.
    """
    if device != "cpu":
        raise OnlookerError("offline runs on the CPU alone. Drop --device.")
    runtime, steps = Runtime.checked(seed, threads), check_count("steps", steps)
    name, chosen = find_offline_method(method)
    chosen, reading, task_settings, checks = configure(
        settings, chosen, ReadSettings, TaskSettings, EvaluationSettings
    )
    world = Task(task, task_settings) if task else None
    logged = open_demos(demos, world, reading)
    data = logged if reward is None else _labelled(logged, reward, features)
    problem = check_offline(name, chosen, data, world, runtime.seed)
    made_by = {
        "demos": name_of(demos),
        "demos_checksum": data.checksum(),
        "task": task,
        "task_settings": as_json(task_settings),
        "reading_settings": as_json(reading),
        "reward": name_of(reward),
        "method": name,
        "method_settings": as_json(chosen),
        "steps": steps,
        "seed": runtime.seed,
    }

    evaluate = scorer(world, checks.n_eval_episodes, runtime) if world else None
    with (
        claim(
            out, "offline", made_by, force=force, resume=resume, inputs=[demos, reward]
        ) as folder,
        limit_threads(1),
    ):
        folder.begin()
        rows: list[dict[str, Any]] = []
        if isinstance(chosen, BC):
            policy, maps = chosen.fit(replace(data, rewards=None), runtime).clone, None
            assert policy is not None
            write_policy(policy, folder.path)
            score = evaluate(policy) if evaluate else None
        else:
            improver = chosen.start(problem, steps, runtime.seed)
            rows = train_offline(improver, steps, folder.path, evaluate, checks.eval_freq)
            policy, maps, score = (
                improver.policy,
                state_maps(improver, data),
                rows[-1]["eval_return"],
            )
        estimate = None
        if problem and not world:
            critics = chosen if isinstance(chosen, CriticSettings) else CriticSettings()
            estimate = estimate_return(policy, problem, critics, steps, runtime.seed)
        result = {
            "method": name,
            "task": task,
            "reward": name_of(reward),
            **{key: rows[-1][key] if rows else None for key in ("steps", "kl_weight", "kl")},
            # Each return of the policy stands beside the data's in the same units.
            "data_return": (logged if world else data).mean_return,
            "mean_return": score,
            "estimated_return": estimate,
            "notes": [*data.notes, *_estimate_notes(estimate, reward)],
        }
        shown = {"log": rows, "maps": maps, "settings": folder.settings, "versions": versions()}
        page = write_report(folder.path, {"kind": "offline", "name": name, **result, **shown})
        folder.finish(result)
    return {**result, "out": str(out), **page}


def check_offline(
    name: str, method: Any, demos: Demos, task: Task | None, seed: int
) -> Problem | None:
    """Refuse what cannot work. Cloning alone goes on without rewards or episodes to hold out."""
    method.needs.check(name, demos.stages, demos)
    if task:
        check_action_scale(demos, task.name)
    if isinstance(method, BC):
        plain = Layout.of(demos.observation_space).is_plain
        if task or demos.rewards is None or demos.episodes < LEAST_EPISODES or not plain:
            return None
        return CriticSettings().problem(demos, seed)
    if demos.rewards is None:
        raise OnlookerError(
            f"{name} needs rewards, and the demos hold none. Get one with `onlooker recover` and "
            "pass its folder as --reward, or use --method bc."
        )
    return method.problem(demos, seed)


def _labelled(demos: Demos, source: PathLike | Reward, features: str | Callable | None) -> Demos:
    reward = source if isinstance(source, Reward) else load_reward(source, features=features)
    check_spaces(f"The reward {name_of(source)}", reward, "the data", demos)
    steps, wanted = demos.transitions(), reward.feature_names
    if wanted and demos.features is not None and set(wanted) <= set(demos.feature_names):
        columns = demos.features[:, [demos.feature_names.index(name) for name in wanted]]
        return replace(demos, rewards=reward.values(steps, demos.actions, columns))
    if reward.feature_map and reward.feature_map.needs_info:
        raise OnlookerError(
            f"The reward {name_of(source)} needs the features {', '.join(wanted)}, which these "
            "demos lack. Recover it with --features generic."
        )
    return replace(demos, rewards=reward.on_steps(steps, demos.actions))


def _estimate_notes(estimate: float | None, reward: object) -> list[str]:
    if estimate is None:
        return []
    units = "" if reward is None else ", in the recovered reward's units"
    return [
        f"estimated_return is an estimate from held-out episodes{units}. It can be far off; "
        "--task measures the return."
    ]
