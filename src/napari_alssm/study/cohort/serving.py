"""A worker process. It imports the library only once it has set itself up."""

import gc
import importlib
import multiprocessing
import os
import signal
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from napari_alssm.threads import use_one_thread


def serve(connection: Connection) -> None:
    """A worker's life: say that it is ready, take the job, and answer each task with its outcome."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    use_one_thread()
    gc.disable()  # the imports make a million objects that last
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    importlib.import_module("napari_alssm.study.cohort.job")  # so that no task's time limit pays for it
    gc.freeze()
    gc.enable()
    with suppress(EOFError, OSError):
        connection.send("ready")
        job = connection.recv()
        while True:
            connection.send(job.measure(connection.recv()))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
