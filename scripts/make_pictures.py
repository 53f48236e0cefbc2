"""Make the tutorials' pictures again, by running their code. It also prints what that code prints.

    xvfb-run -a -s "-screen 0 1366x768x24" python scripts/make_pictures.py

The picture of the report needs Chromium.
"""

import contextlib
import subprocess
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import napari
from matplotlib.figure import Figure
from PIL import Image
from qtpy.QtWidgets import QApplication
from snippets import ROOT, list_blocks, run_page

import napari_alssm as alssm

TUTORIALS, IMAGES = ROOT / "docs" / "tutorials", ROOT / "docs" / "images"


def shrink(name: str) -> None:
    """Cut off a picture's black border, and give it a palette, which keeps it small."""
    with Image.open(IMAGES / name) as picture:
        colours = picture.convert("RGB")
    small = colours.crop(colours.getbbox()).quantize(256, Image.Quantize.MAXCOVERAGE)
    small.save(IMAGES / name, optimize=True)


def photograph(name: str, *, canvas_only: bool) -> None:
    viewer = napari.current_viewer()
    viewer.window.resize(1366, 768)
    end = time.monotonic() + 6
    while time.monotonic() < end:
        QApplication.processEvents()
        time.sleep(0.05)
    if canvas_only:
        viewer.reset_view()
    viewer.screenshot(str(IMAGES / name), canvas_only=canvas_only, flash=False)
    viewer.close()
    shrink(name)


def picture_knee_study() -> None:
    with (
        patch("napari.run", lambda: photograph("review.png", canvas_only=False)),
        patch("getpass.getuser", lambda: "reader"),
    ):
        run_page(TUTORIALS / "knee-study.md")
    name, report = "tutorial-knee-report.png", Path("knee-results/report.html").resolve()
    options = ["--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1200,1500"]
    subprocess.run(["chromium", *options, f"--screenshot={IMAGES / name}", report.as_uri()], check=True)
    shrink(name)


def picture_hand() -> None:
    run_page(TUTORIALS / "hand.md")
    photograph("tutorial-hand.png", canvas_only=True)


def picture_outlines() -> None:
    exec(list_blocks(TUTORIALS / "new-anatomy.md")[0].code, {})
    figure = Figure((10, 2.05), dpi=100, layout="constrained")
    for axes, case in zip(figure.subplots(1, 5), alssm.read_dataset("toes"), strict=True):
        axes.imshow(case.read().pixels, cmap="gray")
        for outline in case.outlines:
            axes.plot(*outline.points.T[::-1], linewidth=1.2)
        axes.set_axis_off()
    figure.savefig(IMAGES / "tutorial-outlines.png")
    shrink("tutorial-outlines.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        picture_knee_study()
        picture_hand()
        picture_outlines()
