"""Every example in the manual and the docstrings runs, and every link leads somewhere."""

import doctest
import importlib
import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import pytest

import onh_toolkit

TOP = Path(__file__).parents[1]
PAGES = [TOP / "README.md", *sorted((TOP / "docs").glob("*.md"))]
MODULES = [
    module.name
    for module in pkgutil.walk_packages(onh_toolkit.__path__, "onh_toolkit.")
    if not module.name.endswith("__main__")
]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_and_its_links_hold(page, request):
    text, names = page.read_text(encoding="utf-8"), {}
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        if "save_figure" in block:
            request.getfixturevalue("chromium")
        exec(compile(block, page.name, "exec"), names)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in ["-".join(re.findall(r"[\w-]+", each.lower())) for each in headings]


def test_the_docstrings_examples_hold():
    results = [doctest.testmod(importlib.import_module(name)) for name in MODULES]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 10


def test_the_api_page_is_current_and_has_every_public_name():
    page = (TOP / "docs" / "api.md").read_text(encoding="utf-8")
    assert page == runpy.run_path(TOP / "docs" / "make_api.py")["page"](), "run docs/make_api.py"
    assert [name for name in onh_toolkit.__all__ if f"`{name}`" not in page] == []


def test_every_public_function_and_class_documents_its_parameters():
    for name in onh_toolkit.__all__:
        item = getattr(onh_toolkit, name)
        if inspect.isfunction(item) or name.endswith(("Classifier", "Search", "Cohort", "Model")):
            named = set(re.findall(r"\w+", item.__doc__.partition("Parameters\n")[2]))
            assert set(inspect.signature(item).parameters) <= named, name
            assert ">>>" in item.__doc__, name
