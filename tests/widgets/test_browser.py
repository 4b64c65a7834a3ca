"""The workbench as it is used: one page of JupyterLab, with a mouse and a keyboard."""

import json

import pytest

expect = pytest.importorskip("playwright.sync_api").expect

CELL = """
import gc, pathlib, ipywidgets, psutil
import onh_toolkit as onh, onh_widgets
from onh_toolkit.datasets.synthetic import demo_cohort

table, scans = demo_cohort(people=50)
table = table.rename(index={table.index[0]: "<img src=x onerror=alert(1)>"})
cohort = onh.Cohort(table, scans, "small", synthetic=True, notes=pathlib.Path("notes"))
bench = onh_widgets.Workbench(cohort)
fit, panels = bench.panels["Fit"], bench.panels
bench
"""
TABS = ["Fit", "Model", "Cohort", "ROC", "Review", "Healthy reference"]


@pytest.fixture(scope="module")
def opened(jupyter_lab, chromium, tmp_path_factory):
    with jupyter_lab(tmp_path_factory.mktemp("lab"), chromium) as lab:
        lab.open("bench", CELL)
        lab.command("notebook:run-all-cells")
        expect(lab.find(".onh-workbench, .jp-RenderedText")).to_contain_text("Healthy reference")
        yield lab


@pytest.fixture
def lab(opened):
    opened.python("0", first="bench.state.masked = False")
    yield opened
    assert opened.outside_requests == [] and opened.errors == []


def tab(lab, title):
    lab.press(title)
    lab.until(f"bench.tabs.value == {title!r} and {title!r} in panels")
    expect(lab.find(".onh-panel")).to_contain_text(lab.python(f"panels[{title!r}].intro"))
    lab.settled()


def test_fit_plays_and_is_mended_by_a_click_on_a_left_eye(lab):
    tab(lab, "Fit")
    lab.python("0", first="bench.eye = table.query('eye == \"OS\" and label == 1').index[1]")
    expect(lab.find(".onh-which")).to_contain_text("Left eye")
    marks = lab.find(".onh-pictures .subplot.xy .textpoint")
    lab.drawn("pictures", "layout.xaxis.range[0] > 0")
    assert marks.nth(0).text_content() == "N"
    assert marks.nth(0).bounding_box()["x"] < marks.nth(1).bounding_box()["x"]

    lab.drag("Stage", 0)
    expect(lab.find(".onh-caption")).to_contain_text("The image.")
    lab.press("Forward")
    lab.press("Forward")
    assert lab.drawn("pictures", "traces.deepest?.x.length") == 50
    lab.find(".widget-play button").first.click()
    expect(lab.find(".onh-caption")).to_contain_text("Region R")
    lab.drawn("pictures", "Boolean(traces.R)")
    lab.drawn("solid", "traces[0].type === 'surface' && Boolean(graph.querySelector('canvas'))")

    assert lab.python("fit.start") is None  # nothing above was a change of starting values
    lab.click_at("pictures", 0.3, -0.2)
    expect(lab.find(".onh-panel")).to_contain_text("from your values")
    assert lab.python("[fit.start['x0'], fit.start['y0']]") == pytest.approx([0.3, -0.2], abs=0.04)
    lab.press("Keep this fit")
    expect(lab.find(".onh-panel")).to_contain_text("counts as manual")
    lab.press("Undo the kept fit")
    expect(lab.find(".onh-panel")).to_contain_text("automatic values")


def test_a_click_pulls_the_disc_outline(lab):
    tab(lab, "Fit")
    lab.press("Disc outline")
    lab.click_at("outline", 0, 1.3)
    lab.drawn("outline", "Math.abs(Math.max(...traces.outline.y) - 1.3) < 0.03")
    lab.press("Keep this outline")
    lab.until("cohort.scan(bench.eye).outline[:, 1].max() > 1.27")
    lab.press("Undo the kept outline")
    lab.until("not cohort.mends")
    lab.press("Surface")


def test_the_model_follows_its_sliders_and_presets(lab):
    tab(lab, "Model")
    radius = lab.drag("Cup radius", 0.8)
    assert radius > 0.9
    lab.drawn("profile", f"Math.abs(traces.r0.x[2] - {radius}) < 1e-6")
    for group in ("glaucoma", "normal"):
        lab.press(f"Mean {group} eye")
        expect(lab.slider("Cup depth")).to_have_value("0.74" if group == "glaucoma" else "0.62")
        expect(lab.find(".onh-panel")).to_contain_text(f"scores as {group}")


def test_a_sketched_frame_looks_like_plotlys_own(lab):
    tab(lab, "Fit")
    lab.python("0", first="bench.eye = table.query('eye == \"OS\" and label == 1').index[1]")
    lab.python("0", first="fit.player.slider.value = 3")
    expect(lab.find(".onh-caption")).to_contain_text("The refit")
    lab.settled()
    gaps = lab.slider("Stage").evaluate(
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
          slider.stepUp(2);
          slider.dispatchEvent(new Event("input"));
          await until(() => look()[0] !== before[0]);
          const sketched = look(), redrawn = data !== plot.lastChild.data;
          await until(() => plot.ariaBusy === "false");
          const [old, a, b] = await Promise.all([before, sketched, look()].map(([u]) => pixels(u)));
          const gap = (one) => Math.max(...one.map((value, i) => Math.abs(value - b[i])));
          const ring = Math.abs(sketched[1].x - look()[1].x);
          return { redrawn, colour: gap(a), change: gap(old), ring };
        }"""
    )
    assert not gaps["redrawn"] and gaps["colour"] <= 4 < gaps["change"] and gaps["ring"] < 1


def test_a_click_after_filtering_and_sorting_opens_the_right_eye(lab):
    tab(lab, "Cohort")
    youngest = lab.drag("From", 0.4)
    count = lab.python(f"int((table['age'] >= {youngest}).sum())")
    expect(lab.find(".onh-panel")).to_contain_text(f"{count} of")
    lab.settled()
    d_prime = lab.python("panels['Cohort'].ranking.at['r0', 'd_prime']")
    lab.click_at("effects", d_prime / 2, "Cup radius r0")
    lab.drawn("groups", "layout.yaxis.title.text.includes('r0')")
    lab.drawn("ages", "layout.yaxis.title.text.includes('r0')")
    lab.drawn("matrix", "traces[0].x.includes('age')")
    x, y = lab.drawn("groups", "[traces.glaucoma.x.at(-1), traces.glaucoma.y.at(-1)]")
    lab.click_at("groups", x, y)
    lab.drawn("groups", f"traces.selected?.y[0] === {y}")
    widest = f"onh.measure(cohort.select('age >= {youngest} and label == 1'))['r0'].idxmax()"
    assert lab.python("bench.eye") == lab.python(widest)
    lab.press("Clear filters")
    tab(lab, "Fit")
    assert lab.python("fit.scan.id") == lab.python(widest)


def test_roc_follows_the_threshold_and_hands_a_cell_to_review(lab):
    tab(lab, "ROC")
    lab.page.get_by_role("checkbox", name="MRA-style").check()
    lab.drawn("curves", "traces['MRA-style grades']?.mode === 'markers'")
    threshold = lab.drag("Threshold", 0.15)
    normal = "onh.cross_validate(onh.BayesClassifier(), cohort).scores.query('label == 0')"
    called = lab.python(f"({normal}['score'].dropna() >= {threshold}).tolist()")
    lab.drawn("curves", f"Math.abs(traces.selected.x[0] - {sum(called) / len(called)}) < 1e-9")
    cell = lab.find(".onh-matrix button").nth(1)
    expect(cell).to_contain_text(f"{sum(called)} false positives")
    before = cell.text_content()
    lab.drag("Prevalence", 0.95)
    expect(cell).not_to_have_text(before)
    cell.click()
    expect(lab.find(".onh-headline")).to_contain_text("False positive")
    expect(lab.find(".onh-which")).to_contain_text(f"1 of {sum(called)}")
    lab.python("0", first="bench.state.threshold = 0.5")


def test_a_note_typed_just_before_next_stays_with_its_eye(lab):
    tab(lab, "Review")
    first, second = lab.python("bench.state.review('mistakes')")[:2]
    expect(lab.find(".onh-which")).to_contain_text(first)
    lab.drawn("map", "traces.filter((each) => each.type === 'heatmap').length === 2")
    lab.drawn("grades", "layout.annotations[0].text.startsWith('MRA-style')")
    lab.press("unsure")
    note = lab.page.get_by_role("textbox", name="Note")
    note.press_sequentially("<b>notch</b> at 6")
    lab.press("Next")
    expect(lab.find(".onh-which")).to_contain_text(second)
    expect(note).to_have_value("")
    lines = (lab.folder / "notes" / "review.jsonl").read_text().split("\n")[1:]
    assert {json.loads(line)["id"] for line in lines} == {first}
    lab.press("Previous")
    expect(note).to_have_value("<b>notch</b> at 6")
    expect(lab.find(".onh-note .mod-active")).to_have_text("unsure")
    lab.press("Export CSV")
    expect(lab.find(".onh-panel")).to_contain_text("Written to")
    assert "<b>notch</b> at 6" in (lab.folder / "notes" / "review.csv").read_text()

    lab.settled()
    other = lab.python("panels['Review'].evidence.others.index[1]")
    lab.click_at("neighbours", 0.3, 0.3, axes="2")
    expect(lab.find(".onh-which")).to_contain_text(other)


def test_masked_review_shows_the_diagnosis_only_after_the_verdict(lab):
    tab(lab, "Review")
    masked = lab.page.get_by_role("checkbox", name="Masked")
    masked.check()
    expect(lab.find(".onh-headline")).to_contain_text("What is your verdict?")
    expect(lab.find(":is(.onh-shares, .onh-map, .onh-neighbours) > div")).to_have_count(0)
    id = lab.python("bench.eye")
    assert id not in lab.find(".onh-workbench").inner_text()
    lab.press("glaucoma")
    expect(lab.find(".onh-headline")).to_contain_text("Diagnosis")
    expect(lab.find(".onh-which")).to_contain_text(id)
    masked.uncheck()
    lab.until("not bench.state.masked")


def test_the_descent_is_scrubbed_and_a_dot_opens_another_eye(lab):
    tab(lab, "Healthy reference")
    lab.python("0", first="ref = panels['Healthy reference']; bench.eye = ref.stepper.ids[0]")
    scores = lab.python("ref.path.scores.tolist()")
    lab.drawn("scores", f"traces.now.y[0] === {scores[-1]}")
    size = "Math.max(...traces[3].z.map((row) => Math.max(...row.map((z) => Math.abs(z) || 0))))"
    whole = lab.drawn("descent", size)
    step = int(lab.drag("Step", 0.3))
    lab.drawn("scores", f"traces.now.y[0] === {scores[step]}")
    lab.drawn("descent", f"{size} < {0.8 * whole}")
    x, y, id = lab.drawn(
        "scatter",
        """((dots, i = dots.x.indexOf(Math.min(...dots.x))) =>
          [dots.x[i], dots.y[i], dots.customdata[i]])(traces.normal)""",
    )
    lab.click_at("scatter", x, y)
    expect(lab.find(".onh-which")).to_contain_text(id)


def test_an_id_that_looks_like_html_stays_text(lab):
    tab(lab, "Review")
    lab.page.get_by_role("textbox").and_(lab.find("input")).fill("onerror")
    lab.page.keyboard.press("Enter")
    expect(lab.find(".onh-which")).to_contain_text("<img src=x onerror=alert(1)>")
    expect(lab.page.locator(".onh img")).to_have_count(0)


def test_a_drag_that_outruns_the_kernel_queues_no_stale_frames(lab):
    tab(lab, "Model")
    watch = "frames = []; panels['Model'].picture.observe(lambda _: frames.append(1), 'spec')"
    lab.python("0", first=watch)
    radius = lab.slider("Cup radius").evaluate(
        """(slider) => {
          for (let move = 0; move < 100; move++) {
            slider.value = 0.1 + move / 100;
            slider.dispatchEvent(new Event("input"));
          }
          return slider.valueAsNumber;
        }"""
    )
    lab.drawn("profile", f"Math.abs(traces.r0.x[2] - {radius}) < 1e-6")
    assert lab.python("len(frames)") <= 2  # the first move, and the last


def test_200_moves_and_50_cases_leak_nothing(lab):
    chrome = lab.page.context.new_cdp_session(lab.page)

    def use(moves, cases):
        tab(lab, "Model")
        sweep = f"for n in range({moves}): panels['Model'].sliders['r0'].value = 0.2 + n / 400"
        lab.python("0", first=sweep)
        lab.drawn("profile", f"Math.abs(traces.r0.x[2] - {0.2 + (moves - 1) / 400}) < 1e-6")
        tab(lab, "Review")
        ids = lab.python("bench.state.review('all eyes')")
        for id in ids[1 : cases + 1]:
            lab.find("button:text-is('Next')").click()
            expect(lab.find(".onh-which")).to_contain_text(id)
        lab.settled()
        chrome.send("HeapProfiler.collectGarbage")
        return {
            "widgets": lab.python("len(ipywidgets.widget._instances)", first="gc.collect()"),
            "canvases": lab.page.locator(".onh canvas").count(),
            "kernel MB": lab.python("psutil.Process().memory_info().rss") / 1e6,
            "page MB": chrome.send("Runtime.getHeapUsage")["usedSize"] / 1e6,
        }

    # Each fold's model sets up its synthesis once, when it first draws a map.
    tab(lab, "Review")
    folds = "bench.state.results.scores('SAS').dropna().drop_duplicates('fold').index"
    lab.python("0", first=f"for id in {folds}: bench.eye = id")
    before, after = use(moves=10, cases=3), use(moves=200, cases=50)
    assert (after["widgets"], after["canvases"]) == (before["widgets"], before["canvases"])
    assert after["kernel MB"] < before["kernel MB"] + 25
    assert after["page MB"] < before["page MB"] + 10


def test_every_tab_draws_again_after_a_reload_in_the_dark_with_nothing_clipped(lab):
    lab.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(lab.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    lab.page.evaluate("jupyterapp.commands.execute('docmanager:save')")
    lab.page.reload()
    lab.wait_for_kernel()
    for title in TABS:
        tab(lab, title)
        figure = lab.find(".onh-plot > .js-plotly-plot").first
        assert figure.evaluate("(graph) => graph._fullLayout.font.color") == "#e8eaed"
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
