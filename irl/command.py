"""What every public command does around its work: progress, warnings and a full disk."""

import errno
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any, ParamSpec

import yaml

from ..errors import OnlookerError
from .runtime import display
from .warning_log import collecting_warnings

Arguments = ParamSpec("Arguments")
Result = dict[str, Any]

_CANNOT_WRITE = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT, errno.EROFS)


class Results(dict[str, Any]):
    """A dict that Jupyter shows as tables and plots."""

    def to_dataframe(self) -> Any:
        """Its main table for pandas: scores, pairs, inputs or terms, or else the training's log."""
        from .reports.notebook import result_frame

        return result_frame(self)

    def _repr_html_(self) -> str:
        from .reports.notebook import result_html

        return result_html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # so that a pickle opens without Onlooker


for _dumper in (yaml.SafeDumper, yaml.Dumper):  # which know a dict, and none of its subclasses
    _dumper.add_representer(Results, _dumper.represent_dict)


class WriteError(OnlookerError, OSError):
    """The disk is full or read-only."""


def command(function: Callable[Arguments, Result]) -> Callable[Arguments, Results]:
    """What the function logs as a warning is also among its result's `warnings`."""

    @wraps(function)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> Results:
        with collecting_warnings() as handler, ExitStack() as stack:
            if options.get("progress") and display.get() is None:
                from .terminal import showing_bars

                stack.enter_context(showing_bars())
            try:
                result = function(*arguments, **options)
            except OSError as error:
                if error.errno not in _CANNOT_WRITE or isinstance(error, WriteError):
                    raise
                raise _write_error(error) from error
        if handler.messages:
            result["warnings"] = list(dict.fromkeys(handler.messages + result.get("warnings", [])))
        return Results(result)

    return run


def _write_error(cause: OSError) -> WriteError:
    place = f" ({cause.filename})" if cause.filename else ""
    error = WriteError(f"{cause.strerror}{place}. Check the path, its permissions and free space.")
    error.errno = cause.errno
    return error
