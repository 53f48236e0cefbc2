"""The manual's first code runs, and its links lead somewhere."""

import pkgutil
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import napari_alssm as alssm
from napari_alssm.quality.wording import WORDING

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "recipes" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def list_code(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def films(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(alssm.simulate_knee(5).image.pixels).save("knee.png")
    Image.fromarray(alssm.simulate_finger(5).image.pixels).save("hand.png")


@pytest.mark.parametrize("page", ["README.md", "docs/scripting.md"])
def test_the_python_runs(page, films, make_napari_viewer, capsys):
    make_napari_viewer()
    (code,) = list_code(page, "python")
    exec(code, {})
    assert "jsw_min_medial" in capsys.readouterr().out


def test_the_readmes_measuring_commands_run(films):
    commands = re.findall(r"^alssm (measure .*)", "".join(list_code("README.md", "sh")), re.MULTILINE)
    assert len(commands) == 2
    for arguments in (shlex.split(each, comments=True) for each in commands):
        subprocess.run(
            [sys.executable, "-c", "from napari_alssm.cli import main; main()", *arguments], check=True
        )
        assert ",ok," in Path(arguments[-1], "measurements.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_deep_imports_that_release_0_2_0_showed_still_work():
    shown = "anatomy.reader.load_anatomy geometry.distance.find_nearest io.outlines.read_outlines"
    shown += " measure.joints.measure_samples measure.articular.measure_articular_distance"
    shown += " phantom.dataset.write_phantoms phantom.finger.simulate_finger phantom.knee.simulate_knee"
    shown += " study.summary.summarise_folder study.marker.spacing_from_line study.shape_space.explore_modes"
    for name in [*shown.split(), "plugin.edge_panel.maps_to_layers"]:
        assert pkgutil.resolve_name(f"napari_alssm.{name}") is getattr(alssm, name.rpartition(".")[2])


def test_every_flag_code_is_in_the_manual():
    page = (ROOT / "docs" / "flags.md").read_text(encoding="utf-8")
    assert [code for code, _, _ in WORDING if f"`{code}`" not in page] == []
