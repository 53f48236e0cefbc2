"""How quickly the Review dock answers, in a real napari window of 1366 x 768.

    python benchmarks/review.py [--films] [--cpu] [--large]

It measures knee phantoms with the starter model, and accepts each with the key A. Every time ends with the
canvas painted. With no display, put `xvfb-run -a` in front. `--films` and `--cpu` are as for workbench.py.
`--large` copies the phantoms and their results until the study has 10,000 films.
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import napari
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from workbench import FILM, Clock, say

import napari_alssm as alssm
from napari_alssm.plugin.review.panel import open_review
from napari_alssm.study.listing import read_listing, write_listing

COUNT, LARGE = 8, 10_000


class ReviewClock(Clock):
    def is_idle(self) -> bool:
        return self.workbench is not None and self.workbench.idle


def enlarge(out: Path) -> None:
    listing, cases = read_listing(out), []
    for number in range(LARGE):
        case, output = listing.cases[number % COUNT], Path(f"{number}.outlines.json")
        shutil.copy(out / case.output, out / output)
        cases.append(replace(case, name=f"{number}.png", output=output))
    write_listing(replace(listing, cases=cases))
    alssm.summarise_folder(out)


def main(scratch: Path) -> None:
    films = alssm.write_phantoms(
        scratch / "knees", "knee", COUNT, 5, **(FILM if "--films" in sys.argv else {})
    )
    out = alssm.measure_cohort("knee", films / "images", scratch / "out", workers=1).folder
    if "--large" in sys.argv:
        enlarge(out)
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    clock, canvas = ReviewClock(viewer), viewer.window._qt_viewer.canvas.native
    say("opening the study", [clock.run(lambda: setattr(clock, "workbench", open_review(out, viewer)))[0]])
    panel = clock.workbench
    panel.selection.setCurrentText("all joints")
    clock.run(lambda: panel.selection.activated.emit(0))
    canvas.window().activateWindow()

    def time_to_paint(action: object) -> float:
        clock.rest()
        record, frames = panel.work.record, []
        canvas.frameSwapped.connect(note := lambda: frames.append(panel.work.record is not record))
        seconds = clock.run(action, lambda: any(frames))[0]
        canvas.frameSwapped.disconnect(note)
        return seconds

    middle = QPoint(canvas.width() // 3, canvas.height() // 2)
    turns, clicks = [], []
    for _ in range(COUNT - 1):
        clicks.append(time_to_paint(lambda: QTest.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=middle)))
        turns.append(time_to_paint(lambda: QTest.keyClick(canvas, "a")))
    say("from A to the next film", turns, 0.15)
    say("from a click to the corrected outline", clicks)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
