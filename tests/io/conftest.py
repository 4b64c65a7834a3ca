import numpy as np
import pytest
import yaml

import onh_toolkit as onh
from onh_toolkit.eye.topography import centred_axis
from onh_toolkit.surface.model import mean_params, model_surface


@pytest.fixture
def surface():
    """Depths of a right eye at any x and y, lopsided both ways so that a flip shows."""
    params = mean_params("normal") | {"x0": 0.15, "y0": 0.1, "b": 0.06}
    return lambda x, y: model_surface(params, np.asarray(x, float), np.asarray(y, float))


@pytest.fixture
def microns(surface):
    """That eye in whole µm, on 48 rows of 64 columns of 0.05 mm."""
    return np.rint(1000 * surface(centred_axis(64, 0.05), -centred_axis(48, 0.05)))


@pytest.fixture
def scales():
    return {"pixel_mm": 0.05, "depth_mm": 0.001}


@pytest.fixture
def study(tmp_path, scales):
    """Loads a cohort from its table's text (None if it is written already) and its entry."""

    def load(text=None, scan=(), encoding="utf-8", **entry):
        if text is not None:
            (tmp_path / "eyes.csv").write_bytes(text.encode(encoding))
        entry = entry if "files" in entry else {"table": "eyes.csv", **entry}
        if scan is not None:
            entry["scan"] = scales | dict(scan)
        manifest = tmp_path / "manifest.yaml"
        manifest.write_text(yaml.safe_dump({"cohorts": {"study": entry}}), "utf-8")
        return onh.load_cohort("study", manifest=manifest)

    return load


@pytest.fixture
def bscans(surface):
    """That eye's B-scans of 64 A-scans along any lines, at 0.02 mm a sample."""

    def along(lines):
        ilm = np.array([np.diag(surface(*np.linspace(*line, 64).T)) for line in np.array(lines)])
        below = np.arange(120)[:, None] * 0.02 - (ilm[:, None] - 0.4)
        tissue = np.clip(below / 0.02 + 0.5, 0, 1) * np.where(below < 0.35, 140, 60)
        return (20 + tissue + np.random.default_rng(0).normal(0, 4, below.shape)).astype(np.uint8)

    return along


@pytest.fixture
def misfit(surface):
    """The RMS distance in mm of a scan's middle from that eye, apart from its offset."""

    def distance(scan):
        inside = np.hypot(scan.x, scan.y[:, None]) < 1.4
        return np.std((scan.depth - surface(scan.x, scan.y))[inside])

    return distance
