"""Running work in napari's thread workers, one job at a time, so that it can be watched and abandoned."""

import atexit
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from napari.qt.threading import FunctionWorker, WorkerBase, create_worker
from napari.utils.notifications import show_error
from qtpy.compat import isalive
from qtpy.QtCore import QObject, Signal

from napari_alssm.errors import InputError
from napari_alssm.progress import Progress

atexit.register(WorkerBase.await_workers)  # a worker that outlives Qt aborts the process


class Cancelled(Exception):
    """Raised in a job's thread when it reports after being stopped."""


def notify(error: InputError) -> None:
    """Show bad input in one line. napari shows only its start, so the file's folder is left out."""
    message = str(error)
    cuts = (n + 1 for n, letter in enumerate(message) if letter == os.sep and os.path.isdir(message[: n + 1]))  # noqa: PTH112
    show_error(message[max(cuts, default=0) :])


@contextmanager
def notifying() -> Iterator[None]:
    """Turn bad input into a one-line notification."""
    try:
        yield
    except InputError as error:
        notify(error)


class Job(QObject):
    """What the working thread holds: a way to reach the GUI's thread, and the request to stop."""

    posted = Signal(object)

    def __init__(self, title: str, on_progress: Callable[[Progress], None]) -> None:
        super().__init__()
        self.title, self.began, self.stop = title, time.monotonic(), threading.Event()
        self.abandoned = False
        self._on_progress = on_progress
        self.posted.connect(self._call)

    def post(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Call a function in the GUI's thread, unless the job has been abandoned by then."""
        if not self.abandoned:
            self.posted.emit(partial(deliver, function, *arguments))

    def report(self, progress: Progress) -> None:
        """The `progress` callback for the API. It ends the work if the job was stopped."""
        if self.stop.is_set():
            raise Cancelled
        self.inform(progress)

    def inform(self, progress: Progress) -> None:
        """The `progress` callback for work that watches `stop` itself."""
        self.post(self._on_progress, progress)

    def abandon(self) -> None:
        self.abandoned = True
        self.stop.set()

    def _call(self, function: Callable[[], Any]) -> None:
        if not self.abandoned:
            with notifying():
                function()


def deliver(function: Callable[..., Any], *arguments: Any) -> None:
    """Call a function, unless it is a method of a panel that has been closed since the job began."""
    owner = getattr(function, "__self__", None)
    if not isinstance(owner, QObject) or isalive(owner):
        function(*arguments)


class _Worker(FunctionWorker):
    on_quit: Callable[[], None]

    def quit(self) -> None:
        """napari calls this when its window closes."""
        self.on_quit()
        super().quit()


class Runner(QObject):
    """Runs one job at a time."""

    changed = Signal()
    progressed = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.job: Job | None = None

    @property
    def busy(self) -> bool:
        return self.job is not None

    def start(self, title: str, work: Callable[[Job], Any], done: Callable[[Any], None]) -> None:
        """Run `work` in a worker and give what it returns to `done`. Nothing starts while a job runs."""
        if self.busy:
            return
        job = self.job = Job(title, self.progressed.emit)

        def run() -> None:
            ending: Callable[[], None] | None = None
            try:
                ending = partial(deliver, done, work(job))
            except InputError as error:
                ending = partial(notify, error)
            except Cancelled:
                pass
            finally:
                job.post(self._finish, ending)

        run.__qualname__ = title  # napari names it when asking whether to close the window
        worker = create_worker(run, _worker_class=_Worker, _start_thread=False, _ignore_errors=True)
        worker.on_quit = lambda: self.cancel() if self.job is job else None
        worker.start()
        self.changed.emit()

    def cancel(self) -> None:
        """Stop the job and drop whatever it still produces."""
        if self.job is not None:
            self.job.abandon()
            self._finish(None)

    def _finish(self, ending: Callable[[], None] | None) -> None:
        self.job = None
        try:
            if ending is not None:
                ending()
        finally:
            self.changed.emit()
