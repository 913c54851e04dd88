"""Messages and progress. Messages go through the `eegboard` logger, which writes to standard error by default."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from eegboard._utils.markdown import sanitize_line

LOG_INTERVAL_SECONDS = 10

console = Console(stderr=True, markup=False, highlight=False, emoji=False)
logger = logging.getLogger("eegboard")


class _ConsoleHandler(logging.Handler):
    """Prints through `console`, so that a message does not overwrite a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        if not logging.getLogger().handlers:  # otherwise the application's handlers show the message
            console.print(self.format(record), soft_wrap=True)


def configure_logging() -> None:
    """Show messages of level INFO and above, unless the caller has set a level on the `eegboard` logger."""
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)
    if not logger.handlers:
        logger.addHandler(_ConsoleHandler())


@contextmanager
def track_progress(total: int, reused_count: int = 0) -> Iterator[Callable[[int, str], None]]:
    """Yield a function that takes a number of finished folds and the name of the current method.

    A terminal shows a bar, and a log gets a line at intervals.

    Parameters
    ----------
    total : int
        The number of folds to compute.
    reused_count : int
        The number of folds that were taken from the cache.
    """
    logger.info("Folds to compute: %d (%d reused)", total, reused_count)
    if logger.isEnabledFor(logging.INFO) and (console.is_interactive or console.is_jupyter):
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
        )
        with Progress(*columns, console=console, transient=True) as progress:
            task_id = progress.add_task("Folds", total=total)
            yield lambda fold_count, name: progress.update(task_id, advance=fold_count, description=sanitize_line(name))
        return
    finished_count = 0
    start_time = next_log_time = time.monotonic()

    def advance_progress(fold_count: int, method_name: str) -> None:
        nonlocal finished_count, next_log_time
        finished_count += fold_count
        if fold_count and (time.monotonic() >= next_log_time or finished_count == total):
            elapsed_seconds = time.monotonic() - start_time
            remaining_seconds = elapsed_seconds * (total - finished_count) / finished_count
            message = "Folds: %d/%d after %.0f s, about %.0f s left (%s)"
            logger.info(message, finished_count, total, elapsed_seconds, remaining_seconds, sanitize_line(method_name))
            next_log_time = time.monotonic() + LOG_INTERVAL_SECONDS

    yield advance_progress
