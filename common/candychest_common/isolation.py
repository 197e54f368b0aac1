"""Calls in a worker process with limits on CPU time and memory, for native code that runs on untrusted input.

The worker enforces the limits itself, so they also hold after its parent is killed. It is a plain subprocess,
because a Dask worker is a daemon process, in which multiprocessing cannot start a child.
"""

import faulthandler
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, cast

IDLE_TIMEOUT_S = 5
POLL_INTERVAL_S = 0.005
# A call that holds the GIL blocks the watchdog thread. It ends after this multiple of `max_cpu_s`.
WALL_TIME_FACTOR = 10
_CPU_EXIT_STATUS, _MEMORY_EXIT_STATUS = 70, 71


class ResourceLimits(NamedTuple):
    """The limits of one call. The worker's start-up and the import of the function's module do not count."""

    max_cpu_s: float
    max_memory_bytes: float


class ResourceLimitError(Exception):
    """The call exceeded a limit or crashed. The message is a predicate, such as "crashes the process"."""


class _Worker:
    """One reusable process, which starts on demand and ends after `IDLE_TIMEOUT_S` without a call."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        self._idle_timer: threading.Timer | None = None

    def call(self, function: Callable[[], object], limits: ResourceLimits) -> tuple[object, float]:
        with self._lock:
            if self._idle_timer:
                self._idle_timer.cancel()
            process = self._process = self._process or subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as worker; worker.serve_calls()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            assert process.stdin and process.stdout
            try:
                pickle.dump((function, limits), process.stdin)
                process.stdin.flush()
                reply = pickle.load(process.stdout)
            except EOFError, OSError, pickle.UnpicklingError:
                raise ResourceLimitError(_describe_exit(self.stop(), limits)) from None
            except BaseException:  # after Ctrl+C, the pending reply would answer the next call
                process.kill()
                self.stop()
                raise
            self._idle_timer = threading.Timer(IDLE_TIMEOUT_S, self.stop)
            self._idle_timer.daemon = True
            self._idle_timer.start()
            return reply

    def stop(self) -> int | None:
        """Close the worker's input, which ends it, and return its exit status."""
        with self._lock:
            process, self._process = self._process, None
            if process is None:
                return None
            with suppress(OSError), process:
                pass
            return process.returncode


_WORKER = _Worker()


def call_with_limits[Result](function: Callable[[], Result], limits: ResourceLimits) -> tuple[Result, float]:
    """Return the result of the picklable `function`, and its CPU time in seconds. Its errors are raised."""
    result, cpu_s = _WORKER.call(function, limits)
    if isinstance(result, Exception):
        raise result
    return cast("Result", result), cpu_s


def serve_calls() -> None:
    """Run the worker's loop until its input is closed."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # libraries print to stdout
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        function, limits = pickle.load(sys.stdin.buffer)
        pickle.dump(_call_under_watchdog(function, limits), replies)
        replies.flush()


def _call_under_watchdog(function: Callable[[], object], limits: ResourceLimits) -> tuple[object, float]:
    import psutil

    process, finished = psutil.Process(), threading.Event()
    start_s, start_bytes = time.process_time(), process.memory_info().rss

    def enforce_limits() -> None:
        while not finished.wait(POLL_INTERVAL_S):
            if process.memory_info().rss - start_bytes > limits.max_memory_bytes:
                os._exit(_MEMORY_EXIT_STATUS)
            if time.process_time() - start_s > limits.max_cpu_s:
                os._exit(_CPU_EXIT_STATUS)

    threading.Thread(target=enforce_limits, daemon=True).start()
    faulthandler.dump_traceback_later(WALL_TIME_FACTOR * max(1, limits.max_cpu_s), exit=True)
    try:
        return function(), time.process_time() - start_s
    except MemoryError:
        os._exit(_MEMORY_EXIT_STATUS)
    except Exception as error:  # noqa: BLE001 (the parent raises it)
        return error, time.process_time() - start_s
    finally:
        finished.set()
        faulthandler.cancel_dump_traceback_later()


def _describe_exit(exit_status: int | None, limits: ResourceLimits) -> str:
    if exit_status == _CPU_EXIT_STATUS:
        return f"takes more than the limit of {limits.max_cpu_s:.2g} s of CPU time"
    if exit_status == _MEMORY_EXIT_STATUS:
        return f"needs more than the limit of {limits.max_memory_bytes / 1e9:.2g} GB of memory"
    return f"crashes or blocks the process (exit status {exit_status})"
