import html
import io
import os
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from napari_alssm.anatomy.reader import load_anatomy
from napari_alssm.io.dataset import Case
from napari_alssm.phantom.finger import simulate_finger
from napari_alssm.phantom.knee import simulate_knee
from napari_alssm.study.listing import Listing
from napari_alssm.study.report.page import Distributions, write_report
from napari_alssm.study.report.thumbnails import TILE, draw_thumbnail

MARKUP = '</script><img src=x onerror="document.title=1"><!--<script>'
ROW = {"instance": "left", "joint": "j", "measure": "jsw", "value": 1.0, "lower": 0.5, "upper": 1.5}
ROW |= {"unit": "mm", "spacing_source": "user", "model": "m", "method": "fit", "status": "ok", "message": ""}
ROW |= {"version": "1", "flags": (), "review": ""}


def test_a_thumbnail_has_a_tile_for_each_joint():
    finger = simulate_finger(0)
    picture = Image.open(io.BytesIO(draw_thumbnail(finger.image, finger.outlines, finger.anatomy)))
    assert picture.size == (3 * TILE, TILE)
    assert draw_thumbnail(finger.image, [], finger.anatomy) == b""


def test_a_thumbnail_shows_nothing_from_the_films_margins():
    knee = simulate_knee(0)
    outlines = [replace(each, points=each.points + 300) for each in knee.outlines]
    film = np.pad(knee.image.pixels, 300, mode="reflect")
    named = film.copy()
    named[20:60, 20:400] = named[20:60, 20:400][::-1, ::-1]
    plain, marked = (
        draw_thumbnail(replace(knee.image, pixels=pixels), outlines, knee.anatomy) for pixels in (film, named)
    )
    assert plain and plain == marked


@pytest.mark.parametrize("key", ["unit", "spacing_source", "model", "method", "version"])
def test_unlike_values_are_never_pooled(key):
    distributions = Distributions()
    for row in (ROW, ROW | {"value": 3.0}, ROW | {key: "other", "value": 50.0}, ROW | {"value": None}):
        distributions.add(row)
    medians = [each.quartiles[1] for group in distributions.count().values() for each in group]
    assert sorted(medians) == [2, 50]


def test_the_page_lists_its_images_in_a_browser_and_text_stays_text(tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not installed")
    cases = [Case(Path(), name=MARKUP if number == 0 else f"{number}.png") for number in range(120)]
    distributions = Distributions()
    distributions.add(ROW | {"model": MARKUP})
    images = ((case, [ROW]) for case in cases)
    write_report(
        tmp_path / "report.html",
        Listing(tmp_path, load_anatomy("knee"), cases),
        Counter(ok=120),
        distributions,
        images,
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [
        browser,
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "report.html").as_uri(),
    ]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "1 to 50 of 120" in page and "j jsw: 1.00 mm (0.500 to 1.50)" in page
    assert html.unescape(re.findall(r'class="name"><b class="">(.*?)</b>', page)[0]) == MARKUP
    assert "<img" not in page and "http" not in re.sub("http-equiv", "", page)


def test_an_overlay_of_whole_bones_hides_the_film_around_them():
    finger = simulate_finger(0)
    outlines = [replace(each, points=each.points + 600) for each in finger.outlines]
    film = replace(finger.image, pixels=np.pad(finger.image.pixels, 600, mode="reflect"))
    picture = np.array(Image.open(io.BytesIO(draw_thumbnail(film, outlines, finger.anatomy, outlines))))
    assert picture[:, : TILE // 5].max() < 10 and picture[:, TILE // 2].mean() > 50
