import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
LESSONS = NOTEBOOKS[1:4]
# A panel turns a failure into a sentence, which would pass unseen.
NO_PANEL_FAILED = """
import gc, onh_widgets.panel, onh_widgets.toy
for panel in [each for each in gc.get_objects() if onh_widgets.panel.Panel in type(each).__mro__]:
    for slider in panel.sliders.values() if isinstance(panel, onh_widgets.toy.Toy) else ():
        for slider.value in (slider.min, slider.max):
            assert panel.error is None and panel.plot.figure.data, panel.error
    if panel.error:
        raise panel.error
"""


def run(notebook, folder, *checks):
    """The printed output of each further cell."""
    cells = [nbformat.v4.new_code_cell(code) for code in (*checks, NO_PANEL_FAILED)]
    notebook.cells += cells
    resources = {"metadata": {"path": folder}}
    NotebookClient(notebook, resources=resources, store_widget_state=False).execute()
    printed = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output["text"] for output in printed if output.get("name") == "stderr"] == []
    return ["".join(output.get("text", "") for output in cell.outputs) for cell in cells[:-1]]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_gives_its_answers_and_leaves_no_files(path, tmp_path):
    notebook = nbformat.read(path, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    text = "\n".join(cell.source for cell in notebook.cells)
    assert text.count("# change this line") == 1
    assert all(path.with_name(link).exists() for link in re.findall(r"\((\S+\.ipynb)\)", text))
    answers = re.findall(r"<details>(.*?)```python\n(.*?)```", text, re.DOTALL)
    assert len(answers) == text.count("**Exercise") >= (5 if path in LESSONS else 0)
    printed = run(notebook, tmp_path, *(code for _, code in answers))
    for (words, _), output in zip(answers, printed, strict=True):
        stated = re.findall(r"\*\*(-?[\d.]+)\*\*", words)
        assert stated and set(stated) <= set(re.findall(r"-?\d[\d.]*", output)), (stated, output)
    assert not list(tmp_path.iterdir())


def test_the_tour_moves_to_real_eyes_by_one_line(real_data, tmp_path):
    notebook = nbformat.read(NOTEBOOKS[0], 4)
    real = (
        f'load_cohort("nyu-oct", root={str(real_data / "nyu-oct")!r}).select("patient < \'0007\'")'
    )
    [cell] = [cell for cell in notebook.cells if 'load_cohort("demo")' in cell.source]
    cell.source = cell.source.replace('load_cohort("demo")', real)
    run(notebook, tmp_path)
