"""The warnings that a piece of work logs, kept for its result."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Warnings(logging.Handler):
    """Keeps those of this thread, and still prints them where logging is not set up."""

    def __init__(self, prints: bool) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        self._thread, self._prints = threading.get_ident(), prints

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread and record.getMessage() not in self.messages:
            self.messages.append(record.getMessage())
            if self._prints and logging.lastResort:
                logging.lastResort.handle(record)


@contextmanager
def collecting_warnings(quiet: bool = False) -> Iterator[_Warnings]:
    logger = logging.getLogger("onlooker")
    logger.addHandler(handler := _Warnings(prints=not (quiet or logger.hasHandlers())))
    try:
        yield handler
    finally:
        logger.removeHandler(handler)
