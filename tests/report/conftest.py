from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import onh_toolkit as onh
from onh_toolkit.cohort.scans import LazyScans
from onh_toolkit.cohort.sources import Source
from onh_toolkit.datasets.synthetic import demo_cohort
from onh_toolkit.errors import ExcludedScan, ScanError

MARKUP = "</script><img src=x onerror=document.title='ran'>"
TEXT_FAULTS = (Path(__file__).parent / "text_boxes.js").read_text(encoding="utf-8")


def raising(error):
    def read():
        raise error

    return Source("", read, settings=repr(error))


@pytest.fixture(scope="session")
def markup():
    return MARKUP


@pytest.fixture(scope="session")
def odd_cohort():
    """Synthetic eyes with a broken file, an exclusion, a mend, odd names and a device's scores."""
    table, scans = demo_cohort(people=50)
    table = table.rename({table.index[0]: MARKUP, table.index[1]: "=1+1"})
    grades = pd.cut(-table["md"], [-99, 1, 4, 99], labels=["Within", "Borderline", "Outside"])
    table = table.assign(MRA=grades.astype(str), GPS=-table["md"], **{MARKUP: table["age"] % 7})
    lost = [raising(ScanError("the file is empty")), raising(ExcludedScan("too noisy"))]
    named = zip([*lost, *scans.sources[2:]], table.index, strict=True)
    sources = LazyScans([replace(source, id=id) for source, id in named])
    cohort = onh.Cohort(table, sources, MARKUP, synthetic=True, credit="Made up, CC0")
    cohort.mend(table.index[5], start={"r0": 0.4})
    return cohort


@pytest.fixture(scope="session")
def report(odd_cohort):
    return onh.analyse(odd_cohort, folds=3, n_boot=200)


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def tab(browser):
    """A narrow window, in which no script may fail and nothing may be fetched."""
    page, trouble = browser.new_page(viewport={"width": 683, "height": 900}), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or trouble.append(r.url))
    yield page
    page.close()
    assert not trouble


@pytest.fixture(scope="session")
def text_faults():
    """Waits for a page's figures, and lists their text that is small, cut off or overprinted."""

    def find(page):
        plots = "[...document.querySelectorAll('.plot')]"
        page.wait_for_function(f"() => {plots}.every(p => p._fullLayout)", timeout=200_000)
        return page.evaluate(f"{plots}.flatMap(plot => ({TEXT_FAULTS})(plot, 7 * 96 / 72))")

    return find
