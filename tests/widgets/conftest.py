import pytest

from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.datasets.synthetic import demo_cohort


@pytest.fixture(scope="session")
def small_demo():
    return demo_cohort(people=50)


@pytest.fixture
def cohort(small_demo, tmp_path):
    table, scans = small_demo
    return Cohort(table.copy(), scans, "small", synthetic=True, notes=tmp_path / "notes")


@pytest.fixture(scope="session")
def on_show():
    """All the words and figures that a widget sends to the page to be shown."""

    def text(widget):
        if "onh-hidden" in widget._dom_classes:
            return ""
        own = [getattr(widget, name, "") for name in ("value", "description", "message", "spec")]
        return " ".join([*map(str, own), *map(text, getattr(widget, "children", ()))])

    return text
