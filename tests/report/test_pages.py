"""The report, a person's page and journal figures, as a browser draws and prints them."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs
from pytest import approx

import onh_toolkit as onh
from onh_toolkit.datasets import synthetic_series
from onh_toolkit.plots import (
    bscan,
    case,
    change,
    disc,
    fit,
    groups,
    landscape,
    reference,
    roc,
    sas,
    scores,
)
from onh_toolkit.plots.export import at_journal_size, figure_files


@pytest.fixture(scope="module")
def analysis(odd_cohort, report):
    return onh.Analysis(odd_cohort, ["sas", "bayes"], folds=3)


@pytest.fixture(scope="module")
def series():
    return synthetic_series(visits=4)


@pytest.fixture(scope="module")
def figures(report, analysis, series):
    """One of each kind that the report has, and the other figures of the package."""
    one = analysis.case(analysis.scores("SAS")["score"].idxmax())
    path, shares = one.healthy_reference(), one.shares("Bayes classifier")
    found = onh.detect_change(*series)
    kinds = {re.sub("^(scores)_.*", r"\1", n): f for n, f in report.figure_specs.items()}
    return [
        *kinds.values(),
        bscan.plot_bscan(one.scan, fit=one.fit),
        case.plot_others(analysis.judged, one.others("SAS")),
        case.plot_shares(shares["share"], shares),
        case.plot_standing(analysis.eyes, "c", one.id),
        change.plot_change(found),
        change.plot_sector_trend(found),
        disc.plot_disc(one.scan),
        fit.plot_error(one.fit),
        fit.plot_window(one.scan, one.fit),
        groups.plot_normality(analysis.eyes, ["c", "r0"]),
        roc.plot_intervals(report.tables["severity"], "auc"),
        sas.plot_abnormality(path, one.scan),
        landscape.plot_landscape(one.model("SAS"), path),
        reference.plot_profile(path),
        reference.plot_section(path),
        sas.plot_maps(path, one.scan),
        scores.plot_bands(report.tables["bands"].loc["SAS"]),
        scores.plot_flow(report.tables["flow"]),
    ]


def draw(tab, specs):
    tab.set_content(f"<!doctype html><script>{get_plotlyjs()}</script><body>")
    tab.evaluate(
        """async specs => { for (const {data, layout} of JSON.parse(specs)) {
             const plot = Object.assign(document.createElement("div"), {className: "plot"});
             document.body.append(plot);
             await Plotly.newPlot(plot, data, layout);
        }}""",
        to_json_plotly(specs),
    )


def count_pages(pdf):
    return len(re.findall(rb"/Type\s*/Page\b", pdf))


@pytest.mark.parametrize("width_mm", [85, 175])
def test_every_figure_is_legible_at_a_journals_widths(tab, figures, text_faults, width_mm):
    draw(tab, [at_journal_size(figure, width_mm) for figure in figures])
    assert text_faults(tab) == []


def test_a_figure_that_is_only_shrunk_is_not_legible_and_ours_keeps_its_labels(
    tab, report, text_faults
):
    draw(tab, [at_journal_size(report.figures["effects"], 85)])
    assert tab.locator(".ytick > text").count() == len(report.figures["effects"].data[0].y)
    grid = report.figure_specs["groups"]
    draw(tab, [grid | {"layout": grid["layout"] | {"width": 321}}])
    assert any(fault.startswith("overprinted") for fault in text_faults(tab))


def test_a_saved_figure_has_its_width_on_paper(report, chromium, tmp_path, monkeypatch):
    monkeypatch.setenv("BROWSER_PATH", chromium)
    figure = report.figures["roc"]
    before = figure.to_json()
    onh.save_figure(figure, tmp_path / "roc.png")
    image = Image.open(tmp_path / "roc.png")
    assert 25.4 * image.width / image.info["dpi"][0] == approx(85, abs=0.2)
    assert figure.to_json() == before
    replace(report, figure_specs={"roc": report.figure_specs["roc"]}).save(tmp_path, "pdf")
    for width in (85, 175):
        pdf = (tmp_path / f"figures/roc_{width}mm.pdf").read_bytes()
        points = float(re.search(rb"/MediaBox \[0 0 ([\d.]+)", pdf)[1])
        assert (count_pages(pdf), points / 72 * 25.4) == (1, approx(width, abs=0.3))
    [svg] = figure_files([(figure, 85)], "svg")
    assert re.search(rb'<svg[^>]* width="84.9mm"[^>]*viewBox="0 0 321 ', svg)


def test_saving_a_figure_says_what_is_wrong(report, tmp_path, monkeypatch):
    figure = report.figures["roc"]
    with pytest.raises(onh.OnhError, match="pdf, svg, png"):
        onh.save_figure(figure, tmp_path / "roc.tiff")
    with pytest.raises(onh.OnhError, match="width_mm"):
        onh.save_figure(figure, tmp_path / "roc.pdf", 3.3)
    monkeypatch.setenv("BROWSER_PATH", str(tmp_path / "absent"))
    with pytest.raises(onh.OnhError, match="plotly_get_chrome"):
        onh.save_figure(figure, tmp_path / "roc.pdf")
    assert not list(tmp_path.iterdir())


def test_the_report_is_short_and_follows_a_narrow_window(
    tab, report, markup, text_faults, tmp_path
):
    report.save(tmp_path)
    tab.goto((tmp_path / "report.html").as_uri())
    assert text_faults(tab) == []
    answer, roc = (tab.locator(part).bounding_box() for part in (".answer", "#figure-roc"))
    assert answer["x"] + answer["width"] <= roc["x"] and roc["y"] < 400
    words = tab.inner_text("body")
    assert markup in tab.inner_text("h1") and "Made up, CC0" in words
    assert not re.findall(r"\w+_\w+", words)
    tab.set_viewport_size({"width": 375, "height": 700})
    tab.wait_for_function(
        "[...document.querySelectorAll('.plot')].every(p => p.layout.width < 360)"
    )
    assert text_faults(tab) == []
    assert tab.evaluate("document.documentElement.scrollWidth") <= 375
    assert count_pages(tab.pdf(prefer_css_page_size=True)) <= 8


def test_the_appendix_prints_every_other_figure_whole(tab, report, text_faults, tmp_path):
    report.save(tmp_path)
    tab.goto((tmp_path / "report.html").as_uri())
    others = len(report.figures) - tab.locator("figure").count()
    tab.get_by_text("The appendix").click()
    tab.wait_for_load_state()
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    tab.emulate_media(media="print")
    assert text_faults(tab) == []
    assert tab.locator("figure:visible").count() == others > 20
    parts = "[...document.querySelectorAll('html, .table, figure')]"
    assert tab.evaluate(f"{parts}.every(part => part.scrollWidth <= part.clientWidth + 1)")
    assert not tab.locator("canvas, img[onerror]").count()  # a canvas prints blank
    assert tab.get_by_text("Synthetic eyes", exact=True).count() == others


def test_a_persons_page_is_one_sheet_with_every_visit(tab, analysis, series, text_faults, tmp_path):
    scans, dates = series
    fellow = analysis.cohort.scan("S010-OS")
    table = pd.DataFrame({"patient": "<b>A", "date": [*map(str, dates), str(dates[0])]})
    clinic = onh.Cohort(table.rename("scan {}".format), [*scans, fellow], synthetic=True)
    model = analysis.validation("SAS").classifiers[0]
    page = onh.person_page(clinic, "<b>A", model, "model.npz")
    assert page.scores["score"].sort_index().to_numpy() == approx(model.predict_proba(clinic)[:, 1])
    page.save(tmp_path / "page.html")
    tab.goto((tmp_path / "page.html").as_uri())
    assert text_faults(tab) == []
    words = tab.inner_text("body")
    expected = ["<b>A", "Research only", "model.npz", "Right eye", "Left eye", "95% interval"]
    expected += [
        "Abnormality map",
        "threshold of 0.5",
        "4 visits",
        *(str(day)[:10] for day in dates),
    ]
    assert [each for each in expected if each not in words] == []
    assert count_pages(tab.pdf(prefer_css_page_size=True)) == 1

    (tmp_path / "framed.html").write_text(page._repr_html_(), encoding="utf-8-sig")
    tab.goto((tmp_path / "framed.html").as_uri())
    tab.frames[-1].get_by_text("Abnormality map").first.wait_for()


def test_a_persons_page_says_whether_the_model_saw_them(analysis, odd_cohort, markup):
    left_out = onh.person_page(analysis, "S010-OS", "Bayes classifier")
    expected = analysis.scores("Bayes classifier")["score"][left_out.scores.index]
    np.testing.assert_array_equal(left_out.scores["score"], expected)
    assert "other people" in left_out.html and "no fair test" not in left_out.html
    assert re.search(r"fold \d of", left_out.html)
    [whole] = analysis.resubstitution("Bayes classifier").classifiers
    assert "no fair test" in onh.person_page(odd_cohort, "S010", whole).html
    assert "the file is empty" in onh.person_page(analysis, markup).html
    with pytest.raises(onh.OnhError, match="no patient 'S01O'"):
        onh.person_page(analysis, "S01O")
