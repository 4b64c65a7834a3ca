import numpy as np
import pytest

from onh_toolkit.eye.scan import Scan
from onh_toolkit.plots.eye import View, channel, eye_figure, plot_scan


def scan_with_pit_at_top_left(eye):
    depth = np.zeros((64, 96))
    depth[5, 7] = 1
    return Scan.from_arrays(depth, (0.03, 0.05), eye)


def share_of_axis(value, axis):
    return (value - axis.range[0]) / (axis.range[1] - axis.range[0])


@pytest.mark.parametrize(("eye", "left_mark"), [("OD", "T"), ("OS", "N")])
def test_an_eye_is_drawn_as_the_camera_saw_it(eye, left_mark):
    figure = plot_scan(scan_with_pit_at_top_left(eye))
    picture, compass = figure.data
    row, column = np.argwhere(picture.z == 1)[0]
    assert share_of_axis(picture.x[column], figure.layout.xaxis) == pytest.approx(7.5 / 96)
    assert share_of_axis(picture.y[row], figure.layout.yaxis) == pytest.approx(1 - 5.5 / 64)
    across = share_of_axis(np.array(compass.x), figure.layout.xaxis)
    assert compass.text[across.argmin()] == left_mark
    assert compass.text[np.argmax(compass.y)] == "S"


def test_titles_stay_text_and_an_empty_image_draws():
    scan = Scan.from_arrays(np.full((64, 64), np.nan), (0.05, 0.05), "OD")
    figure = eye_figure([View("<b>id</b>", "OD", [channel(scan)])] * 5, columns=3)
    assert [note.text for note in figure.layout.annotations] == ["&lt;b&gt;id&lt;/b&gt;"] * 5
