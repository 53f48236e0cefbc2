"""Measuring in several processes on this machine."""

import multiprocessing
import os
import pickle
import signal
import threading
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

import psutil

from napari_alssm.errors import InputError
from napari_alssm.io.dataset import Case
from napari_alssm.study.cohort.job import CRASHED, Job, Outcome

Outcomes = Generator[tuple[Case, Outcome], None, None]

FEW_IMAGES, FEW_BYTES = 12, 3_000_000
"""Fewer images than this, in smaller files, are fitted sooner than another process is ready."""
WORKER_BYTES = 1_000_000_000
"""The memory to allow for a worker on whole films."""


def choose_workers(job: Job, cases: Sequence[Case]) -> int:
    """One for each core that this process may use and has the memory for; 1 for a small job."""
    if len(cases) < FEW_IMAGES and job.settings.method == "fit":
        with suppress(OSError):
            if sum(case.path.stat().st_size for case in cases) < FEW_BYTES:
                return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(min(cores, psutil.virtual_memory().available // WORKER_BYTES), 1)


def measure_here(job: Job, cases: Sequence[Case]) -> Outcomes:
    """Each case with its outcome, measured in this process."""
    for case in cases:
        yield case, job.measure(case)


def measure_in_processes(job: Job, cases: Sequence[Case], count: int) -> Outcomes:
    """Each case with its outcome, as they finish. An image whose worker dies is tried once more."""
    waiting, tried = deque(cases), set()
    processes: dict[Connection, BaseProcess] = {}
    working: dict[Connection, Case] = {}
    ready: set[Connection] = set()
    pickled, false_starts = pickle.dumps(job), 0
    try:
        while waiting or working:
            while waiting and len(processes) < min(count, len(waiting) + len(working)):
                connection, process = _start_worker()
                processes[connection] = process
            answering = wait(list(processes))
            for connection in [each for each in processes if each in answering]:
                case = working.pop(connection, None)
                try:
                    outcome = connection.recv()
                except (EOFError, OSError):
                    _stop_worker(connection, processes.pop(connection))
                    false_starts += connection not in ready
                    if false_starts > 2 * count:
                        raise InputError(
                            'Workers do not start: in a script, measure under `if __name__ == "__main__":`.'
                        ) from None
                    if case is not None and case in tried:
                        yield case, job.fail(case, CRASHED.format(case.name))
                    elif case is not None:
                        tried.add(case)
                        waiting.appendleft(case)
                    continue
                with suppress(OSError):  # a dead worker shows at the next `wait`
                    if connection not in ready:
                        ready.add(connection)
                        connection.send_bytes(pickled)
                    if waiting:
                        working[connection] = waiting.popleft()
                        connection.send(working[connection])
                if case is not None:
                    yield case, outcome
    finally:
        for connection, process in processes.items():
            _stop_worker(connection, process)


def _start_worker() -> tuple[Connection, BaseProcess]:
    context = multiprocessing.get_context("spawn")  # numba's and torch's threads do not survive a fork
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,), daemon=True)
    process.start()
    theirs.close()
    return ours, process


def _stop_worker(connection: Connection, process: BaseProcess) -> None:
    process.kill()  # workers write no file, so none is left half done
    process.join()
    connection.close()


def _serve(connection: Connection) -> None:
    """A worker's life: say that it is ready, take the job, and answer each case with its outcome."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):
        connection.send(None)
        job = connection.recv()
        while True:
            connection.send(job.measure(connection.recv()))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
