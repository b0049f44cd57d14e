import shutil

import numpy as np
import pytest

from adaptfit.report.plots import new_figure, plain, plot_long, png
from tests.cli.running import adaptfit

NAME = r"<img src=x onerror=alert(1)> $\oops$"


def test_a_long_signal_keeps_its_spikes():
    signal = np.zeros(1_000_003)
    signal[[123_457, 1_000_001]], signal[500_000:600_000] = (5, -7), np.nan
    _, (axes,) = new_figure(1)
    plot_long(axes, signal, rate=10)
    points = axes.lines[0].get_xydata().tolist()
    assert len(points) < 4000
    assert [point for point in points if point[1]] == [[12_345.7, 5], [100_000.1, -7]]


def test_labels_stay_text():
    figure, (axes,) = new_figure(1)
    axes.plot([0, 1], label=plain("_" + NAME))
    assert len(axes.legend().get_texts()) == 1
    assert png(figure).startswith(b"\x89PNG")  # as a formula, the name would not parse


def test_the_page_in_a_browser(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    x, noise = np.random.default_rng(0).standard_normal((2, 2000))
    rows = np.c_[x, np.convolve(x, [1, 0.5])[:2000] + 0.1 * noise]
    np.savetxt(tmp_path / "in.csv", rows, delimiter=",", header=f"{NAME},d", comments="")
    assert adaptfit("identify", tmp_path / "in.csv", "--report", tmp_path / "page.html").code == 0

    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", complaints.append)
        page.goto((tmp_path / "page.html").as_uri())
        assert NAME in page.inner_text("body")
        widths = page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)")
        assert len(widths) >= 2
        assert min(widths) > 0
        assert (requests, complaints) == ([page.url], [])
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
