"""The workbench as it is used: one page of JupyterLab, with a mouse and a keyboard."""

import json
import re
import runpy
import shutil
import uuid
from pathlib import Path

import pytest
from scipy.stats import theilslopes

expect = pytest.importorskip("playwright.sync_api").expect
# On a starved machine a page can stall, above all after a reload. A retry gets a fresh notebook.
pytestmark = pytest.mark.flaky(reruns=2)
pages = runpy.run_path(Path(__file__).with_name("lab.py"))

CELL = """
import gc, pathlib, time, ipywidgets, psutil
import onh_toolkit as onh, onh_widgets
from onh_toolkit.datasets.synthetic import demo_cohort
from sklearn.naive_bayes import GaussianNB

def held():
    while pathlib.Path("hold").exists():
        time.sleep(0.02)

class Slow(GaussianNB):
    def fit(self, X, y):
        held()
        return super().fit(X, y)

table, scans = demo_cohort(people=50)
table = table.rename(index={table.index[0]: "<img src=x onerror=alert(1)>"})
cohort = onh.Cohort(table, scans, "small", synthetic=True, notes=pathlib.Path("notes"))
bench = onh_widgets.Workbench(cohort, {"Slow": Slow()})
fit, panels = bench.panels["Fit"], bench.panels
left_eye = table.query("eye == 'OS' and label == 1").index[1]
bench
"""
# As on a busy machine, every anywidget misses its two seconds.
TOO_SLOW = """{
  const timeout = AbortSignal.timeout.bind(AbortSignal);
  AbortSignal.timeout = (ms) => ms !== 2000 ? timeout(ms) : { addEventListener: (_, end) => end() };
}"""
# After a reload, ipywidgets gives the kernel four seconds before it takes a far slower route.
PATIENT = """{
  const wait = setTimeout;
  setTimeout = (call, ms, ...rest) => wait(call, ms === 4000 ? 20000 : ms, ...rest);
}"""
MANIFEST = "version: 1\ncohorts:\n  small:\n    synthetic: {people: 12}\n"
TABS = ["Fit", "Model", "Cohort", "ROC", "Review", "Healthy reference"]


@pytest.fixture(scope="module")
def browser(chromium):
    with pages["chromium_browser"](chromium) as browser:
        yield browser


@pytest.fixture(scope="module")
def opened(browser, tmp_path_factory):
    with pages["jupyter_lab"](tmp_path_factory.mktemp("lab"), browser) as lab:
        lab.page.add_init_script(TOO_SLOW)
        open_workbench(lab, "bench")
        yield lab


def open_workbench(lab, name):
    shutil.rmtree(lab.folder / "notes", ignore_errors=True)
    lab.open(name, CELL)
    lab.command("notebook:run-all-cells")
    expect(lab.find(".onh-workbench, .jp-RenderedText")).to_contain_text("Healthy reference")


@pytest.fixture
def lab(opened, request):
    if request.node.execution_count > 1:
        opened.command("apputils:change-theme", theme="JupyterLab Light")
        open_workbench(opened, f"again-{uuid.uuid4().hex}")
    opened.run("bench.state.masked = False")
    opened.errors.clear()
    yield opened
    (opened.folder / "hold").unlink(missing_ok=True)
    assert opened.outside_requests == []
    assert [error for error in opened.errors if "Failed to initialize model" not in error] == []
    assert opened.page.locator(".jp-Cell").count() == 1  # no key went to JupyterLab
    expect(opened.find(".onh-workbench")).to_be_visible()


def tab(lab, title):
    lab.press(title)
    lab.until(f"bench.tabs.value == {title!r} and {title!r} in panels")
    expect(lab.find(".onh-panel")).to_contain_text(lab.python(f"panels[{title!r}].intro"))
    lab.settled()


def review(lab, skip):
    """Open Review on an eye that no other test has judged. Returns the queue from there."""
    tab(lab, "Review")
    ids = lab.python("bench.state.review('all eyes')")[skip:]
    lab.run(f"bench.eye = {ids[0]!r}")
    expect(lab.find(".onh-which")).to_contain_text(ids[0])
    expect(lab.find(".onh-note button").first).to_be_enabled()
    return ids


def noted(lab, id, **wanted):
    lab.until(f"{wanted}.items() <= bench.state.notes.of({id!r}).items()")


def test_fit_plays_from_the_start_and_is_mended_by_a_click_on_a_left_eye(lab):
    tab(lab, "Fit")
    for _ in range(3):
        lab.press("Next")
    lab.run("bench.eye = left_eye; frames = []")
    expect(lab.find(".onh-which")).to_contain_text("Left eye")
    marks = lab.find(".onh-pictures .subplot.xy .textpoint")
    lab.drawn("pictures", "layout.xaxis.range[0] > 0")
    assert marks.nth(0).text_content() == "N"
    assert marks.nth(0).bounding_box()["x"] < marks.nth(1).bounding_box()["x"]

    lab.run("fit.player.slider.observe(lambda change: frames.append(change.new), 'value')")
    lab.run("fit.player.play.interval = 100")
    lab.find(".widget-play button").first.click()
    expect(lab.find(".onh-caption")).to_contain_text("Region R")
    assert lab.python("frames[0]") == 0
    lab.drawn("pictures", "Boolean(traces.R)")
    lab.drag("Stage", 0)
    expect(lab.find(".onh-caption")).to_contain_text("The image.")
    lab.press("Forward")
    lab.press("Forward")
    assert lab.drawn("pictures", "traces.deepest?.x.length") == 50

    lab.click_at("pictures", -0.5, 0.5, count=2)
    lab.page.wait_for_timeout(400)
    lab.press("3-D")
    lab.drawn("solid", "traces[0].type === 'surface' && Boolean(graph.querySelector('canvas'))")
    assert lab.python("fit._unkept") == {}  # nothing above was a change of starting values
    lab.press("Images")
    lab.click_at("pictures", 0.3, -0.2)
    expect(lab.find(".onh-panel")).to_contain_text("from your values")
    assert lab.python("[fit.start['x0'], fit.start['y0']]") == pytest.approx([0.3, -0.2], abs=0.04)
    lab.press("Keep this fit")
    expect(lab.find(".onh-panel")).to_contain_text("counts as manual")
    lab.press("Undo the kept fit")
    expect(lab.find(".onh-panel")).to_contain_text("automatic values")


def test_clicks_pull_the_disc_outline_and_move_the_b_scan(lab):
    tab(lab, "Fit")
    lab.press("Disc outline")
    lab.click_at("outline", 0, 1.3)
    lab.drawn("outline", "Math.abs(Math.max(...traces.outline.y) - 1.3) < 0.03")
    lab.press("Keep this outline")
    lab.until("cohort.scan(bench.eye).outline[:, 1].max() > 1.27")
    lab.press("Undo the kept outline")
    lab.until("not cohort.mends")
    for button in ("Surface", "B-scan", "Row"):
        lab.press(button)
    lab.click_at("en-face", 0.2, 0.55)
    lab.drawn("bscan", "layout.annotations[0].text.startsWith('Row at 0.5')")
    lab.press("Images")


def test_a_sketched_frame_looks_like_plotlys_own(lab):
    tab(lab, "Fit")
    lab.run("bench.eye = left_eye; fit.player.slider.value = 3")
    expect(lab.find(".onh-caption")).to_contain_text("The refit")
    lab.settled()
    gaps = (
        lab.slider("Stage")
        .locator(".noUi-target")
        .evaluate(
            """async (slider) => {
          const plot = document.querySelector(".onh-pictures");
          const until = async (test) => {
            while (!test()) await new Promise((resume) => setTimeout(resume));
          };
          const look = () => [
            plot.querySelectorAll(".hm image")[2].getAttribute("href"),
            plot.querySelector(".js-line").getBBox(),
          ];
          const pixels = async (src) => {
            const image = Object.assign(new Image(), { src });
            await image.decode();
            const canvas = new OffscreenCanvas(image.width, image.height).getContext("2d");
            canvas.drawImage(image, 0, 0);
            return canvas.getImageData(0, 0, image.width, image.height).data;
          };
          const before = look(), data = plot.lastChild.data;
          slider.noUiSlider.set(5);
          await until(() => look()[0] !== before[0]);
          const sketched = look(), redrawn = data !== plot.lastChild.data;
          await until(() => plot.ariaBusy === "false");
          const [old, a, b] = await Promise.all([before, sketched, look()].map(([u]) => pixels(u)));
          const gap = (one) => Math.max(...one.map((value, i) => Math.abs(value - b[i])));
          const ring = Math.abs(sketched[1].x - look()[1].x);
          return { redrawn, colour: gap(a), change: gap(old), ring };
        }"""
        )
    )
    assert not gaps["redrawn"] and gaps["colour"] <= 4 < gaps["change"] and gaps["ring"] < 1


def test_plotly_draws_the_frame_if_its_private_fields_have_changed(lab):
    tab(lab, "Fit")
    lab.run("fit.player.slider.value = 3")
    before = lab.drawn("pictures", "layout.annotations.length && traces.r0.x[0]")
    lab.find(".onh-pictures > div").evaluate(
        """(graph) => {
          const find = graph.querySelectorAll.bind(graph);
          graph.querySelectorAll = (what) =>
            what.startsWith(".hm, ") ? [{ __data__: [{}] }] : find(what);
        }"""
    )
    lab.press("Forward")
    lab.drawn("pictures", f"traces.r0.x[0] !== {before}")


def test_the_model_follows_a_drag_a_typed_value_and_the_arrow_keys(lab):
    tab(lab, "Model")
    radius = lab.drag("Cup radius", 0.8)
    assert radius > 0.7
    lab.drawn("profile", f"Math.abs(traces.r0.x[2] - traces.r0.x[0] - {radius}) < 1e-6")
    readout = lab.slider("Cup radius").locator(".widget-readout")
    readout.fill("0.55")
    readout.press("Enter")
    lab.until("panels['Model'].params['r0'] == 0.55")
    lab.slider("Cup radius").get_by_role("slider").press("ArrowLeft")
    lab.until("0.5 < panels['Model'].params['r0'] < 0.55")
    for group in ("glaucoma", "normal"):
        lab.press(f"Mean {group} eye")
        expect(lab.slider("Cup depth")).to_contain_text("0.74" if group == "glaucoma" else "0.62")
        expect(lab.find(".onh-panel")).to_contain_text(f"scores as {group}")


def test_a_drag_that_outruns_the_kernel_queues_no_stale_frames(lab):
    tab(lab, "Model")
    lab.run("moves = []; panels['Model'].picture.observe(lambda _: moves.append(1), 'spec')")
    lab.slider("Cup radius").locator(".noUi-target").evaluate(
        "(slider) => { for (let n = 20; n <= 90; n++) slider.noUiSlider.set(n / 100) }"
    )
    lab.drawn("profile", "Math.abs(traces.r0.x[2] - traces.r0.x[0] - 0.9) < 1e-6")
    assert lab.python("len(moves)") <= 2  # the first move, and the last


def test_a_click_after_filtering_and_sorting_opens_the_right_eye(lab):
    tab(lab, "Cohort")
    filters = lab.find(".widget-dropdown").filter(has_text="Filter by").locator("select")
    filters.select_option(label="Diagnosis")
    expect(lab.slider("From")).to_have_count(0)
    filters.select_option(label="Age (years)")
    youngest = lab.drag("From", 0.4)
    count = lab.python(f"int((table['age'] >= {youngest}).sum())")
    expect(lab.find(".onh-panel")).to_contain_text(f"{count} of")
    lab.settled()
    d_prime = lab.python("panels['Cohort'].ranking.at['r0', 'd_prime']")
    lab.click_at("effects", d_prime / 2, "Cup radius r0")
    lab.drawn("groups", "layout.yaxis.title.text.includes('r0')")
    x, y = lab.drawn("groups", "[traces.glaucoma.x.at(-1), traces.glaucoma.y.at(-1)]")
    lab.click_at("groups", x, y)
    lab.drawn("groups", f"traces.selected?.y[0] === {y}")
    widest = f"onh.measure(cohort.select('age >= {youngest} and label == 1'))['r0'].idxmax()"
    assert lab.python("bench.eye") == lab.python(widest)
    lab.press("Against age")
    lab.drawn("ages", "layout.yaxis.title.text.includes('r0')")
    lab.press("Correlations")
    lab.drawn("matrix", "traces[0].x.includes('age')")
    lab.press("Clear filters")
    tab(lab, "Fit")
    assert lab.python("fit.scan.id") == lab.python(widest)


def test_roc_works_while_a_model_trains_and_hands_a_cell_to_review(lab):
    tab(lab, "ROC")
    (lab.folder / "hold").touch()
    lab.page.get_by_role("checkbox", name="Slow").check()
    expect(lab.find(".onh-busy")).to_contain_text("Slow")
    threshold = lab.drag("Threshold", 0.15)
    normal = "onh.cross_validate(onh.BayesClassifier(), cohort).scores.query('label == 0')"
    called = lab.python(f"({normal}['score'].dropna() >= {threshold}).tolist()")
    lab.drawn("curves", f"Math.abs(traces.selected.x[0] - {sum(called) / len(called)}) < 1e-9")
    lab.press("Cancel")
    expect(lab.find(".onh-wait")).to_contain_text("cancelled")
    (lab.folder / "hold").unlink()
    lab.page.get_by_role("checkbox", name="Slow").uncheck()
    lab.press("Resume the cancelled work")
    lab.page.get_by_role("checkbox", name="MRA-style").check()
    lab.drawn("curves", "traces['MRA-style grades']?.mode === 'markers'")
    cell = lab.find(".onh-matrix button").nth(1)
    expect(cell).to_contain_text(f"{sum(called)} false positives")
    before = cell.text_content()
    lab.slider("Prevalence").get_by_role("slider").press("ArrowRight")
    expect(cell).not_to_have_text(before)
    cell.click()
    expect(lab.find(".onh-headline")).to_contain_text("False positive")
    expect(lab.find(".onh-which")).to_contain_text(f"1 of {sum(called)}")
    lab.run("bench.state.threshold = 0.5")


def test_notes_typed_just_before_and_just_after_next_stay_whole(lab):
    first, second, *_ = review(lab, 10)
    note, keyboard = lab.page.get_by_role("textbox", name="Note"), lab.page.keyboard
    lab.run("panels['Review'].stepper.next.on_click(lambda _: held())")
    (lab.folder / "hold").touch()
    lab.page.get_by_role("button", name="unsure").dblclick()
    keyboard.type("<b>notch</b>\nat 66")
    expect(note).to_have_value("<b>notch</b>\nat 66")
    keyboard.press("Control+z")
    expect(note).not_to_have_value("<b>notch</b>\nat 66")
    note.fill("<b>notch</b>")
    keyboard.type("\nat 6")
    lab.press("Next")
    keyboard.type("a bleed")  # while the kernel is still busy with Next
    expect(lab.find(".onh-note")).to_contain_text("Saving…")
    (lab.folder / "hold").unlink()
    keyboard.type(" as well")
    expect(lab.find(".onh-note")).to_contain_text("Saved.")
    noted(lab, first, verdict="unsure", note="<b>notch</b>\nat 6")
    lab.until(f"bench.state.notes.of({second!r})['note'].split() == 'a bleed as well'.split()")
    lines = (lab.folder / "notes" / "review.jsonl").read_text().split("\n")[1:]
    assert {line["id"] for line in map(json.loads, lines) if "note" in line} >= {first, second}
    lab.press("Previous")
    expect(note).to_have_value("<b>notch</b>\nat 6")
    expect(lab.find(".onh-note .mod-active")).to_have_text("unsure")
    assert "<b>notch</b>\nat 6" in lab.download("Export CSV")


def test_another_notebooks_note_is_shown_and_never_replaced(lab):
    id, *_ = review(lab, 20)
    note = lab.page.get_by_role("textbox", name="Note")
    elsewhere = f"onh_widgets.ReviewNotes(cohort).save_note({id!r}, '%s')"
    lab.run(elsewhere % "notch")
    note.click()
    expect(note).to_have_value("notch")
    lab.run(elsewhere % "notch, pale")
    note.fill("deep notch")
    expect(note).to_have_value("deep notch, pale")
    noted(lab, id, note="deep notch, pale")


def test_a_note_that_cannot_be_saved_says_so_and_is_saved_later(lab):
    id, *_ = review(lab, 25)
    lab.run(
        "notes = bench.state.notes; path, notes.path = notes.path, pathlib.Path('bench.ipynb/x')"
    )
    lab.page.get_by_role("textbox", name="Note").fill("pale")
    expect(lab.find(".onh-note")).to_contain_text("Not saved")
    lab.run("notes.path = path")
    noted(lab, id, note="pale")


def test_masked_review_by_keys_shows_the_diagnosis_only_after_the_verdict(lab):
    review(lab, 30)
    lab.press("Similar eyes")
    lab.drawn("neighbours")
    other = lab.python("panels['Review'].evidence.others.index[1]")
    lab.click_at("neighbours", 0.3, 0.3, axes="2")
    expect(lab.find(".onh-which")).to_contain_text(other)
    lab.page.get_by_role("checkbox", name="Masked").check()
    for key, verdict in (("2", "glaucoma"), ("1", "normal")):
        expect(lab.find(".onh-headline")).to_contain_text("What is your verdict?")
        expect(lab.find(".onh-note button").first).to_be_enabled()
        expect(lab.find(":is(.onh-shares, .onh-neighbours) > div")).to_have_count(0)
        id = lab.python("bench.eye")
        assert id not in lab.find(".onh-workbench").inner_text()
        lab.page.keyboard.press(key)
        expect(lab.find(".onh-headline")).to_contain_text("Diagnosis")
        expect(lab.find(".onh-which")).to_contain_text(id)
        noted(lab, id, masked_verdict=verdict)
        lab.page.keyboard.press("ArrowRight")
    lab.press("Depth")


def test_an_id_that_looks_like_html_stays_text(lab):
    tab(lab, "Review")
    lab.find("input[placeholder='Find an id']").fill("onerror")
    lab.page.keyboard.press("Enter")
    expect(lab.find(".onh-which")).to_contain_text("<img src=x onerror=alert(1)>")
    expect(lab.page.locator(".onh img")).to_have_count(0)


def test_the_descent_is_scrubbed_and_a_dot_opens_another_eye(lab):
    tab(lab, "Healthy reference")
    lab.run("ref = panels['Healthy reference']; bench.eye = ref.stepper.ids[0]")
    scores = lab.python("ref.path.scores.tolist()")
    lab.press("Scores")
    lab.drawn("scores", f"traces.now.y[0] === {scores[0]}")
    step = int(lab.drag("Step", 0.6))
    lab.drawn("scores", f"{step} && traces.now.y[0] === {scores[step]}")
    lab.press("Landscape")
    x, y, id = lab.drawn(
        "scatter",
        """((dots, i = dots.x.indexOf(Math.min(...dots.x))) =>
          [dots.x[i], dots.y[i], dots.customdata[i]])(traces.normal)""",
    )
    lab.click_at("scatter", x, y)
    expect(lab.find(".onh-which")).to_contain_text(id)


def test_memory_has_no_trend_as_eye_follows_eye(lab):
    """One kept figure an eye would add 0.3 MB each. A median slope ignores a single jump."""
    ids, chrome, sizes = review(lab, 35), lab.page.context.new_cdp_session(lab.page), []
    for id in ids[1:9]:
        lab.press("Next")
        expect(lab.find(".onh-which")).to_contain_text(id)
        lab.settled()
        chrome.send("HeapProfiler.collectGarbage")
        kernel = "len(ipywidgets.widget._instances), psutil.Process().memory_info().rss / 1e6"
        heap = chrome.send("Runtime.getHeapUsage")
        page = (heap["usedSize"] + heap["backingStorageSize"]) / 1e6
        sizes.append([*lab.python(f"[{kernel}]"), page, lab.page.locator(".onh *").count()])
    widgets, kernel, page, nodes = zip(*sizes, strict=True)
    assert len(set(widgets)) == 1 and theilslopes(nodes).slope < 1
    assert theilslopes(kernel).slope < 0.25 and theilslopes(page).slope < 0.2


def test_after_a_reload_in_the_dark_every_tab_fits_the_screen_with_nothing_clipped(lab):
    for title in TABS:
        lab.run(f"bench.tab({title!r})")
    lab.page.evaluate("jupyterapp.commands.execute('docmanager:save')")
    lab.page.add_init_script(PATIENT)
    for _ in range(3):  # now and then, JupyterLab looks for a widget before it has restored any
        lab.page.reload()
        lab.wait_for_kernel()
        expect(lab.find(".jp-OutputArea")).to_contain_text(re.compile("Healthy|model not found"))
        if lab.find(".onh-workbench").count():
            break
    lab.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(lab.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    for title in TABS:
        tab(lab, title)
        lab.drawn("plot", "layout.font.color === '#e8eaed'")
        bench, panel = (lab.find(name).bounding_box() for name in (".onh-workbench", ".onh-panel"))
        room = lab.find(".jp-Notebook").bounding_box()["height"]
        assert panel["y"] + panel["height"] - bench["y"] <= room, title
        spilling = lab.find(".onh-workbench").evaluate(
            """(bench) => [...bench.querySelectorAll(".jupyter-widgets, .onh-plot text, td")]
              .filter((each) => each.checkVisibility() && each.textContent)
              .filter((each) => {
                const box = each.getBoundingClientRect();
                const room = (each.closest("svg") ?? bench).getBoundingClientRect();
                return box.width && (box.left < room.left - 2 || box.right > room.right + 2);
              })
              .map((each) => each.textContent)"""
        )
        assert spilling == [], title

    lab.press("ROC")
    assert lab.drawn("curves", "traces[0].fillcolor").startswith("#a99cf5")


def test_onh_review_opens_a_masked_page_with_no_code_that_needs_its_token(browser, tmp_path):
    (tmp_path / "data_manifest.yaml").write_text(MANIFEST)
    options = ["small", "--masked", "--reviewer", "A", "--no-browser"]
    with pages["serving"](tmp_path, "onh_toolkit", "review", *options) as address:
        lab = pages["Lab"](browser, tmp_path, address)
        lab.page.goto(address.partition("?")[0])
        assert "/login" in lab.page.url
        lab.page.goto(address)
        expect(lab.find(".onh-headline")).to_contain_text("What is your verdict?")
        lab.drawn("evidence")
        expect(lab.find(".onh-note button").first).to_be_enabled()
        lab.page.keyboard.press("3")
        expect(lab.find(".onh-headline")).to_contain_text("Diagnosis")
        assert "import" not in lab.page.inner_text("body") and lab.outside_requests == []
        _, row = lab.download("Export CSV").splitlines()
        assert ",unsure,True," in row and row.endswith(",A,unsure")
        lab.page.close()
    assert (tmp_path / "onh-notes" / "small" / "review.jsonl").exists()
