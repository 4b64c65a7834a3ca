"""The panels' speed. `cases` times the kernel's share of each move.

`python benchmarks/panels.py [NYU_OCT_FOLDER]` times the whole way from slider to picture in
JupyterLab, in headless Chromium, beside a plain FigureWidget that is given a numpy array.
"""

import itertools
import runpy
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from onh_widgets import CohortPanel, FitPanel, ModelPanel, ReferencePanel, ROCPanel

import onh_toolkit as onh

WORKBENCH = """
import onh_toolkit as onh, onh_widgets
bench = onh_widgets.Workbench(onh.load_cohort("demo"))
bench
"""
LARGE = f"""
import runpy, onh_widgets
onh_widgets.Workbench(runpy.run_path({str(Path(__file__).absolute())!r})["table_cohort"](10_000))
"""
PLAIN = """
import numpy as np, plotly.graph_objects as go
from ipywidgets import FloatSlider, VBox
from onh_toolkit.surface.model import mean_params, model_surface
axis = np.linspace(-1.45, 1.45, 256)
def depth(r0): return model_surface(mean_params("normal") | {"r0": r0}, axis, axis)
figure = go.FigureWidget(go.Heatmap(z=depth(0.4), zmin=0.6, zmax=2))
slider = FloatSlider(0.4, min=0.1, max=1, step=0.01, description="Plain")
slider.observe(lambda change: figure.data[0].update(z=depth(change.new)), "value")
VBox([slider, figure]).add_class("plain")
"""
# Each time runs from the input event to the frame that shows the picture changed.
MOVES = """async (slider, [selector, shares]) => {
  const picture = [...document.querySelectorAll(selector)].find((each) => each.checkVisibility());
  const watch = { subtree: true, attributes: true };
  const times = [];
  for (let move = 0; move < 20; move++) {
    const began = performance.now();
    const { min, max } = slider.noUiSlider.options.range;
    slider.noUiSlider.set(min + (max - min) * shares[move % 2]);
    await new Promise((resume) =>
      new MutationObserver((_, self) => resume(self.disconnect())).observe(picture, watch));
    await new Promise((resume) => requestAnimationFrame(() => setTimeout(resume)));
    times.push(performance.now() - began);
    await new Promise((resume) => setTimeout(resume, 100));
  }
  return times;
}"""
WATCH_LASSO = """() => {
  const note = (name) => () => (window[name] = performance.now());
  document.addEventListener("mouseup", note("released"), true);
  document.addEventListener("onh-drawn", note("finished"), true);
  const table = document.querySelector(".onh-hovered").closest(".onh-even").lastChild;
  new MutationObserver(note("answered")).observe(table, { subtree: true, childList: true });
}"""
DRAGS = [
    ("Fit", "Stage", ".onh-pictures .subplot.x2y2 .heatmaplayer", (0.4, 0.7)),
    ("Fit", "Cup radius", ".onh-pictures .subplot.x2y2 .heatmaplayer", (0.25, 0.35)),
    ("Model", "Cup radius", ".onh-picture .heatmaplayer", (0.25, 0.35)),
    ("ROC", "Threshold", ".onh-curves .scatterlayer", (0.3, 0.6)),
    ("Healthy reference", "Step", ".onh-descent .subplot.xy .heatmaplayer", (0.3, 0.6)),
]


def table_cohort(eyes):
    """A cohort with the demo's measures, jittered, and no images."""
    demo = onh.load_cohort("demo")
    measures = onh.measure(demo, progress=False).select_dtypes(float).drop(columns="pixel_mm")
    table = demo.table.join(measures).sample(eyes, replace=True, random_state=0)
    noise = np.random.default_rng(0).normal(size=(eyes, measures.shape[1]))
    table[measures.columns] += 0.2 * noise * measures.std().to_numpy()
    return onh.Cohort(table.reset_index(drop=True).assign(patient=np.arange(eyes) // 2))


def moving(control, *values):
    turns = itertools.cycle(values)
    return lambda: control.set_trait("value", next(turns))


def lassoing(panel):
    halves = itertools.cycle([panel.rows.index[::2], panel.rows.index[1::2]])
    return lambda: panel.state.set_trait("subgroup", tuple(next(halves)))


def lasso_ms(lab):
    """Time a lasso from the button's release until every picture has been drawn again."""
    lab.press("Cohort")
    lab.press("Map")
    lab.drawn("map")
    lab.page.evaluate(WATCH_LASSO)
    times = []
    for right in [0.5, 0.6] * 4:
        lab.lasso("map", 0.02, right)
        lab.page.wait_for_function("window.answered > released")
        lab.settled()
        times.append(lab.page.evaluate("[answered - released, finished - released]"))
    return np.median(times[1:], axis=0)  # the first also gathers the maps


def cases():
    fit = FitPanel(onh.load_cohort("demo"))
    moves = {
        "Model panel, slider": moving(ModelPanel().sliders["r0"], 0.3, 0.6),
        "Fit panel, stage": moving(fit.player.slider, 1, 3),
        "Fit panel, starting value": moving(fit.sliders["r0"], 0.3, 0.6),
        "Healthy reference panel, step": moving(ReferencePanel(fit.state).player.slider, 1, 3),
    }
    for eyes in (300, 10_000):
        cohort = table_cohort(eyes)
        roc, groups = ROCPanel(cohort), CohortPanel(cohort)
        features = roc.features.value
        moves |= {
            f"ROC panel, threshold, {eyes:,} eyes": moving(roc.threshold, 0.3, 0.6),
            f"ROC panel, tick a feature, {eyes:,} eyes": moving(
                roc.features, features[1:], features
            ),
            f"Cohort panel, measure, {eyes:,} eyes": moving(groups.measure, "r0", "c"),
            f"Cohort panel, filter, {eyes:,} eyes": moving(groups.filters.low, 40, 50),
        }
        mapped = CohortPanel(cohort)
        mapped.views.menu.value = "Map"
        moves[f"Cohort panel, lasso, {eyes:,} eyes"] = lassoing(mapped)
    for name, move in moves.items():
        yield name, move, None, None


def in_browser():
    pages = runpy.run_path(Path(__file__).parents[1] / "tests/widgets/lab.py")
    with (
        tempfile.TemporaryDirectory() as folder,
        pages["chromium_browser"](shutil.which("chromium")) as browser,
        pages["jupyter_lab"](Path(folder), browser) as lab,
    ):
        lab.page.set_viewport_size({"width": 1366, "height": 1700})  # for both at once
        lab.open("speed", WORKBENCH, PLAIN)
        began = time.perf_counter()
        lab.command("notebook:run-cell-and-select-next")
        lab.page.wait_for_selector(".onh-pictures .hm image")
        print(f"First picture after {time.perf_counter() - began:.1f} s")
        lab.command("notebook:run-cell")
        lab.page.wait_for_selector(".plain .hm image")

        def median_ms(slider, picture, values):
            handle = lab.slider(slider).locator(".noUi-target")
            return statistics.median(handle.evaluate(MOVES, [picture, values]))

        for tab, slider, picture, values in DRAGS:
            lab.press(tab)
            lab.page.wait_for_selector(picture)
            lab.settled()
            plain = median_ms("Plain", ".plain .heatmaplayer", (0.25, 0.35))
            ours = median_ms(slider, picture, values)
            print(f"{tab}, {slider}: {ours:.0f} ms; plain {plain:.0f} ms; {plain / ours:.1f}x")

        print("Lasso: numbers {:.0f} ms, pictures {:.0f} ms".format(*lasso_ms(lab)))

        for root in (str(Path(each).resolve()) for each in sys.argv[1:]):
            lab.open("real", WORKBENCH.replace('"demo"', f'"nyu-oct", {root!r}'))
            lab.page.set_default_timeout(0)  # its eyes may have to be measured first
            lab.command("notebook:run-all-cells")
            print("Lasso, real eyes: numbers {:.0f} ms, pictures {:.0f} ms".format(*lasso_ms(lab)))

        lab.open("large", LARGE)
        lab.command("notebook:run-all-cells")
        for tab, slider, plot in [("Cohort", "From", "groups"), ("ROC", "Threshold", "curves")]:
            lab.press(tab)
            lab.drawn(plot)
            ours = median_ms(slider, f".onh-{plot} .scatterlayer", (0.2, 0.4))
            print(f"{tab}, {slider}, 10,000 eyes: {ours:.0f} ms")
        print("Lasso, 10,000 eyes: numbers {:.0f} ms, pictures {:.0f} ms".format(*lasso_ms(lab)))


if __name__ == "__main__":
    in_browser()
