"""Progress reporting for long tasks: a tqdm bar on stderr, unless a callback is installed."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

# Called with a task's label, the amount completed, and the total (None if unknown).
type ProgressCallback = Callable[[str, float, float | None], object]
# Adds its argument to the amount completed.
type AdvanceFunction = Callable[[float], object]

# tqdm's default lock is a multiprocessing one, which starts a second interpreter as its resource tracker.
_BAR_LOCK = threading.RLock()
_progress_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


@contextmanager
def use_progress_callback(callback: ProgressCallback) -> Iterator[None]:
    """Report the progress of tasks that start in this thread to `callback`, instead of stderr.

    `callback` is called when a task starts, and on every advance. It must do its own rate limiting.
    """
    with _progress_callback.set(callback):
        yield


def show_progress(label: str, total: float | None) -> AbstractContextManager[AdvanceFunction]:
    """Return a context manager that reports one task's progress. Tasks may nest."""
    callback = _progress_callback.get()
    return _report_to_callback(callback, label, total) if callback else _show_progress_bar(label, total)


def track_progress[Item](items: Iterable[Item], label: str, total: int | None) -> Iterator[Item]:
    """Yield `items`, advancing the progress by one after each."""
    with show_progress(label, total) as advance:
        for item in items:
            yield item
            advance(1)


@contextmanager
def _report_to_callback(
    callback: ProgressCallback, label: str, total: float | None
) -> Iterator[AdvanceFunction]:
    completed = 0.0

    def advance(amount: float) -> None:
        nonlocal completed
        completed += amount
        callback(label, completed, total)

    advance(0)
    yield advance


@contextmanager
def _show_progress_bar(label: str, total: float | None) -> Iterator[AdvanceFunction]:
    """Draw a bar on stderr after a delay, so that a short task prints nothing."""
    from tqdm import tqdm

    tqdm.set_lock(_BAR_LOCK)
    is_terminal = sys.stderr.isatty()
    with tqdm(
        desc=label,
        total=total,
        leave=False,
        position=None if is_terminal else 0,  # nested bars would write cursor escape codes to a log file
        delay=0.5 if is_terminal else 2,
        mininterval=0.1 if is_terminal else 5,
        bar_format="{desc} {percentage:3.0f}% |{bar}| {elapsed}<{remaining}" if total else "{desc} {elapsed}",
    ) as bar:
        yield bar.update
