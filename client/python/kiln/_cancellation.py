"""Ending a long call into the library, from another thread or by Ctrl-C."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from ctypes import c_void_p
from typing import TypeVar

from kiln._library import Handle, call

Progress = Callable[[int, int], object]
_Result = TypeVar("_Result")

# A signal that another thread receives does not end the main thread's wait.
_SIGNAL_POLL_SECONDS = 0.1


class _Flag(Handle):
    """The kiln_cancel of one call."""

    def __init__(self) -> None:
        super().__init__("cancel", c_void_p(call("cancel_new", c_void_p)))

    def set(self) -> None:
        call("cancel_set", None, self._pointer)


class Cancellation:
    """Ends the loads that were given it, from any thread."""

    def __init__(self) -> None:
        self._is_cancelled = False
        self._flags: list[_Flag] = []

    def cancel(self) -> None:
        self._is_cancelled = True
        for flag in self._flags.copy():
            flag.set()


def run_interruptibly(
    work: Callable[[c_void_p, Progress], _Result], cancellation: Cancellation, on_progress: Progress
) -> _Result:
    """Calls `work` with a kiln_cancel and a function for progress, on a thread of its own.

    Python handles no signal during a call into C, and drops what a callback from C raises. So this
    thread waits in Python and calls `on_progress`, and whatever is raised here cancels the work.
    """
    flag = _Flag()
    reports: queue.SimpleQueue[tuple[int, int] | None] = queue.SimpleQueue()
    # One for each report: whether this thread still listens.
    answers: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def report(done: int, total: int) -> None:
        reports.put((done, total))
        if not answers.get():
            answers.put(False)

    result: Future[_Result] = Future()

    def serve() -> None:
        try:
            result.set_result(work(flag._pointer, report))
        except Exception as error:
            result.set_exception(error)
        finally:
            reports.put(None)

    worker = threading.Thread(target=serve)
    cancellation._flags.append(flag)
    try:
        if cancellation._is_cancelled:
            flag.set()
        worker.start()
        while (progress := _take(reports)) is not None:
            on_progress(*progress)
            answers.put(True)
    finally:
        flag.set()
        answers.put(False)
        cancellation._flags.remove(flag)
        if worker.is_alive():
            worker.join()
    return result.result()


def _take(items: "queue.SimpleQueue[_Result]") -> _Result:
    while True:
        try:
            return items.get(timeout=_SIGNAL_POLL_SECONDS)
        except queue.Empty:
            continue
