"""The workbench as it is used: one page of JupyterLab, with a mouse and a keyboard."""

import json
import os
import runpy
import shutil
from pathlib import Path

import pytest
from scipy.stats import theilslopes

expect = pytest.importorskip("playwright.sync_api").expect
pages = runpy.run_path(Path(__file__).with_name("lab.py"))
WALK = str(Path(__file__).with_name("walk.py"))
walking = runpy.run_path(WALK)
# For a longer walk, ONH_WALKS=8 gives that many seeds of the walk and of Python's hashes.
SEEDS = range(int(os.environ.get("ONH_WALKS", 2)))

CELL = """
import gc, pathlib, runpy, time, ipywidgets, psutil
import onh_toolkit as onh, onh_widgets
from sklearn.naive_bayes import GaussianNB

def held():
    while pathlib.Path("hold").exists():
        time.sleep(0.02)

class Slow(GaussianNB):
    def fit(self, X, y):
        held()
        return super().fit(X, y)

walk = runpy.run_path(%r)
cohort = walk["odd_cohort"](pathlib.Path("notes"))
table = cohort.table
bench = onh_widgets.Workbench(cohort, {"Slow": Slow()})
fit, panels = bench.panels["Fit"], bench.panels
left_eye = table.query("eye == 'OS' and label == 1").index[1]
bench.eye = table.index[1]
bench
"""
FOLLOWED_CELL = """
import pathlib, runpy, onh_widgets
bench = onh_widgets.Workbench(runpy.run_path(%r)["followed_cohort"](pathlib.Path("notes")))
bench.eye = bench.state.cohort.table.index[1]
bench.tab("Follow-up")
bench
"""
SLOW_KERNEL = f"import runpy, ipywidgets; runpy.run_path({WALK!r})['slow_down'](ipywidgets.Widget)"
# As on a busy machine, every anywidget misses its two seconds.
TOO_SLOW = """{
  const timeout = AbortSignal.timeout.bind(AbortSignal);
  AbortSignal.timeout = (ms) => ms !== 2000 ? timeout(ms) : { addEventListener: (_, end) => end() };
}"""
MANIFEST = "version: 1\ncohorts:\n  small:\n    synthetic: {people: 4}\n"
TABS = ["Fit", "Model", "Cohort", "ROC", "Review", "Healthy reference"]


@pytest.fixture(scope="module")
def browser(chromium):
    with pages["chromium_browser"](chromium) as browser:
        yield browser


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    with pages["jupyter_lab"](tmp_path_factory.mktemp("lab"), browser) as lab:
        lab.page.add_init_script(TOO_SLOW)
        yield lab


@pytest.fixture(scope="module")
def truth():
    return walking["Truth"]()


def open_workbench(lab, seed, first="", cell=CELL, drawn="pictures"):
    """Open a workbench with no notes, in a kernel with this hash seed."""
    shutil.rmtree(lab.folder / "notes", ignore_errors=True)
    if f"bench{seed}." not in lab.page.url:
        lab.open(f"bench{seed}", "", hash_seed=seed)
    lab.run(f"'bench' in dir() and bench.close()\nshared = False\n{first}")
    expect(lab.find(".onh-workbench")).to_have_count(0)
    run_cell(lab, cell % WALK)
    lab.drawn(drawn)


def run_cell(lab, code):
    cell = "jupyterapp.shell.currentWidget.model.cells.get(0)"
    lab.page.evaluate(f"(code) => {cell}.sharedModel.setSource(code)", code)
    lab.command("notebook:run-all-cells")


@pytest.fixture
def lab(server):
    """The workbench that most tests share, opened again if a walk has replaced it."""
    if "bench0." not in server.page.url or not server.python("shared"):
        open_workbench(server, 0, first="shared = True")
    server.run("bench.state.masked = False")
    server.errors.clear()
    yield server
    (server.folder / "hold").unlink(missing_ok=True)
    assert server.outside_requests == []
    assert [error for error in server.errors if "Failed to initialize model" not in error] == []
    assert server.page.locator(".jp-Cell").count() == 1  # no key went to JupyterLab
    expect(server.find(".onh-workbench")).to_be_visible()


def tab(lab, title):
    lab.press_tab(title)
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
    lab.run("bench.eye = left_eye; frames = []")
    expect(lab.find(".onh-which")).to_contain_text("Left eye")
    marks = lab.find(".onh-pictures .subplot.xy .textpoint")
    lab.drawn("pictures", "layout.xaxis.range[0] > 0")
    assert marks.nth(0).text_content() == "N"
    assert marks.nth(0).bounding_box()["x"] < marks.nth(1).bounding_box()["x"]

    lab.run("fit.player.slider.observe(lambda change: frames.append(change.new), 'value')")
    lab.run("fit.player.play.interval = 20")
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


def test_a_drag_that_outruns_the_kernel_queues_no_stale_frames(lab):
    tab(lab, "Model")
    lab.run("moves = []; panels['Model'].picture.observe(lambda _: moves.append(1), 'spec')")
    lab.slider("Cup radius").locator(".noUi-target").evaluate(
        "(slider) => { for (let n = 20; n <= 90; n++) slider.noUiSlider.set(n) }"
    )
    last = lab.python("panels['Model'].sliders['r0'].stops[90]")
    lab.drawn("profile", f"Math.abs(traces.r0.x[2] - traces.r0.x[0] - {last}) < 1e-6")
    assert lab.python("len(moves)") <= 2  # the first move, and the last


def test_a_click_after_filtering_and_sorting_opens_the_right_eye(lab):
    tab(lab, "Cohort")
    lab.drag("From", 0.3)
    youngest = lab.read("From")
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
    lab.enter(lab.number("Threshold"), str(threshold := 0.02))
    normal = "onh.cross_validate(onh.BayesClassifier(), cohort).scores.query('label == 0')"
    called = lab.python(f"({normal}['score'].dropna() >= {threshold}).tolist()")
    lab.drawn("curves", f"Math.abs(traces.selected.x[0] - {sum(called) / len(called)}) < 1e-9")
    lab.choose("Threshold on", "Slow")
    expect(lab.find(".onh-matrix button")).to_have_text(["–"] * 4)  # not those of the last method
    lab.press("Cancel")
    expect(lab.find(".onh-wait")).to_contain_text("cancelled")
    (lab.folder / "hold").unlink()
    lab.page.get_by_role("checkbox", name="Slow").uncheck()
    lab.press("Resume the cancelled work")
    lab.settled()
    lab.enter(lab.number("Threshold"), str(threshold))
    lab.page.get_by_role("checkbox", name="MRA-style").check()
    lab.drawn("curves", "traces['MRA-style grades']?.mode === 'markers'")
    cell = lab.find(".onh-matrix button").nth(1)
    expect(cell).to_contain_text(f"{sum(called)} false positive")
    before = cell.text_content()
    lab.slider("Prevalence").get_by_role("slider").press("ArrowRight")
    expect(cell).not_to_have_text(before)
    cell.click()
    expect(lab.find(".onh-headline")).to_contain_text("False positive")
    expect(lab.find(".onh-which")).to_contain_text(f"1 of {sum(called)}")
    lab.run("bench.state.threshold = 0.5")


def test_notes_typed_just_before_and_just_after_next_stay_whole(lab):
    first, second, *_ = review(lab, 4)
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
    keyboard.press("Alt+1")
    expect(lab.find(".onh-note")).to_contain_text("“normal” was not taken")
    (lab.folder / "hold").unlink()
    keyboard.type(" as well")
    expect(lab.find(".onh-note")).to_contain_text("Saved.")
    noted(lab, second, verdict="")
    noted(lab, first, verdict="unsure", note="<b>notch</b>\nat 6")
    lab.until(f"bench.state.notes.of({second!r})['note'].split() == 'a bleed as well'.split()")
    lines = (lab.folder / "notes" / "review.jsonl").read_text().split("\n")[1:]
    assert {line["id"] for line in map(json.loads, lines) if "note" in line} >= {first, second}
    lab.press("Previous")
    expect(note).to_have_value("<b>notch</b>\nat 6")
    expect(lab.find(".onh-note .mod-active")).to_have_text("unsure")
    assert "<b>notch</b>\nat 6" in lab.download("Export CSV")


def test_another_notebooks_note_is_shown_and_never_replaced(lab):
    id, *_ = review(lab, 7)
    note = lab.page.get_by_role("textbox", name="Note")
    elsewhere = f"onh_widgets.ReviewNotes(cohort).save_note({id!r}, '%s')"
    lab.run(elsewhere % "notch")
    note.click()
    expect(note).to_have_value("notch")
    note.press_sequentially(" at 6")
    lab.run(elsewhere % r"notch\npale")
    note.press_sequentially(" and 7")
    expect(lab.find(".onh-note")).to_contain_text("Saved.")
    lines = lab.python(f"bench.state.notes.of({id!r})['note']").splitlines()
    assert lines[-1] == "notch at 6 and 7" and "pale" in lines and len(lines) <= 3


def test_a_note_that_cannot_be_saved_says_so_and_is_saved_later(lab):
    id, *_ = review(lab, 9)
    lab.run(
        "notes = bench.state.notes; path, notes.path = notes.path, pathlib.Path('server.log/x')"
    )
    lab.page.get_by_role("textbox", name="Note").fill("pale")
    expect(lab.find(".onh-note")).to_contain_text("Not saved")
    lab.run("notes.path = path")
    noted(lab, id, note="pale")


def test_masked_review_by_keys_shows_the_diagnosis_only_after_the_verdict(lab):
    review(lab, 11)
    lab.press("Similar eyes")
    lab.settled()
    other = lab.python("panels['Review'].evidence.others.index[1]")
    lab.click_at("evidence", 0.3, 0.3, axes="2")
    expect(lab.find(".onh-which")).to_contain_text(other)
    lab.page.get_by_role("checkbox", name="Masked").check()
    for key, verdict in (("Alt+2", "glaucoma"), ("Alt+1", "normal")):
        expect(lab.find(".onh-headline")).to_contain_text("What is your verdict?")
        expect(lab.find(".onh-note button").first).to_be_enabled()
        expect(lab.find(":is(.onh-shares, .onh-evidence) > div")).to_have_count(0)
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


def test_a_click_on_the_landscape_opens_the_dot_under_the_mouse(lab):
    tab(lab, "Healthy reference")
    lab.press("Landscape")
    lab.settled()
    lab.run(  # a glaucomatous eye's dot, drawn later, two pixels from a healthy one
        """
plot = panels["Healthy reference"].scatter
figure = type(plot.figure)(plot.figure)
normal, ill = (next(figure.select_traces({"name": name})) for name in ("normal", "glaucoma"))
low, high = figure.layout.xaxis.range
x, y = (low + high) / 2, sum(figure.layout.yaxis.range) / 2
normal.update(x=[x], y=[y])
ill.update(x=[x + (high - low) / 120], y=[y])
plot.show(figure)"""
    )
    x, y, id = lab.python("[x, y, normal.customdata[0]]")
    lab.drawn("scatter", "traces.normal.x.length === 1")
    lab.click_at("scatter", x, y)
    expect(lab.find(".onh-which")).to_contain_text(id)


def test_nothing_of_the_last_eye_stays_while_the_next_one_loads(lab):
    review(lab, 14)
    lab.drawn("evidence")
    lab.run("scan, cohort.scan = cohort.scan, lambda id: held() or scan(id)")
    (lab.folder / "hold").touch()
    lab.press("Next")
    expect(lab.find(".onh-plot > div")).to_have_count(0)
    expect(lab.find(".onh-headline .onh-big")).to_have_count(0)
    (lab.folder / "hold").unlink()
    lab.drawn("evidence")
    lab.run("del cohort.scan")


def test_memory_has_no_trend_as_eye_follows_eye(lab):
    """One kept figure an eye would add 0.3 MB each. A median slope ignores a single jump."""
    ids, chrome, sizes = review(lab, 20), lab.page.context.new_cdp_session(lab.page), []
    expect(lab.find(".onh-busy")).to_have_count(0)  # work in the background takes memory too
    for id in ids[1:7]:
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
    # JupyterLab looks for a saved output's widget for 2 s, and takes no last look: if the widgets
    # come back during its last pause, it says "model not found". So the output is shown afresh.
    lab.page.evaluate(
        """async () => {
          const { context, model } = jupyterapp.shell.currentWidget;
          model.cells.get(0).outputs.clear();
          await context.save();
        }"""
    )
    lab.page.reload()
    lab.wait_for_kernel()
    lab.page.wait_for_function("Boolean(window.onhPlotly)")
    run_cell(lab, "bench")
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


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_walk_shows_only_true_numbers_and_stores_every_verdict(server, truth, seed):
    open_workbench(server, seed, first=SLOW_KERNEL)
    journal = server.folder / "notes" / "review.jsonl"
    walking["Walk"](server, truth, seed, journal, walking["TABS"]).go(rounds=1)


def test_a_random_walk_over_follow_up_shows_each_eyes_own_change(server):
    open_workbench(server, SEEDS[-1], first=SLOW_KERNEL, cell=FOLLOWED_CELL, drawn="trend")
    truth, journal = walking["FollowedTruth"](), server.folder / "notes" / "review.jsonl"
    walking["Walk"](server, truth, SEEDS[-1], journal, [walking["FollowUp"]]).go(rounds=2)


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
        lab.page.keyboard.press("Alt+3")
        expect(lab.find(".onh-headline")).to_contain_text("Diagnosis")
        assert "import" not in lab.page.inner_text("body") and lab.outside_requests == []
        _, row = lab.download("Export CSV").splitlines()
        assert ",unsure,True," in row and row.endswith(",A,unsure")

        lab.enter(lab.find('input[placeholder="Reviewer\'s name"]'), "B")
        lab.page.wait_for_url("**reviewer=B**")
        lab.page.reload()
        expect(lab.find('input[placeholder="Reviewer\'s name"]')).to_have_value("B")
        expect(lab.find(".onh-note button").first).to_be_enabled()
    lab.press("normal")  # with the server gone
    expect(lab.find(".onh-note")).to_contain_text("Not saved")
    lab.page.close()
    assert (tmp_path / "onh-notes" / "small" / "review.jsonl").exists()
