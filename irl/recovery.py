"""`recover`: hand demos to a method, without their rewards, and store what it finds."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..demos.demos import Demos
from ..demos.files import PathLike, write_json
from ..demos.folders import OutputFolder, claim
from ..demos.layout import Layout
from ..demos.load import ReadSettings
from ..errors import OnlookerError
from ..features import FEATURE_MAPS, GENERIC
from .checks.fresh_agents import AGENTS_FILE
from .checks.settings import CheckSettings, split_settings
from .checks.verdict import Check, without_a_target
from .command import command
from .envs.task import Task, TaskSettings, TaskSource
from .feature_choice import (
    Features,
    features_in_simulation,
    features_name,
    warn_of_feature_gaps,
    with_features,
)
from .fingerprints import code_of, demos_record, model_digest, objects_as_given
from .labels import PAGE_FILE, SEGMENTS_FILE
from .later_settings import later_settings
from .learners.training import CHECKPOINT_FILE, LOG_FILE, EvaluationSettings
from .live_log import FIT_FILE, Callback, LiveLog
from .loading import Network, PolicySource, name_of, open_demos, open_policy, open_task, paths_of
from .methods import DEFAULT_METHOD, find_method
from .methods.base import Method, Needs, Recovery, SimulationLog, Simulator, staged
from .methods.from_expert.bc import BC
from .methods.from_learner.matching import GradientMatching
from .methods.from_learner.natgrad import NatGrad
from .methods.from_learner.suitability import learner_warnings
from .models.policy_files import POLICY_FILE, write_policy
from .models.reward_files import REWARD_FILE, write_reward
from .runtime import Runtime, limit_threads
from .scoring.agreement import reward_agreement
from .scoring.episodes import beside_demos, policy_warnings
from .scoring.heat_map import heat_map
from .scoring.returns import scorer
from .settings import as_json, changed, check_count, configure, names, warn_unused

FIGURES_FILE = "figures.json"
_BEFORE_CHECKS = {
    "verdict": "unchecked",
    "reasons": ["An earlier release recovered this reward. Check it with `onlooker check`."],
}

log = logging.getLogger(__name__)


@command
@objects_as_given
def recover(
    demos: PathLike | Demos,
    out: PathLike,
    *,
    method: str | Method | type[Method] | None = None,
    features: Features = None,
    task: TaskSource | None = None,
    expert: PolicySource | None = None,
    network: Network = None,
    steps: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    resume: bool = False,
    force: bool = False,
    trust_pickle: bool = False,
    tensorboard: bool = False,
    callback: Callback | None = None,
    progress: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Recover a reward and a clone from `demos`. The method never sees their true rewards.

    The default method is natgrad, or bc for one stage that is not a long, unmarked log. A method
    that needs a simulator steps `task` for `steps`, and dagger asks `expert`.

    A reward comes with a `verdict` and `reasons`, as from `check`. With a `task`, fresh agents try
    it, and choose among natgrad's rewards. `resume` keeps a finished recovery, and of an unfinished
    one those agents and the method's own training.

    Args:
        demos: A path in any format that we read, or `Demos`.
        out: The folder to write.
        method: A name from `list()`, `module:Class`, or a method of your own.
        features: A built-in name, "generic", or a function from steps to named features. By default
            those in the demos.
        task: The simulator, for the check and for methods that need one.
        expert: The policy that dagger asks.
        network: The class of a stored network of your own, or a list of such classes.
        steps: The method's budget in the simulator. By default its own.
        seed: Of all random numbers.
        threads: How many cores to use. By default all.
        device: Where torch trains: "cpu" or "cuda".
        resume: Continue the work in `out`.
        force: Replace earlier work in `out`.
        trust_pickle: Read the pickled parts of a Stable-Baselines3 model, which can run code.
        tensorboard: Also write the log as TensorBoard events.
        callback: A function that is given each row of the log, as a dict of numbers.
        progress: Show progress bars.
        settings: Of the method, the check, the task, and for reading the demos.

    Returns:
        The "verdict" and its "reasons", and what the method reports, such as a formula's "terms".
    """
    runtime = Runtime.checked(seed, threads, device)
    live = LiveLog(tensorboard, callback)
    if network and expert is None:
        raise OnlookerError(
            "--network names the class of a stored --expert. To train a network of your own, use "
            "the setting reward_net or policy_net."
        )
    candidates = [find_method(each) for each in ([method] if method else [DEFAULT_METHOD, "bc"])]
    candidates[0][1].needs.check_access(candidates[0][0], task=task, expert=expert, steps=steps)
    budget = {} if steps is None else {"steps": check_count("steps", steps)}
    of_check, settings = split_settings(settings, candidates[0][1])
    (checking,) = configure(of_check, CheckSettings)
    *configured, reading, task_settings, evaluation, _ = configure(
        {**settings, **budget},
        *(each for _, each in candidates),
        ReadSettings,
        TaskSettings,
        EvaluationSettings,
        checking,  # so that a misspelt name gets its hint
    )
    if "stage_steps" in names(configured[0]):  # which then means the method's own stages
        reading = replace(reading, stage_steps=None)
    played = open_task(task, task_settings)
    data = staged(open_demos(demos, played, reading), configured[0].needs)
    choice = 0 if data.stages > 1 else -1
    name, chosen = candidates[choice][0], configured[choice]
    configure(settings, chosen, reading, task_settings, evaluation)  # none may be the other's alone
    if name != candidates[0][0]:
        log.warning(
            "One stage shows no learning to recover a reward from, so it is only cloned. "
            "For a reward, use --method airl with --task."
        )
    needs = chosen.needs
    simulates = played is not None and (needs.simulator or needs.labels)
    needs.check(name, data.stages, data)
    _warn_of_idle_options(name, chosen, features, runtime, evaluation, simulates)
    makes_reward = getattr(chosen, "makes_reward", True)
    if not makes_reward or needs.labels or (played is None and checking.check):
        warn_unused(
            checking, None, "without --task" if makes_reward and not needs.labels else f"on {name}"
        )
    data = with_features(data, features)
    if needs.features:
        warn_of_feature_gaps(data)
    asked = computed = None
    if played is not None and simulates:
        asked = None if expert is None else open_policy(expert, played, trust_pickle, network)
        computed = features_in_simulation(data, features, played) if needs.features else None
    elif played and makes_reward and checking.check and _can_compute(data, features):
        computed = features_in_simulation(data, features, played)
    made_by = {
        "demos": name_of(demos),
        **demos_record(data),
        "task": data.task if played is None else played.name,
        "task_settings": as_json(task_settings if played is None else played.settings),
        "expert": name_of(expert),
        "expert_checksum": model_digest(asked, expert),
        "method": name,
        "method_settings": as_json(chosen),
        "check_settings": as_json(checking),
        "reading_settings": as_json(reading),
        "features": features_name(data) if needs.features else None,
        "seed": runtime.seed,
        "code": code_of(played, chosen, features),
    }
    if needs.labels:
        chosen.check_comparisons(data)
        made_by["comparisons_checksum"] = chosen.input_digest
    scratch = [*[CHECKPOINT_FILE] * (simulates or needs.labels), *[PAGE_FILE] * needs.labels]
    files = [POLICY_FILE, FIGURES_FILE, *[LOG_FILE] * simulates, *scratch]
    files += [FIT_FILE, *live.files, *[SEGMENTS_FILE] * needs.labels]
    with claim(
        out,
        "recovery",
        made_by,
        files + [REWARD_FILE, AGENTS_FILE] * makes_reward,
        force=force,
        resume=resume,
        may_change=(),
        inputs=paths_of(demos, data, expert),
        later_settings=later_settings(f"method {name}", chosen)
        + changed(reading)
        + changed(checking),
    ) as folder:
        if folder.earlier_result:
            unchecked = _BEFORE_CHECKS if folder.earlier_result.get("has_reward") else {}
            return {**unchecked, **folder.earlier_result, "out": str(out)}
        simulator = []
        if played is not None and simulates:
            folder.begin()  # so that its log can be read while it trains
            evaluate = scorer(played, evaluation.n_eval_episodes, runtime)
            logger = SimulationLog(folder.path, evaluation.eval_freq, evaluate)
            parts: dict[str, Any] = {"features": computed, "expert": asked, "log": logger}
            parts |= {"runtime": runtime, "_folder": folder.path}
            simulator.append(Simulator(task=played.unpaid(), **parts))
        unrewarded = replace(data, rewards=None, sources=())
        matching = chosen if isinstance(chosen, GradientMatching) else GradientMatching()
        with limit_threads(runtime.threads), live.writing_to(folder):
            is_natgrad = getattr(type(chosen), "fit", None) is NatGrad.fit
            has_formulas = is_natgrad and Layout.of(data.observation_space).is_plain
            evidence = chosen.measure(unrewarded, runtime) if has_formulas else None
            given = [*_labeller(needs, data, played, folder), *simulator]
            found = evidence.best() if evidence else chosen.fit(unrewarded, runtime, *given)
            found = _with_clone(name, found, unrewarded, runtime)
            if played and found.reward and checking.check:
                folder.begin()  # so that its fresh agents can be resumed from
            on_cpu = replace(runtime, device="cpu")
            taken = chosen.steps if simulator and _extends_ours(chosen) else 0
            checker = Check(
                unrewarded, played, computed, checking, on_cpu, folder.path, matching, taken
            )
            if needs.labels:
                verdict = without_a_target(found)
            else:
                found, verdict = checker.of_recovery(found, evidence)
            episodes = {}
            if played and simulator and found.clone:
                episodes = beside_demos(played.unpaid(), found.clone, data, runtime)
            agreement = reward_agreement(data, found.reward) if found.reward else {}
            drawn = {
                "segments": agreement.get("segments"),
                "heat_map": found.reward and heat_map(data, found.reward),
            }
        doubts = verdict.pop("warnings", found.summary.get("warnings", []))
        if episodes and not needs.labels:
            doubts = [*doubts, *policy_warnings(episodes)]
        result = {
            **verdict,
            **{key: made_by[key] for key in ("method", "task", "features")},
            "steps": data.steps,
            "stages": data.stages,
            "has_reward": found.reward is not None,
            **{key: value for key, value in found.summary.items() if key not in verdict},
            **episodes,
            "segment_correlation": agreement.get("correlation"),
            "notes": [*data.notes, *found.summary.get("notes", [])],
            "warnings": [*doubts, *learner_warnings(name, data.learner)],
        }
        assert found.clone is not None
        if found.reward and REWARD_FILE not in folder.files:
            folder.files.append(REWARD_FILE)
        folder.begin()
        if found.reward:
            write_reward(found.reward, folder.path, data.origin)
        write_policy(
            found.clone, folder.path, played.origin if played and simulator else data.origin
        )
        write_json(folder.path / FIGURES_FILE, drawn)
        live.save()
        for name in (AGENTS_FILE, *scratch):
            (folder.path / name).unlink(missing_ok=True)
        folder.finish(result)
    return {**result, "out": str(out)}


def _labeller(needs: Needs, demos: Demos, task: Task | None, folder: OutputFolder) -> list[Any]:
    """It stands in for a person, and so has the true rewards."""
    if not needs.labels:
        return []
    from .labels.labellers import Labeller  # which imports what draws its page

    folder.begin()
    labeller = Labeller(demos, task)
    labeller.folder = folder
    return [labeller]


def _extends_ours(method: Any) -> bool:
    """Then its `steps` are those that it takes in the simulator."""
    return any(each.__module__.startswith(f"{__package__}.") for each in type(method).__mro__)


def _can_compute(demos: Demos, features: Features) -> bool:
    return features is not None or demos.feature_map in FEATURE_MAPS


def _with_clone(name: str, found: object, demos: Demos, runtime: Runtime) -> Recovery:
    """`bc`'s, if the method gives none."""
    if not isinstance(found, Recovery):
        raise OnlookerError(f"{name}.fit returned {name_of(found)}. Return an onlooker.Recovery.")
    if found.clone is not None:
        return found
    return replace(found, clone=BC().clone(demos, replace(runtime, device="cpu")))


def _warn_of_idle_options(
    name: str,
    method: Any,
    features: Features,
    runtime: Runtime,
    evaluation: EvaluationSettings,
    simulates: bool,
) -> None:
    if runtime.device != "cpu" and not getattr(method, "uses_device", True):
        log.warning("%s runs on the CPU alone, so --device has no effect.", name)
    is_built_in = ":" not in name
    if features not in (None, GENERIC) and is_built_in and not method.needs.features:
        log.warning("%s reads no features, so --features has no effect.", name)
    if not simulates:
        warn_unused(evaluation, None, f"on {name}, which uses no simulator")
    elif not evaluation.eval_freq:
        warn_unused(evaluation, None, "without eval_freq")
