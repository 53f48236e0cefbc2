"""How quickly the workbench answers, in a real napari window of 1366 x 768.

    python benchmarks/workbench.py MODEL [FOLDER] [--films] [--cpu]

FOLDER holds radiographs for the model, and is copied first. Without it, knee phantoms are used, which need
a knee model. With no display, put `xvfb-run -a` in front. Every time ends with the canvas painted.
`--films` makes them whole films of 9 megapixels, which are not trained on.
`--cpu` is for a busy machine: it counts the process's CPU time and, for stalls, that of the GUI's thread.
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import napari
import numpy as np
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QApplication

REPEATS = 7
FILM = {"spacing": 0.1, "frame": (300, 300)}
now, gui_now = (time.process_time, time.thread_time) if "--cpu" in sys.argv else (time.perf_counter,) * 2


class Clock:
    """Runs the event loop, and notes the longest time for which it did not answer."""

    def __init__(self, viewer: napari.Viewer) -> None:
        self.viewer, self.workbench = viewer, None

    def is_idle(self) -> bool:
        bench = self.workbench
        return bench.session.idle and not (bench.navigator.loader.busy or bench.models.loader.busy)

    def run(
        self, action: Callable[[], object], until: Callable[[], bool] | None = None
    ) -> tuple[float, float]:
        """The time from an action to a condition, by default that all is done; and the longest stall."""
        loop, timer, began, ticks = QEventLoop(), QTimer(), now(), [gui_now()]

        def tick() -> None:
            ticks.append(gui_now())
            if (until or self.is_idle)():
                loop.quit()

        timer.timeout.connect(tick)
        timer.start(2)
        action()
        loop.exec()
        timer.stop()
        QApplication.sendPostedEvents()  # paints, if that is still due
        ticks.append(gui_now())
        return now() - began, float(np.diff(ticks).max())

    def time_to_frame(self, action: Callable[[], object], old_result: object) -> float:
        """The time from an action to the first frame on screen that has a new result."""
        frames, swapped = [], self.viewer.window._qt_viewer.canvas.native.frameSwapped

        def note() -> None:
            if self.workbench.session.result is not old_result:
                frames.append(now())

        swapped.connect(note)
        began = now()
        self.run(action, lambda: bool(frames))
        swapped.disconnect(note)
        return frames[0] - began

    def rest(self) -> None:
        end = time.perf_counter() + 0.2
        self.run(lambda: None, lambda: self.is_idle() and time.perf_counter() > end)


def say(what: str, seconds: Sequence[float], target: float = 0) -> None:
    figures = f"median {1000 * np.median(seconds):5.0f} ms, worst {1000 * max(seconds):5.0f} ms"
    print(f"{what:<42}{figures}{f'  (target {1000 * target:.0f} ms)' if target else ''}", flush=True)


def say_run(what: str, runs: Sequence[tuple[float, float]]) -> None:
    totals, stalls = zip(*runs, strict=True)
    say(what, totals)
    say(f"stall, {what}", stalls, 0.2)


def main(model: str, source: str | None, scratch: Path) -> None:
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    clock = Clock(viewer)
    clock.run(lambda: None, lambda: True)

    def dock() -> None:
        clock.workbench = viewer.window.add_plugin_dock_widget("napari-alssm", "Workbench")[1]

    say("opening the dock", [clock.run(dock)[0]], 1)
    print(f"torch imported: {'torch' in sys.modules}")

    from napari_alssm.phantom.dataset import write_phantoms
    from napari_alssm.plugin.layers.result_layers import samples_to_layer

    bench = clock.workbench
    session, folder = bench.session, scratch / "study"
    if source:
        shutil.copytree(source, folder, copy_function=shutil.copyfile)
    else:
        write_phantoms(folder, "knee", REPEATS + 1, seed=5, **(FILM if "--films" in sys.argv else {}))
    clock.run(lambda: (bench.navigator.open_study(folder), bench.models.load(model)))
    fit = bench.open_step("Fit")
    clock.run(fit.run.click)
    turns, fits = [], []
    for _ in range(REPEATS):
        clock.rest()
        turns.append(clock.run(lambda: bench.navigator.step(1)))
        fits.append(clock.run(fit.run.click))
    say_run("turning to the next image", turns)
    say_run("fitting", fits)

    correct = bench.open_step("Correct")
    correct.add.click()
    points, outline, delays = viewer.layers["edge points"], session.result.outlines[0].points, []
    for point in outline[np.linspace(20, len(outline) - 20, REPEATS + 1).astype(int)] + 2:
        clock.rest()
        delays.append(clock.time_to_frame(partial(points.add, point), session.result))
    say("a correction shown", delays[1:], 0.1)
    clock.run(correct.clear.click)

    curves = [(bone.samples, bone.closed) for bone in session.result.instances[0].bones]
    delays = []
    for _ in range(REPEATS):
        session.overlay.remove("samples")
        clock.rest()
        delays.append(clock.run(lambda: session.overlay.put(samples_to_layer(curves)))[0])
    say(f"{len(curves[0][0])} sample contours of {len(curves)} bones shown", delays, 0.5)

    sample = bench.open_step("Sample (MCMC)")
    clock.run(sample.run.click)
    say_run("sampling", [clock.run(sample.run.click) for _ in range(3)])
    viewer.layers["samples"].visible = False

    edges = bench.open_step("Edge map")
    clock.run(edges.run.click)
    say_run("mapping edges", [clock.run(edges.run.click) for _ in range(3)])
    clock.run(edges.remove.click)

    space = bench.open_step("Shape space")
    clock.rest()

    def frame(angle: float) -> float:
        return clock.run(lambda: space.move_to(2 * np.cos(angle), 2 * np.sin(angle)), lambda: True)[0]

    say("a frame of the shape-space drag", [frame(angle) for angle in np.linspace(0, 6, 100)], 1 / 20)

    train = bench.open_step("Train")
    clock.run(lambda: None, lambda: not train.importer.busy)
    if train.run.isEnabled() and "--films" not in sys.argv:
        train.carry_on.setChecked(True)
        clock.run(train.run.click, lambda: len(train.losses) > 3 or not session.background.busy)
        steps = clock.run(lambda: None, lambda: len(train.losses) > 50 or not session.background.busy)
        say("stall, training", [steps[1]], 0.2)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        paths = [each for each in sys.argv[1:] if not each.startswith("--")]
        main(paths[0], paths[1] if len(paths) > 1 else None, Path(temporary))
