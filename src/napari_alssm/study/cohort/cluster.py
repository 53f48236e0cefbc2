"""Measuring on a Dask cluster whose workers see the images at the same paths."""

import pickle
import secrets
from collections.abc import Sequence
from itertools import islice
from typing import Any

from napari_alssm.errors import InputError
from napari_alssm.study.cohort.workers import Outcomes, R, T, Work
from napari_alssm.threads import use_one_thread

TASKS_A_THREAD = 3
"""Enough to keep workers busy, and few enough to keep the scheduler's memory flat."""


def measure_on_cluster(
    job: Work[T, R], tasks: Sequence[T], address: str, alone: bool = False
) -> Outcomes[T, R]:
    """Dask gives a dead worker's images to the others, and gives up on all that keep dying together."""
    try:
        import dask
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise InputError("A scheduler needs Dask: pip install 'napari-alssm[cluster]'.") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}.") from error
    run = secrets.token_hex(8)
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        # A task, unlike scattered data, is made again if the only worker that holds it dies.
        shared = client.submit(_prepare, pickle.dumps(job), key=f"model-{run}")
        waiting, working = enumerate(tasks), {}
        finished = as_completed(loop=client.loop)

        def submit(count: int) -> None:
            for number, task in islice(waiting, 1 if alone else max(count, 0)):
                future = client.submit(_measure, shared, _Sealed(task), key=f"measure-{run}-{number}")
                working[future.key] = task
                finished.add(future)

        submit(TASKS_A_THREAD)
        for future in finished:
            task = working.pop(future.key)
            try:
                outcome = future.result()
            except KilledWorker:
                outcome = None
            except Exception as error:
                raise InputError(
                    f"The cluster at {address} failed ({type(error).__name__}): check that it is running and "
                    "has this release of napari-alssm, then run the same command to carry on."
                ) from error
            future.release()
            yield task, outcome
            submit(TASKS_A_THREAD * max(sum(client.nthreads().values()), 1) - len(working))


class _Sealed:
    """Keeps Dask from taking a dataclass apart in search of futures."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _prepare(pickled: bytes) -> Work:
    return pickle.loads(pickled)


def _measure(job: Work[T, R], task: _Sealed) -> R | None:
    use_one_thread()
    return job.measure(task.content)
