"""The HTML leaderboard in a real browser, and the figures."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver.common.by import By

import zslbench
from support import Given, Prototypes, make_data, run
from zslbench.reports.figures import charts, pictures
from zslbench.reports.leaderboard import View, read_leaderboard

NASTY = "=</script><script>alert(1)</script>&_%$\\frac$한"
FIGURES = {"cost", "forgetting", "settings", "seen-unseen", "confusion", "samples", "gallery"}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Runs that give every figure, with a hostile name wherever one can stand."""
    data, folder = make_data(noise=1), tmp_path_factory.mktemp("results")
    images = np.random.default_rng(0).integers(255, size=(len(data.labels), 8, 8), dtype=np.uint8)
    data = replace(data, class_names=[f"{NASTY}{name}" for name in data.class_names], images=images)
    tasks = [Given("B", make_data(1, noise=1)), Given(NASTY, data)]
    options = {"results": folder, "device": "cpu"}
    run("ganzrl", dataset=tasks, preset="small", **options)
    run(Prototypes, "retrieval", tasks[1], **options)
    for penalty in (1, 30, 1000):
        run("rrzsl", dataset=tasks, settings={"penalty": penalty}, seeds="0-1", **options)
    return folder


@pytest.fixture
def browser(workspace):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in [
        *flags.split(),
        "disable-sync",
        f"user-data-dir={workspace}/profile",
        *["no-sandbox"] * (os.geteuid() == 0),
    ]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium


def test_the_page_stands_alone_draws_every_figure_and_sorts(results, workspace, cli, browser):
    (page := workspace / "page.html").write_text(cli(f"leaderboard --results {results} --format html").stdout)
    browser.get(page.as_uri())
    images = browser.find_elements(By.TAG_NAME, "img")
    assert {image.get_attribute("class") for image in images} == FIGURES
    assert all(image.get_property("naturalWidth") > 300 for image in images)
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert len(browser.find_elements(By.TAG_NAME, "script")) == 1
    assert NASTY in browser.find_element(By.TAG_NAME, "h2").text

    table = browser.find_element(By.TAG_NAME, "table")
    headings = table.find_elements(By.TAG_NAME, "th")

    def after_a_click_on(name):
        column = [heading.text for heading in headings].index(name)
        headings[column].click()
        return [cell.text for cell in table.find_elements(By.CSS_SELECTOR, f"td:nth-child({column + 1})")]

    falling, rising = ([float(text.split("±")[0]) for text in after_a_click_on("s")] for _ in range(2))
    assert falling == sorted(falling, reverse=True) == rising[::-1] != rising
    assert after_a_click_on("method") == [
        "ganzrl (small)",
        *(f"rrzsl (penalty={p}.0)" for p in (1, 30, 1000)),
    ]
    assert browser.get_log("browser") == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("form", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_plot_writes_the_same_figures_as_files(results, workspace, form, start):
    files = zslbench.plot(results, out="figures", format=form)
    assert {name for name in FIGURES for file in files if file.stem.endswith(name)} == FIGURES
    assert all(file.read_bytes().startswith(start) and file.parent.name == "figures" for file in files)


def test_the_curves_hold_the_records_figures(results):
    board = read_leaderboard(View(results)).boards[0]
    first_task = charts.forgetting(board).axes[0].lines[0]
    stages = np.mean([[stage.scores["B"]["H"] for stage in own.stages] for own in board.rows[0].runs], axis=0)
    assert first_task.get_xydata() == pytest.approx(np.c_[[1, 2], stages])
    points = {
        row.first.settings["penalty"]: row.metrics["H"].mean for row in board.rows if row.method == "rrzsl"
    }
    assert dict(charts.by_setting([board], "H").axes[0].lines[0].get_xydata()) == points


def test_the_confusion_matrix_has_the_accuracies_on_its_diagonal(results):
    report = read_leaderboard(View(results))
    record = report.boards[0].rows[0].first
    shares, _, seen = pictures.confusion_matrix(report.details(record)[0], 0)
    diagonal, scores = 100 * shares.diagonal(), record.scores["B"]
    assert (diagonal[:seen].mean(), diagonal[seen:].mean()) == pytest.approx((scores["s"], scores["u"]))


def test_ganzrl_offers_real_generated_and_compound_samples(results):
    report = read_leaderboard(View(results, method="ganzrl"))
    arrays = report.details(report.boards[0].rows[0].first)[-1]
    assert set(arrays["samples/kind"]) == {b"real", b"generated", b"compound", b"class"}


@pytest.mark.parametrize(
    ("name", "found"), [("{}.png", True), ("/their/disk/birds/{}.png", True), ("../../../{}.png", False)]
)
def test_the_gallery_finds_image_files_under_the_folder_and_nowhere_else(workspace, name, found):
    data = make_data(rows=3)
    names = [name.format(row) for row in range(len(data.labels))]
    (inside := workspace / "a" / "b" / "c" / "birds").mkdir(parents=True)
    for row in data.test_unseen:
        Image.new("RGB", (9, 7)).save((inside if found else workspace) / f"{row}.png")
    run(Prototypes, "retrieval", Given("A", replace(data, row_names=names, about={"source": "birds"})))
    assert any("gallery" in file.name for file in zslbench.plot(images=inside.parent)) == found
