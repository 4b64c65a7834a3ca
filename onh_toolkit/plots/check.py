"""What `onh check` shows: the mean right and left eye, and the list of problems."""

import html

import plotly.graph_objects as go

from onh_toolkit.check import Check
from onh_toolkit.plots import style
from onh_toolkit.plots.eye import SIDE_NAMES, View, channel, eye_figure


def plot_mean_eyes(check: Check) -> go.Figure:
    """Draw the mean depth, and any reflectance, of the right and of the left eyes.

    Parameters
    ----------
    check : Check
        From `check_cohort`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> from onh_toolkit import load_cohort
    >>> from onh_toolkit.check import check_cohort
    >>> figure = plot_mean_eyes(check_cohort(load_cohort("demo").select("age > 80")))
    """
    sides = {eye: f"{SIDE_NAMES[eye]} (n = {check.counts[eye]})" for eye in check.means}
    views = [
        View(f"Mean {name}, {sides[eye]}", eye, [channel(scan, name)])
        for name in ("depth", "reflectance")
        for eye, scan in check.means.items()
        if name in scan.channels
    ]
    figure = eye_figure(views, len(check.means), side=300, title=check.cohort.name)
    return style.mark_synthetic(figure, check.cohort.synthetic)


def check_page(check: Check) -> str:
    """Write the check as a page that needs no network."""
    figure = plot_mean_eyes(check).to_html(full_html=False, config={"displayModeBar": False})
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>onh check</title>
<style>
body {{font: 15px/1.5 system-ui, sans-serif; color: {style.INK}; max-width: 52em; margin: 2em auto}}
th, td {{text-align: left; vertical-align: top; padding: .3em 1em .3em 0}}
td {{border-top: 1px solid {style.GRID}}} table {{border-collapse: collapse}}
</style>
<h1>Orientation and problems</h1>
<p style="white-space: pre-line">{html.escape(repr(check.cohort))}</p>
<p><b>{check.summary}</b></p>
<p>Each side is drawn as the camera saw it, so the two should be mirror images. The cup is dark. The
surface round it is deepest (darkest) on the temporal side, T. Without a trained model,
nothing here can tell S swapped with I: check that on one eye whose notch you know.</p>
{figure}
{"" if check.problems.empty else check.problems.to_html(index=False, border=0)}
<p><small>{html.escape(check.cohort.credit)}</small></p>
</html>"""
