"""Take the pictures in docs/images again: python tests/widgets/screenshots.py"""

import io
import shutil
import tempfile
from pathlib import Path

from lab import chromium_browser, jupyter_lab
from PIL import Image

IMAGES = Path(__file__).parents[2] / "docs" / "images"
CELL = """
import onh_toolkit as onh, onh_widgets
bench = onh_widgets.Workbench(onh.load_cohort("demo"))
bench
"""
WIDE_CUPS = "tuple(panel.results.components.query('component_1 > 2').index)"
# Each picture's tab, what is done there first, and the plot that is drawn last.
SHOTS = {
    "fit": ("Fit", "", "pictures"),
    "model": ("Model", "panel.preset('glaucoma')", "profile"),
    "cohort": ("Cohort", "", "groups"),
    "map": ("Cohort", f"panel.views.menu.value = 'Map'; panel.state.subgroup = {WIDE_CUPS}", "map"),
    "roc": ("ROC", "panel.methods.value = ('Bayes classifier', 'SAS', 'MRA-style')", "curves"),
    "review": ("Review", "panel.queue.value = 'false positive'", "evidence"),
    "healthy-reference": ("Healthy reference", "panel.eye = 'S052-OD'", "section"),
}

with (
    tempfile.TemporaryDirectory() as folder,
    chromium_browser(shutil.which("chromium")) as browser,
    jupyter_lab(Path(folder), browser) as lab,
):
    lab.page.set_viewport_size({"width": 1382, "height": 1000})
    IMAGES.mkdir(exist_ok=True)
    lab.open("shots", CELL)
    lab.command("notebook:run-all-cells")
    lab.drawn("pictures")
    lab.page.add_style_tag(content=".onh-workbench { padding: 8px; box-sizing: border-box; }")
    # The progress and the temporary path of the notes would differ in each run.
    lab.page.add_style_tag(content=".onh-progress, .onh-wide > .widget-html { display: none; }")
    for name, (tab, code, last) in SHOTS.items():
        assert lab.python("panel.error is None", first=f"panel = bench.tab({tab!r})\n{code}")
        lab.drawn(last)
        lab.page.wait_for_timeout(1000)
        lab.settled()
        picture = Image.open(io.BytesIO(lab.find(".onh-workbench").screenshot())).convert("RGB")
        picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(
            IMAGES / f"{name}.png", optimize=True
        )
