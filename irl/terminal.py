"""What the command line shows: progress on standard error, results on standard output."""

import logging
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import Any

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn
from rich.table import Table

from .runtime import display


class _Messages(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self.shown:
            self.shown.add(text)
            # Through the bars' console, a line appears above them.
            console = bars.console if (bars := display.get()) else Console(stderr=True)
            prefix = "Warning: " * (record.levelno >= logging.WARNING)
            console.print(prefix + text, markup=False, highlight=False, soft_wrap=True)


class _Bars(Progress):
    """Where standard error is a file, a line at every quarter stands in for the bar."""

    def add_task(self, description: str, *arguments: Any, **options: Any) -> Any:
        return super().add_task(escape(description), *arguments, **options)

    def advance(self, task_id: Any, advance: float = 1) -> None:
        task = next(task for task in self.tasks if task.id == task_id)
        before = task.percentage // 25
        super().advance(task_id, advance)
        is_due = self.disable and task.percentage // 25 > before
        if is_due and ((task.elapsed or 0) > 2 or (task.finished and len(self.tasks) == 1)):
            self.console.print(f"{task.description}: {task.percentage:.0f}%", highlight=False)


@contextmanager
def showing_bars() -> Iterator[None]:
    """Progress bars on standard error, or in a notebook's cell."""
    console = Console(stderr=True)
    columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    bars = _Bars(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=2,
        disable=not (console.is_terminal or console.is_jupyter),
        redirect_stdout=False,
    )
    token = display.set(bars)
    try:
        with bars:
            yield
    finally:
        display.reset(token)


@contextmanager
def showing_messages(logger: logging.Logger) -> Iterator[set[str]]:
    """Yields the lines that have been shown."""
    handler = _Messages()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        # What a user's environment prints must not mix with the result.
        with redirect_stdout(sys.stderr):
            yield handler.shown
    finally:
        logger.removeHandler(handler)


def show_result(result: Mapping[str, Any], shown: Collection[str] = ()) -> None:
    """Without the warnings that were `shown` as they arose."""
    if "warnings" in result:
        shown = {*shown, *result.get("reasons", ())}
        result = {**result, "warnings": [line for line in result["warnings"] if line not in shown]}
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 120
    if "groups" in result:
        _show_comparison(console, result)
        return
    if "pairs" in result or "terminal_values" in result:
        _show_analysis(console, dict(result))
        return
    if "planned" in result:
        for job in result["planned"]:
            console.print(f"{'done ' if job['done'] else 'to do'}  {job['job']}", soft_wrap=True)
        console.print(f"{result['jobs_left']} of {result['jobs']} jobs are left to do.")
        return
    first = {name: result[name] for name in ("verdict", "reasons") if name in result}
    rest = {name: value for name, value in result.items() if name not in ("terms", "versions")}
    _show_fields(console, first | rest)
    if result.get("terms"):
        _show_terms(console, result["terms"])


def number(value: float | None) -> str:
    if value is None:
        return "-"
    size = abs(value)
    if size >= 1e7:
        return f"{value:.3g}"
    return f"{value:,.0f}" if size >= 100 else f"{value:.2f}" if size >= 0.1 else f"{value:.2g}"


def _show_fields(console: Console, fields: Mapping[str, Any], indent: str = "") -> None:
    fields = {name: value for name, value in fields.items() if value not in (None, [], {})}
    width = max(map(len, fields), default=0)
    for name, value in fields.items():
        if isinstance(value, Mapping):
            console.print(f"{indent}{name}")
            _show_fields(console, value, indent + "  ")
        elif name in ("notes", "warnings", "reasons"):
            for line in value:
                console.print(f"{indent}{name[:-1]:<{width}}  {line}", soft_wrap=True)
        elif isinstance(value, list) and isinstance(value[0], Mapping):
            for row in value:
                line = "; ".join(f"{key} {_text(item)}" for key, item in row.items())
                console.print(f"{indent}{name:<{width}}  {line}", soft_wrap=True)
        else:
            console.print(f"{indent}{name:<{width}}  {_text(value)}", soft_wrap=True)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:.6g}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _table(first: str, *others: str) -> Table:
    table = Table(first, box=None, pad_edge=False)
    for header in others:
        table.add_column(header, justify="right")
    return table


def _span(interval: list[float] | None) -> str:
    return " to ".join(map(number, interval)) if interval else "-"


def _show_terms(console: Console, terms: list[dict[str, Any]]) -> None:
    table = _table("main terms", "weight", "95% interval", "share")
    for term in terms[:10]:
        weight, share = number(term["weight"]), f"{term['share']:.0%}"
        name = term.get("label", term["name"])
        if centre := term.get("centre"):
            name = f"{name} {'−' if centre > 0 else '+'} {number(abs(centre))}"
        table.add_row(name, weight, _span(term["interval"]), share)
    console.print("", table)


def _show_analysis(console: Console, result: dict[str, Any]) -> None:
    from .reports.analysis import sections_of  # which imports this module
    from .reports.exhibits import Chart

    for section in sections_of(result):
        for each in (x for x in section.exhibits if not isinstance(x, Chart)):
            table = Table(box=None, pad_edge=False)
            for header, is_text in zip(each.header, each.is_text, strict=True):
                table.add_column(header, justify="left" if is_text else "right", overflow="fold")
            for row in each.texts():
                table.add_row(*row)
            console.print(each.title, style="bold")
            console.print(table, "")
        if not any(isinstance(each, Chart) for each in section.exhibits):
            for line in section.text:
                console.print(line, end="\n\n", soft_wrap=True)
    if "report" in result:
        console.print(f"Report: {result['report']}", soft_wrap=True)


def _show_comparison(console: Console, result: Mapping[str, Any]) -> None:
    for group in result["groups"]:
        distance = [group["distance_kind"]] if group["distance_kind"] else []
        shares = ["share of oracle"] * any("share_of_oracle" in row for row in group["agents"])
        of_expert = group.get("watched") == "expert"
        last = ["score", "normalised"] if of_expert else ["gap closed"]
        table = _table("agent", "return", "95% interval", "length", *distance, *shares, *last)
        for row in group["agents"]:
            gap = row["gap_closed"]
            closed = f"{gap['mean']:.2f}" if gap else "undefined" * (row["role"] == "observer")
            scores = [number(row.get(name)) for name in ("score", "normalized_score")]
            table.add_row(
                row.get("label", row["name"]),
                number(row["mean_return"]),
                _span(row["return_interval"]),
                number(row["mean_length"]).removesuffix(".00"),
                *[number(row["mean_distance"]) for _ in distance],
                *[number(row.get("share_of_oracle")) for _ in shares],
                *(scores if of_expert else [closed]),
            )
        console.print(group["title"], style="bold")
        trust = [line for line in group["verdict"] if line.startswith("The reward of ")]
        for line in trust:
            console.print(line, soft_wrap=True)
        console.print(table)
        findings = [
            f"{row['name']}: {line}"
            for row in group["agents"]
            for line in (row["in_words"], *row["warnings"])
            if line and not any(each.endswith(re.sub(r"^Seed \d+: ", "", line)) for each in trust)
        ]
        console.print("", *findings, *group["verdict"][len(trust) :], "", sep="\n", soft_wrap=True)
    for failure in result["failures"]:
        console.print(f"Failed: {failure['job']}: {failure['cause']}", soft_wrap=True)
    console.print(f"Report: {result['report']}", soft_wrap=True)
