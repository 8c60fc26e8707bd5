"""The `onlooker` command: parse, call the public API, print."""

import io
import json
import logging
import os
import sys
from collections.abc import Callable
from typing import Any

import click

from .errors import OnlookerError

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _pairs(_context: Any, _option: Any, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"{value!r} is not of the form NAME=VALUE.")
    return {name.strip(): text.strip() for name, text in (value.split("=", 1) for value in values)}


def _together(*decorators: Decorator) -> Decorator:
    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _flag(name: str, text: str) -> Decorator:
    return click.option(name, is_flag=True, help=text)


out = click.option("--out", required=True, metavar="DIR", help="The folder to write.")
learner = click.option(
    "--learner", metavar="NAME", help="The RL algorithm, or module:Class.  [default: ppo]"
)
features = click.option(
    "--features", metavar="NAME", help="generic, another built-in name, or module:function."
)
task = click.option("--task", metavar="TASK", help="The task that the demos come from.")
steps = click.option("--steps", type=int, help="Rounded up to whole stages.  [default: 20 stages]")
episodes = click.option("--episodes", type=int, help="How many episodes to run.  [default: 20]")
stochastic = _flag("--stochastic", "Sample actions instead of taking the deterministic ones.")
seed = click.option("--seed", type=int, help="[default: 0]")
threads = click.option("--threads", type=int, help="Cores to use.  [default: all]")
device = click.option("--device", metavar="NAME", help="cpu or cuda.  [default: cpu]")
resume = _flag("--resume", "Continue the work in --out.")
force = _flag("--force", "Replace earlier output.")
trust_pickle = _flag("--trust-pickle", "Read pickled parts, which can run code.")
network = click.option(
    "--network",
    multiple=True,
    metavar="MODULE:CLASS",
    help="The class of a stored network of your own. May be repeated.",
)
progress = click.option(
    "--progress/--no-progress", default=True, help="Show progress bars.  [default: on]"
)
tensorboard = _flag("--tensorboard", "Also write TensorBoard logs.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
settings = click.option(
    "--set", "settings", multiple=True, callback=_pairs, metavar="NAME=VALUE", help="Any setting."
)
training = _together(steps, seed, threads, device, resume, force, progress, settings, as_json)


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        # A console that lacks a character, as cp1252 lacks ‖, shows ? in its place.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")
        return super().main(*arguments, **options)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="onlooker")
def main() -> None:
    """Watch an agent while it learns, recover its reward, and train a new agent on it.

    A TASK is a Gymnasium id, module:EnvId, module:function, envpool:ID or atari:Game. A POLICY is a
    folder, a Stable-Baselines3 zip or module:function.
    """


@main.command()
@click.argument("task")
@_together(out, learner, features)
@click.option("--method", "methods", multiple=True, metavar="NAME", help="May be repeated.")
@_together(episodes, tensorboard, training)
def run(**options: Any) -> None:
    """All four steps, with the oracle, the controls and a report."""
    _call("run", options)


@main.command()
@click.argument("task")
@_together(out, learner, features)
@click.option("--policy", metavar="POLICY", help="Record this finished policy as expert data.")
@_together(episodes, stochastic, network, trust_pickle, tensorboard, training)
def record(**options: Any) -> None:
    """Record an agent while it learns, or a finished policy."""
    _call("record", options)


@main.command()
@click.argument("demos")
@out
@click.option("--method", metavar="NAME", help="See `onlooker list`.")
@click.option("--expert", metavar="POLICY", help="The expert policy that dagger queries.")
@click.option("--steps", type=int, help="In the simulator.  [default: the method's own]")
@_together(features, task, network, seed, threads, device, resume, force, trust_pickle)
@_together(tensorboard, progress, settings, as_json)
def recover(**options: Any) -> None:
    """Recover a reward and a clone from demos.

    With --task, fresh agents check the reward and help to repair it. That takes up to eight times
    the demos' steps; --set check=false turns it off.
    """
    _call("recover", options)


@main.command()
@click.argument("reward")
@click.option("--demos", required=True, metavar="DEMOS", help="What the reward should explain.")
@click.option("--task", metavar="TASK", help="Train a fresh agent on the reward in this task.")
@click.option("--out", metavar="DIR", help="Store the verdict in this folder.")
@_together(features, network, seed, threads, resume, force, progress, settings, as_json)
def check(**options: Any) -> None:
    """Say whether a reward can be trusted, without the true one."""
    _call("check", options)


analysis = _together(
    click.option("--demos", required=True, metavar="DEMOS", help="The steps to look at."),
    click.option("--out", metavar="DIR", help="Write a page, tables and figures to this folder."),
    *(task, features, network, seed, force, progress, settings, as_json),
)


@main.command()
@click.argument("rewards", nargs=-1, required=True)
@analysis
def compare(**options: Any) -> None:
    """Measure how far apart rewards are. The demos' own is called true."""
    _call("compare", options, options.pop("rewards"))


@main.command()
@click.argument("reward")
@analysis
def explain(**options: Any) -> None:
    """Show which inputs a reward depends on, and how."""
    _call("explain", options)


@main.command()
@click.argument("task")
@out
@click.option(
    "--reward",
    metavar="REWARD",
    help="A folder, module:function, true or constant.  [default: true]",
)
@click.option("--init", metavar="POLICY", help="Start from this policy, such as a clone.")
@_together(learner, features, network, trust_pickle, tensorboard, training)
def train(**options: Any) -> None:
    """Train an agent on a recovered, true or constant reward."""
    _call("train", options)


@main.command()
@click.argument("task")
@click.argument("policy")
@click.option("--expert", metavar="POLICY|DEMOS", help="Score the policy against this expert.")
@click.option(
    "--video", metavar="FILE", help="Record a video of the policy beside the expert (.mp4, .gif)."
)
@_flag("--render", "Show the policy's episodes live, in the task's own window.")
@_together(episodes, stochastic, network, seed, threads, force, trust_pickle)
@_together(progress, settings, as_json)
def evaluate(**options: Any) -> None:
    """Score a policy by its true return."""
    _call("evaluate", options)


@main.command()
@click.argument("demos")
@out
@click.option("--method", required=True, metavar="NAME", help="Such as td3-bc, iql, bopah or bc.")
@click.option("--reward", metavar="DIR", help="Label the demos with this recovered reward.")
@click.option("--task", metavar="TASK", help="Evaluate on this task while training.")
@click.option("--steps", type=int, help="Gradient steps.  [default: 30000]")
@_together(features, network, seed, threads, device, resume, force)
@_together(tensorboard, progress, settings, as_json)
def offline(**options: Any) -> None:
    """Improve on demos with no simulator."""
    _call("offline", options)


@main.command()
@click.argument("policy")
@click.option("--demos", required=True, metavar="DEMOS", help="The log to estimate from.")
@click.option("--reward", metavar="DIR", help="Label the demos with this recovered reward.")
@_together(task, features, stochastic, network, seed, device, trust_pickle)
@_together(progress, settings, as_json)
def estimate(**options: Any) -> None:
    """Estimate a policy's return from a log alone, and compare it with the log's clone."""
    _call("estimate", options)


@main.command()
@click.argument("path")
@_together(task, trust_pickle, settings, as_json)
def inspect(**options: Any) -> None:
    """Describe demos, a reward or a policy."""
    _call("inspect", options)


@main.command("import")
@click.argument("source")
@_together(out, task, resume, force, settings, as_json)
def import_demos(**options: Any) -> None:
    """Convert demos in any format to an Onlooker folder."""
    _call("import_demos", options)


@main.command()
@click.argument("path")
@click.option(
    "--format",
    required=True,
    metavar="NAME",
    help="Demos: minari, d4rl, npz, csv, mp4, gif. A policy: sb3, onnx. A reward: onnx.",
)
@click.option("--out", required=True, metavar="TARGET", help="The file, or Minari's folder.")
@click.option("--task", metavar="TASK", help="Take the spaces from this task.")
@_together(network, force, trust_pickle, settings, as_json)
def export(**options: Any) -> None:
    """Write demos, a policy or a reward for other tools."""
    _call("export", options)


@main.command()
@click.argument("file")
@out
@click.option("--workers", type=int, help="Processes of the local cluster.  [default: one a core]")
@click.option("--scheduler", metavar="ADDRESS", help="Use a Dask cluster that you started.")
@click.option("--threads", type=int, help="Cores for each job.  [default: 1]")
@_flag("--resume", "Continue the work in --out, as a study does anyway.")
@_flag("--dry-run", "Show the jobs and which are done, and do none.")
@_together(device, force, tensorboard, trust_pickle, network, progress, as_json)
def study(**options: Any) -> None:
    """Run tasks × learners × methods × seeds, and any sweep, from a TOML file."""
    _call("study", options)


@main.command()
@click.argument("folder", metavar="DIR")
@_flag("--paper", "Also write every table as LaTeX and CSV, and every figure as PDF and SVG.")
@_together(tensorboard, as_json)
def report(**options: Any) -> None:
    """Write the page and tables of a run, study or offline training again."""
    _call("report", options)


@main.command("list")
@as_json
def list_names(**options: Any) -> None:
    """List the learners, methods, features and formats."""
    _call("list", options)


def _call(name: str, options: dict[str, Any], *arguments: Any) -> None:
    """Call the public function `name`. Options that were not given keep its defaults."""
    wants_json = options.pop("as_json")
    given = {key: value for key, value in options.items() if value is not None and value != ()}
    if given.get("threads", 0) > 0:
        # The libraries size their thread pools as they are imported.
        for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
            os.environ[variable] = str(given["threads"])
    # As with `python -m`, module:name finds the user's files in the working folder.
    sys.path.append(os.getcwd())  # noqa: PTH109

    from .irl.processes import entry_point
    from .irl.terminal import show_result, showing_messages

    try:
        with showing_messages(logging.getLogger(__package__)) as shown:
            result = entry_point(__package__, name)(*arguments, **given)
    except OnlookerError as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        raise click.ClickException(
            f"{error.strerror or error}{place}. Check the path, its permissions and free space."
        ) from None
    except MemoryError:
        raise click.ClickException("Out of memory. Use less data or smaller settings.") from None
    except KeyboardInterrupt:
        hint = " Finished work is kept: --resume does the rest." if "resume" in options else ""
        click.echo(f"Interrupted.{hint}", err=True)
        sys.exit(130)
    if wants_json:
        click.echo(json.dumps(result, allow_nan=False))
    else:
        show_result(result, shown)
    if result.get("failures"):
        raise click.ClickException(
            f"{len(result['failures'])} failed. Fix the causes above and add --resume, "
            "or --force for a `run` whose settings change."
        )
