"""Measuring in several processes on this machine."""

import multiprocessing
import pickle
import time
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Protocol, TypeVar

import psutil

from napari_alssm.errors import InputError
from napari_alssm.study.cohort.job import Job, Task
from napari_alssm.study.cohort.serving import serve
from napari_alssm.threads import count_usable_cores

T = TypeVar("T")
R = TypeVar("R")
T_contra = TypeVar("T_contra", contravariant=True)
R_co = TypeVar("R_co", covariant=True)
Outcomes = Generator[tuple[T, R | None], None, None]
"""Tasks as they finish. One that was lost has no outcome."""

FEW_IMAGES, FEW_BYTES = 12, 3_000_000
"""Fewer images than this, in smaller files, are fitted sooner than another process is ready."""
WORKER_BYTES = 1_000_000_000
"""The memory to allow for a worker on whole films."""
STARTING_SECONDS = 120.0
"""The time limit of a worker's imports, which a network disk can make slow."""


class Work(Protocol[T_contra, R_co]):
    """What a worker is sent once, and then gives each task to."""

    @property
    def seconds(self) -> float:
        """The time limit of one task."""

    def measure(self, task: T_contra) -> R_co | None:
        """The task's outcome."""


def choose_workers(job: Job, tasks: Sequence[Task]) -> int:
    """One for each core; 1 for a small job."""
    if len(tasks) < FEW_IMAGES and job.settings.method == "fit":
        with suppress(OSError):
            if sum(task.case.path.stat().st_size for task in tasks) < FEW_BYTES:
                return 1
    return count_cores()


def count_cores() -> int:
    """Those that this process may use and has the memory for."""
    return max(min(count_usable_cores(), psutil.virtual_memory().available // WORKER_BYTES), 1)


def measure_in_processes(job: Work[T, R], tasks: Sequence[T], count: int) -> Outcomes[T, R]:
    """Measure in `count` workers. One that dies, or passes the time limit, is replaced."""
    waiting, limit, false_starts = deque(tasks), job.seconds, 0
    workers: dict[Connection, tuple[BaseProcess, T | None, float]] = {}
    pickled = pickle.dumps(job) if tasks else b""
    try:
        while waiting or any(task for _, task, _ in workers.values()):
            while len(workers) < min(count, len(waiting) + sum(bool(each[1]) for each in workers.values())):
                connection, process = _start_worker()
                workers[connection] = process, None, time.monotonic() + STARTING_SECONDS
            answering = wait(list(workers), min(each[2] for each in workers.values()) - time.monotonic())
            for connection, (process, task, deadline) in list(workers.items()):
                if connection not in answering and time.monotonic() < deadline:
                    continue
                answer = None
                with suppress(EOFError, OSError):
                    answer = connection.recv() if connection in answering else None
                if answer is not None and waiting:
                    workers[connection] = process, (following := waiting.popleft()), time.monotonic() + limit
                    with suppress(OSError):  # a dead worker shows at the next `wait`
                        if task is None:
                            connection.send_bytes(pickled)
                        connection.send(following)
                else:
                    _stop_worker(connection, workers.pop(connection)[0])
                false_starts += task is None and answer is None
                if false_starts > 2 * count:
                    raise InputError(
                        'Workers do not start: in a script, measure under `if __name__ == "__main__":`.'
                    )
                if task is not None:
                    yield task, answer
    finally:
        for connection, (process, _, _) in workers.items():
            _stop_worker(connection, process)


def _start_worker() -> tuple[Connection, BaseProcess]:
    context = multiprocessing.get_context("spawn")  # the networks' threads do not survive a fork
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(theirs,), daemon=True)
    process.start()
    theirs.close()
    return ours, process


def _stop_worker(connection: Connection, process: BaseProcess) -> None:
    process.kill()  # workers write no file, so none is left half done
    process.join()
    connection.close()
