import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import napari
import pytest

from napari_alssm.plugin.state.session import Session

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_each_example_shows_something(path, tmp_path, make_napari_viewer, qtbot, monkeypatch, capsys):
    shown = []

    def run():
        viewer = napari.current_viewer()
        qtbot.waitUntil(lambda: len(viewer.layers) > 0 and Session.of(viewer).idle, timeout=60_000)
        shown.append(len(viewer.layers))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(path)])
    monkeypatch.setattr(napari, "Viewer", make_napari_viewer)
    monkeypatch.setattr(napari, "run", run)
    monkeypatch.setattr(plt, "show", lambda: (shown.extend(plt.get_fignums()), plt.close("all")))
    runpy.run_path(str(path), run_name="__main__")
    assert shown or capsys.readouterr().out
