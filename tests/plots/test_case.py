import numpy as np
import pandas as pd

from onh_toolkit.plots.case import plot_shares, plot_standing


def test_a_large_group_is_thinned_but_keeps_its_extremes_and_their_ids():
    rng = np.random.default_rng(0)
    eyes = pd.DataFrame({"r0": rng.normal(size=10_000), "label": 0, "patient": 0}).rename(index=str)
    _, dots, ring = plot_standing(eyes, "r0", "17").data
    assert len(dots.y) <= 500 and {eyes["r0"].idxmin(), eyes["r0"].idxmax()} < set(dots.customdata)
    np.testing.assert_array_equal(dots.y, eyes["r0"][list(dots.customdata)])
    assert ring.y[0] == eyes.at["17", "r0"]


def test_shares_are_ordered_by_size_and_named_with_their_values():
    values = pd.DataFrame({"own": 0.6, "normal": 0.44}, ["r0"])
    figure = plot_shares(pd.Series({"r0": 0.5, "<i>": -2, "prior": 0}), values)
    assert list(figure.data[0].x) == [-2, 0.5]
    names = [note.text for note in figure.layout.annotations]
    assert names == ["&lt;i&gt;", "Cup radius r0 (mm) = 0.6; normal 0.44"]
