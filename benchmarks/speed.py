"""Whole commands beside release 0.2.0, in about four minutes: `python benchmarks/speed.py DATA`.

DATA holds the folders knee-films-full, mcp and other-views. The release is taken from this repository's
history, and runs on the same libraries. Each command starts a new process with all the cores, so run this on
a quiet machine. CPU seconds include the workers', and memory is the peak of the largest process.
"""

import compileall
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import typer

ROOT = Path(__file__).parents[1]
RELEASE = "a16704f"
ALSSM = [sys.executable, "-c", "from napari_alssm.cli import main; main()"]


class Job(NamedTuple):
    name: str
    model: str
    images: list[Path]
    target: str
    repeats: int = 1


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu_seconds:.1f} of CPU), {self.megabytes:.0f} MB"


def list_jobs(data: Path) -> list[Job]:
    films, crops, others = (
        sorted((data / name / "images").iterdir()) for name in ("knee-films-full", "mcp", "other-views")
    )
    return [
        Job("the first fit, which compiles", "knee", films[:1], "under 15 s"),
        Job("one 5-megapixel film", "knee", films[:1], "2", repeats=3),
        Job("a folder of 50 such films", "knee", films[:50], "1.3"),
        Job("100 crops of one finger joint", "finger", crops[:100], "2", repeats=3),
        Job("20 films without a knee", "knee", others[::14][:20], "3"),
    ]


def run(job: Job, tree: Path) -> Cost:
    """The cost of `alssm measure` from the source under `tree`, which also holds its compiled code."""
    unset = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OMP_WAIT_POLICY")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment |= {"PYTHONPATH": str(tree / "src"), "NUMBA_CACHE_DIR": str(tree / "compiled")}
    shutil.rmtree(out := tree / "out", ignore_errors=True)
    with (tree / "log").open("w") as log:
        began = time.perf_counter()
        command = [*ALSSM, "measure", job.model, *job.images, "-o", out]
        usage = os.wait4(subprocess.Popen(command, env=environment, stdout=log, stderr=log).pid, 0)[2]
        seconds = time.perf_counter() - began
    if not (out / "report.html").exists():
        raise RuntimeError((tree / "log").read_text())
    unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit)


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        trees = old, new = Path(scratch, "old"), Path(scratch, "new")
        archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(old, filter="data")
        shutil.copytree(ROOT / "src", new / "src", ignore=shutil.ignore_patterns("__pycache__"))
        compileall.compile_dir(scratch, quiet=1)  # as installing does
        print("| Job | 0.2.0 | Now | Times as fast | By CPU | Target |\n|---|---|---|---|---|---|")
        for job in list_jobs(data.absolute()):
            pairs = [[run(job, tree) for tree in trees] for _ in range(job.repeats)]
            before, now = (sorted(costs)[job.repeats // 2] for costs in zip(*pairs, strict=True))
            ratios = f"{before.seconds / now.seconds:.2f} | {before.cpu_seconds / now.cpu_seconds:.2f}"
            print(f"| {job.name} | {before} | {now} | {ratios} | {job.target} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
