import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
# A panel turns a failure into a sentence, which would pass unseen.
NO_PANEL_FAILED = """
import gc, onh_widgets.panel
for panel in [each for each in gc.get_objects() if onh_widgets.panel.Panel in type(each).__mro__]:
    if panel.error:
        raise panel.error
"""


def run(notebook, folder):
    notebook.cells.append(nbformat.v4.new_code_cell(NO_PANEL_FAILED))
    NotebookClient(notebook, resources={"metadata": {"path": folder}}, timeout=1200).execute()


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_clean_and_runs(path, tmp_path):
    notebook = nbformat.read(path, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    text = "\n".join(cell.source for cell in notebook.cells)
    assert text.count("# change this line") == 1
    assert all(path.with_name(link).exists() for link in re.findall(r"\((\S+\.ipynb)\)", text))
    run(notebook, tmp_path)


def test_the_tour_moves_to_real_eyes_by_one_line(real_data, tmp_path):
    notebook = nbformat.read(NOTEBOOKS[0], 4)
    real = f'load_cohort("nyu-oct", root={str(real_data / "nyu-oct")!r})'
    [cell] = [cell for cell in notebook.cells if 'load_cohort("demo")' in cell.source]
    cell.source = cell.source.replace('load_cohort("demo")', real)
    run(notebook, tmp_path)
