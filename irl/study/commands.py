"""`run` and `study`: plan, do what is missing, and report."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...demos.files import PathLike
from ...demos.folders import OutputFolder, claim, versions
from ...errors import OnlookerError, require, unknown
from ..envs.task import TaskSettings
from ..feature_choice import Features
from ..learners import find_learner
from ..learners.training import EvaluationSettings
from ..methods import DEFAULT_METHOD, find_method
from ..pipeline import DEFAULT_EPISODES, Settings
from ..reports.report import write_report
from ..runtime import Runtime, available_cores
from ..settings import as_json, check_count, names
from .cluster import open_cluster
from .execute import ThisProcess, execute
from .graph import JobGraph
from .plan import Plan
from .results import summarize
from .spec import OWN_FEATURES, StudySpec, TaskSpec, read_spec


def run(
    task: str,
    out: PathLike,
    *,
    methods: Sequence[Any] | str | None = None,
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
    settings: Settings = None,
) -> dict[str, Any]:
    """Record, recover, train and evaluate for one seed, beside the oracle and the controls.

    A setting goes to the task or learner if they have it, else to the methods that do. The form
    `lfl.learning_rate` reaches one method.
    """
    runtime = Runtime.checked(seed, threads, device)
    asked = [methods] if isinstance(methods, str) else methods or (DEFAULT_METHOD, "lfl")
    chosen = tuple({find_method(method)[0]: method for method in asked}.values())
    shared, per_method = _route(settings or {}, learner, chosen)
    spec = StudySpec(
        tasks=(TaskSpec(task=task),),
        learners=(learner,),
        methods=chosen,
        features=(features or OWN_FEATURES,),
        seeds=(runtime.seed,),
        steps=steps,
        episodes=episodes,
        settings=shared,
        method_settings=per_method,
    )
    plan = Plan(spec, JobGraph(Path(out), device, plain=True), Path(), trust_pickle=False)
    _check_extras(tensorboard)
    with claim(out, "run", _recorded(plan), force=force, resume=resume, may_change=()) as folder:
        workers = nullcontext(ThisProcess(runtime.threads))
        return _carry_out(plan, folder, task, lambda: workers, tensorboard)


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
) -> dict[str, Any]:
    """Run the study in a TOML `file` on Dask, doing only what `out` does not hold yet.

    That is so with or without `resume`. A local cluster starts processes, so a script calls this
    under `if __name__ == "__main__":`.
    """
    if workers is not None and scheduler is not None:
        raise OnlookerError("--workers starts a local cluster. Drop it, or drop --scheduler.")
    # Only the workers of the user's cluster need the device.
    Runtime.checked(0, threads, "cpu" if scheduler else device)
    default = max(available_cores() // threads, 1)
    count = default if workers is None else check_count("workers", workers)
    path = Path(file)
    plan = Plan(
        read_spec(path), JobGraph(Path(out), device, plain=False), path.parent, trust_pickle
    )
    require("distributed", "cluster")
    _check_extras(tensorboard)
    made_by = _recorded(plan)
    with claim(
        out,
        "study",
        made_by,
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


def _carry_out(
    plan: Plan, folder: OutputFolder, name: str, open_workers: Callable, tensorboard: bool
) -> dict[str, Any]:
    folder.begin()
    done, failures, count = execute(plan.graph.jobs.values(), open_workers)
    results = {
        "kind": folder.kind,
        "name": name,
        "groups": [summarize(group, done) for group in plan.groups],
        "failures": [{"job": job.label, "cause": cause} for job, cause in failures.items()],
        "settings": folder.settings,
        "versions": versions(),
    }
    shown = write_report(folder.path, results, tensorboard)
    jobs = {
        "jobs": len(plan.graph.jobs),
        "jobs_run": count,
        "jobs_left": len(plan.graph.jobs) - len(done),
    }
    folder.finish(jobs)
    return {**shown, **jobs, "out": str(folder.path)}


def _route(
    settings: Mapping[str, Any], learner: Any, methods: Sequence[Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    common = [
        n for t in (find_learner(learner)[1], TaskSettings, EvaluationSettings) for n in names(t)
    ]
    known = {name: names(method) for name, method in map(find_method, methods)}
    shared: dict[str, Any] = {}
    per_method: dict[str, Any] = {}
    for key, value in settings.items():
        method, _, name = key.rpartition(".")
        takers = [method] if method else [each for each in known if name in known[each]]
        if key in common:
            shared[key] = value
        elif not takers:
            raise unknown("setting", key, {*common, *(n for each in known.values() for n in each)})
        else:
            for taker in takers:
                per_method.setdefault(taker, {})[name] = value
    return shared, per_method


def _recorded(plan: Plan) -> dict[str, Any]:
    """The description with every default filled in, as JSON."""
    described = asdict(plan.spec) | {
        "method_settings": {name: as_json(method) for name, method in plan.methods.items()},
        "learner_settings": {group.learner_name: group.learner_settings for group in plan.groups},
    }
    return json.loads(json.dumps(described, default=lambda x: getattr(x, "__name__", repr(x))))


def _check_extras(tensorboard: bool) -> None:
    if tensorboard:
        require("tensorboard", "tensorboard")
