"""Measuring on a Dask cluster whose workers see the images at the same paths."""

import pickle
import secrets
from collections.abc import Sequence
from itertools import islice
from typing import Any

from napari_alssm.errors import InputError
from napari_alssm.io.dataset import Case
from napari_alssm.study.cohort.job import CRASHED, Job, Outcome
from napari_alssm.study.cohort.workers import Outcomes

TASKS_A_THREAD = 3
"""Enough to keep workers busy, and few enough to keep the scheduler's memory flat."""


def measure_on_cluster(job: Job, cases: Sequence[Case], address: str) -> Outcomes:
    """Each case with its outcome, as they finish. Dask gives a dead worker's images to the others."""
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
        waiting, working = enumerate(cases), {}
        finished = as_completed(loop=client.loop)

        def submit(count: int) -> None:
            for number, case in islice(waiting, max(count, 0)):
                future = client.submit(_measure, shared, _Sealed(case), key=f"measure-{run}-{number}")
                working[future.key] = case
                finished.add(future)

        submit(TASKS_A_THREAD)
        for future in finished:
            case = working.pop(future.key)
            try:
                outcome = future.result()
            except KilledWorker:
                outcome = job.fail(case, CRASHED.format(case.name))
            except Exception as error:
                raise InputError(
                    f"The cluster at {address} failed ({type(error).__name__}): check that it is running and "
                    "has this release of napari-alssm, then run the same command to carry on."
                ) from error
            future.release()
            yield case, outcome
            submit(TASKS_A_THREAD * max(sum(client.nthreads().values()), 1) - len(working))


class _Sealed:
    """Keeps Dask from taking a dataclass apart in search of futures."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _prepare(pickled: bytes) -> Job:
    return pickle.loads(pickled)


def _measure(job: Job, case: _Sealed) -> Outcome:
    import torch

    torch.set_num_threads(1)  # for good, or one task's end would restore the threads under another
    return job.measure(case.content)
