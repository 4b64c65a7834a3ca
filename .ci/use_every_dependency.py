"""Run the readers' tests and the main jobs, and fail if they leave any dependency unused."""

import re
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import onh_widgets
import pytest
from jupyterlab.labapp import LabApp
from voila.app import Voila

import onh_toolkit as onh
from onh_toolkit.cli import app
from onh_toolkit.plots.eye import boundary
from onh_toolkit.stats.trends import group_rates

TESTS = Path(__file__).parents[1] / "tests"


def run_main_jobs() -> None:
    """Make a report, a figure, the panels and a mixed model in the working folder."""
    manifest = (
        "cohorts: {few: {synthetic: {people: 40}}, long: {synthetic: {people: 4, visits: 3}}}"
    )
    Path("data_manifest.yaml").write_text(manifest, "utf-8")
    cohort, followed = onh.load_cohort("few"), onh.load_cohort("long")
    assert not app(["check", "few"], standalone_mode=False)
    report = onh.analyse(cohort, out="results", folds=2, n_boot=100)
    onh.save_figure(report.figures["roc"], "roc.png")
    onh_widgets.Workbench(cohort)
    assert group_rates(onh.measure(followed)["zm"], followed.visits)["rate"].notna().all()
    assert len(boundary(np.eye(4) > 0, np.arange(4), np.arange(4))["x"])
    for server in (LabApp, Voila):
        assert server.class_get_help()


def unused_dependencies() -> set[str]:
    """List the dependencies, with those for devices, of which no module was imported."""
    owners = metadata.packages_distributions()
    used = {name.lower().replace("_", "-") for top in sys.modules for name in owners.get(top, [])}
    required = [each for each in metadata.requires("onh-toolkit") if not re.search(r"dev\b", each)]
    return {re.split("[^a-z0-9-]", each)[0] for each in required} - used


if __name__ == "__main__":
    readers = [str(TESTS / "io"), str(TESTS / "datasets/test_downloads.py")]
    if pytest.main(["-q", "-p", "no:cacheprovider", *readers]):
        sys.exit("The readers' tests fail.")
    run_main_jobs()
    if unused := unused_dependencies():
        sys.exit(f"Nothing here uses {', '.join(sorted(unused))}: add a job, or drop them.")
    print("Every dependency works.")
