import numpy as np
import pandas as pd
import pytest
from pytest import approx

from onh_toolkit import published, roc_analysis
from onh_toolkit.plots import groups, mean_eyes, scores
from onh_toolkit.plots.roc import plot_intervals, plot_roc
from onh_toolkit.stats import accuracy, counts
from onh_toolkit.stats.groups import correlations, group_table, single_measures

MARKUP = "<a href='x'>$1$</a>"


@pytest.fixture
def eyes():
    """Draws about the published means, and a column with an awkward name."""
    rng, label = np.random.default_rng(0), np.arange(4000) % 2
    means, sds = (published.MEASURES.filter(like=part).to_numpy().T for part in ("_mean", "_sd"))
    table = pd.DataFrame(rng.normal(means[label], sds[label]), columns=published.MEASURES.index)
    extras = {"age": rng.normal(60, 9, 4000), "score": rng.random(4000), MARKUP: table["r0"]}
    return table.assign(label=label, patient=range(4000), x0=0.3, y0=0.1, **extras)


def test_three_grades_show_as_two_points_and_a_score_as_a_curve(eyes):
    grades = np.digitize(eyes["grT"], [8.7, 9.3])
    rocs = {
        name: roc_analysis(eyes.label, s, n_boot=9) for name, s in [("a", grades), ("b", eyes.grT)]
    }
    points, curve = plot_roc(rocs).data[-2:]
    assert (points.mode, curve.mode) == ("markers", "lines")
    assert list(points.y) == approx([np.mean(grades[1::2] >= least) for least in (2, 1)])
    assert len(curve.x) <= 801
    assert np.trapezoid(curve.y, curve.x) == approx(rocs["b"].summary.iloc[0, 0], abs=0.001)


def test_mean_profiles_of_the_published_groups_are_the_published_ones(eyes):
    lines = [trace for trace in mean_eyes.plot_mean_profiles(eyes, True).data if trace.name]
    assert len(lines) == 8
    for ours, printed in zip(lines[::2], lines[1::2], strict=True):
        assert ours.y == approx(printed.y, abs=0.02)
    normal, glaucoma = mean_eyes.plot_mean_meshes(eyes).data
    centre = 14 * 30 + 14
    assert glaucoma.y[centre] - normal.y[centre] == approx(0.739 - 0.621, abs=0.03)


def test_bars_hold_every_eye(eyes):
    for figure, axis in [
        (scores.plot_scores(eyes), "y"),
        (scores.plot_bands(accuracy.confidence_bands(eyes)), "y"),
        (scores.plot_flow(counts.flow(eyes)), "x"),
    ]:
        assert sum(np.sum(trace[axis]) for trace in figure.data) == len(eyes)


def test_a_column_named_like_markup_stays_text(eyes):
    columns = [MARKUP, "c"]
    for figure in [
        groups.plot_groups(eyes, columns),
        groups.plot_normality(eyes, columns),
        groups.plot_age(eyes, columns),
        groups.plot_effects(group_table(eyes, columns)),
        groups.plot_correlations(correlations(eyes, columns)),
        plot_intervals(single_measures(eyes, columns, n_boot=9), "auc"),
    ]:
        shown = str(figure.to_dict())
        assert "&lt;a href='x'&gt;&#36;1" in shown
        assert "<a href" not in shown
