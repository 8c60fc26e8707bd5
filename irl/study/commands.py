"""`run` and `study`: plan, do what is missing, and report."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import is_dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from ...demos.files import PathLike
from ...demos.folders import OutputFolder, claim, versions
from ...errors import OnlookerError, require, unknown
from ..checks.settings import CheckSettings
from ..command import command
from ..envs.task import Task, TaskSettings, TaskSource
from ..envs.workers import Copies
from ..feature_choice import Features
from ..fingerprints import code_of, objects_as_given
from ..later_settings import later_settings
from ..learners import find_learner
from ..learners.training import EvaluationSettings
from ..loading import Network
from ..methods import DEFAULT_METHOD, find_method
from ..pipeline import Settings
from ..reports.report import report_files, write_report
from ..runtime import Runtime, available_cores
from ..scoring.returns import DEFAULT_EPISODES
from ..settings import as_json, as_text, changed, check_count, configure, names
from . import jobs
from .across import across_tasks
from .cluster import open_cluster
from .execute import execute, finished_jobs
from .graph import JobGraph
from .local import side_by_side
from .plan import Plan
from .results import summarize
from .spec import OWN_FEATURES, USUAL_CONTROLS, ObserverSpec, StudySpec, TaskSpec, read_spec

_LATER_KEYS = {
    TaskSpec: {"learner", "learner_settings", "observer_steps", "reference"},
    StudySpec: {"watch", "policy", "evaluation", "sweep"},
}


@command
@objects_as_given
def run(
    task: TaskSource,
    out: PathLike,
    *,
    methods: Sequence[Any] | Any = None,
    learner: Any = "ppo",
    features: Features = None,
    steps: int | None = None,
    episodes: int = DEFAULT_EPISODES,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    resume: bool = False,
    force: bool = False,
    tensorboard: bool = False,
    progress: bool = False,
    settings: Settings = None,
) -> dict[str, Any]:
    """Record, recover, train and evaluate for one seed, beside the oracle and the controls.

    A setting goes to the task or learner if they have it, else to the methods that do. The form
    `lfl.learning_rate` reaches one method. Independent jobs share the `threads`, in processes of
    their own, unless a learner, a method or features are given as objects.

    Args:
        task: A Gymnasium id, an environment, a function that makes one, or a `Task`.
        out: The folder to write.
        methods: The methods to compare. By default natgrad and lfl.
        learner: The RL algorithm: a name, a class, `module:Class` or `SB3(...)`.
        features: A built-in name, "generic", or a function from steps to named features. By default
            the task's own.
        steps: The budget of the learner, and of each agent after it. By default 20 stages.
        episodes: How many episodes each evaluation runs.
        seed: Of all random numbers.
        threads: How many cores to use. By default all.
        device: Where torch trains: "cpu" or "cuda".
        resume: Continue the work in `out`.
        force: Replace earlier work in `out`.
        tensorboard: Also write TensorBoard events, for each job and for the report.
        progress: Show progress bars.
        settings: Of the task, the learner, the methods and the check.

    Returns:
        The "groups" with each agent's scores, any "failures", and the path of the "report".
    """
    runtime = Runtime.checked(seed, threads, device)
    asked = methods or (DEFAULT_METHOD, "lfl")
    asked = asked if isinstance(asked, list | tuple) else [asked]
    chosen = tuple({find_method(method)[0]: method for method in asked}.values())
    shared, per_method = _route(settings or {}, learner, chosen)
    if not isinstance(task, str):
        of_task = {name: shared[name] for name in names(TaskSettings) if name in shared}
        task = Task.of(task, *configure(of_task, TaskSettings))
    spec = StudySpec(
        tasks=(TaskSpec(task=task),),
        learners=(learner,),
        methods=chosen,
        features=(features or OWN_FEATURES,),
        seeds=(runtime.seed,),
        steps=steps,
        episodes=episodes,
        controls=USUAL_CONTROLS,
        observer=ObserverSpec(start="clone"),
        settings=shared,
        method_settings=per_method,
    )
    plan = Plan(spec, JobGraph(Path(out), device, plain=True), Path())
    _check_extras(tensorboard)
    (group,) = plan.groups
    later = later_settings(f"learner {group.learner_name}", group.code[1])
    later += later_settings("task", group.task.settings)
    for name, method in (methods := group.trial.methods).items():
        later += later_settings(f"method {name}", method)
    with claim(
        out,
        "run",
        {
            **_recorded(plan),
            # A Task brings settings of its own.
            "task_settings": {"task": as_json(group.task.settings)},
            "code": code_of(group.code, methods, features),
        },
        [*report_files("run"), *plan.graph.files()],
        force=force,
        resume=resume,
        may_change=(),
        later_settings=later,
    ) as folder:
        text = task if isinstance(task, str) else None
        copies = _copies(group.task, [text, learner, chosen, features, settings])
        workers = partial(side_by_side, runtime.threads, copies)
        return _carry_out(plan, folder, group.task.name, workers, tensorboard)


@command
def study(
    file: PathLike,
    out: PathLike,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    threads: int = 1,
    device: str = "cpu",
    resume: bool = False,
    force: bool = False,
    tensorboard: bool = False,
    trust_pickle: bool = False,
    network: Network = None,
    dry_run: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Run the study in a TOML `file` on Dask, doing only what `out` does not hold yet.

    That is so with or without `resume`. A local cluster starts processes, so a script calls this
    under `if __name__ == "__main__":`. With `dry_run` nothing is done or written, and the result's
    "planned" lists each job and whether it is done.

    Args:
        file: The study's TOML file.
        out: The folder to write.
        workers: The processes of the local cluster. By default one a core.
        scheduler: The address of a Dask cluster that you started.
        threads: How many cores each job uses.
        device: Where torch trains: "cpu" or "cuda".
        resume: Changes nothing, since a study always continues.
        force: Replace earlier work in `out`.
        tensorboard: Also write TensorBoard events, for each job and for the report.
        trust_pickle: Read the pickled parts of a Stable-Baselines3 model, which can run code.
        network: The class of a stored network of your own, or a list of such classes.
        dry_run: List the jobs, and do none.
        progress: Show progress bars.

    Returns:
        The "groups" with each agent's scores, their "aggregates", any "failures", and the path of
        the "report".
    """
    if workers is not None and scheduler is not None:
        raise OnlookerError("--workers starts a local cluster. Drop it, or drop --scheduler.")
    # Only the workers of the user's cluster need the device.
    Runtime.checked(0, threads, "cpu" if scheduler else device)
    default = max(available_cores() // threads, 1)
    count = default if workers is None else check_count("workers", workers)
    path = Path(file)
    graph = JobGraph(Path(out), device, plain=False)
    plan = Plan(read_spec(path), graph, path.parent, trust_pickle, network)
    if dry_run:
        return _planned(plan, set() if force else finished_jobs(graph.jobs.values())) | {
            "out": str(out)
        }
    require("distributed", "cluster")
    _check_extras(tensorboard)
    with claim(
        out,
        "study",
        _recorded(plan),
        [*report_files("study"), *graph.files()],
        force=force,
        resume=resume or not force,
        may_change=None,
        inputs=plan.inputs,
    ) as folder:
        size = min(count, len(plan.graph.jobs))
        return _carry_out(
            plan,
            folder,
            path.stem,
            lambda: open_cluster(plan.graph.out, size, scheduler, threads),
            tensorboard,
        )


def _planned(plan: Plan, done: set[jobs.Job]) -> dict[str, Any]:
    planned = [{"job": job.label, "done": job in done} for job in plan.graph.jobs.values()]
    return {"planned": planned, "jobs": len(planned), "jobs_left": len(planned) - len(done)}


def _carry_out(
    plan: Plan, folder: OutputFolder, name: str, open_workers: Callable, tensorboard: bool
) -> dict[str, Any]:
    folder.begin()
    for job in plan.graph.jobs.values():
        if tensorboard and job.work in (jobs.record, jobs.recover, jobs.train, jobs.offline):
            job.arguments["tensorboard"] = True
    done, failures, count = execute(plan.graph.jobs.values(), open_workers, folder)
    groups = [summarize(group, done) for group in plan.groups]
    results = {
        "kind": folder.kind,
        "name": name,
        "groups": groups,
        "aggregates": across_tasks(groups),
        "failures": [{"job": job.label, "cause": cause} for job, cause in failures.items()],
        "settings": folder.settings,
        "versions": versions(),
    }
    shown = write_report(folder, results, tensorboard)
    counts = {
        "jobs": len(plan.graph.jobs),
        "jobs_run": count,
        "jobs_left": len(plan.graph.jobs) - len(done),
    }
    folder.finish(counts)
    return {**shown, **counts, "out": str(folder.out)}


def _route(
    settings: Mapping[str, Any], learner: Any, methods: Sequence[Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    common = [
        n for t in (find_learner(learner)[1], TaskSettings, EvaluationSettings) for n in names(t)
    ]
    common.append("observation_names")
    known = {name: names(method) for name, method in map(find_method, methods)}
    shared: dict[str, Any] = {}
    per_method: dict[str, Any] = {}
    for key, value in settings.items():
        method, _, name = key.rpartition(".")
        takers = [method] if method else [each for each in known if name in known[each]]
        if key in common or (not takers and key in names(CheckSettings)):
            shared[key] = value
        elif not takers:
            raise unknown("setting", key, {*common, *names(CheckSettings), *chain(*known.values())})
        else:
            for taker in takers:
                per_method.setdefault(taker, {})[name] = value
    return shared, per_method


def _copies(task: Task, given: list[Any]) -> Copies | None:
    """None if an object is `given`: what it keeps of its work would be lost in another process."""
    parts = [*given, task.settings.true_reward]
    for part in parts:
        if isinstance(part, Mapping | list | tuple):
            parts += part.values() if isinstance(part, Mapping) else part
        elif not isinstance(part, str | int | float | None) or str(part).startswith("__main__:"):
            return None
    named = {part.partition(":")[0] for part in parts if isinstance(part, str) and ":" in part}
    return task._backend.copies()._replace(modules=tuple(named & sys.modules.keys()))


def _recorded(plan: Plan) -> dict[str, Any]:
    """The description with every default filled in, as JSON."""
    described = _described(plan.spec) | {
        "method_settings": {
            name: as_json(method) for name, method in plan.trials[0].methods.items()
        },
        "learner_settings": {group.learner_name: group.learner_settings for group in plan.groups},
    }
    return json.loads(json.dumps(described, default=_described))


def _described(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        # Keys that format version 1 lacks stand only where they are used, so its runs resume.
        unused = _LATER_KEYS.get(type(value), set()) - {*changed(value)}
        return {name: getattr(value, name) for name in names(value) if name not in unused}
    return value.name if isinstance(value, Task) else getattr(value, "__name__", as_text(value))


def _check_extras(tensorboard: bool) -> None:
    if tensorboard:
        require("tensorboard", "tensorboard")
