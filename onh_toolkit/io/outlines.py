"""A disc outline as the user gives it: points in a cell or a file, or an ellipse."""

import re
from pathlib import Path

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.topography import Array
from onh_toolkit.io.manifest import ScanSettings
from onh_toolkit.io.numbers import parse_matrix
from onh_toolkit.io.text import naming, read_text

ELLIPSE = ["outline_x_mm", "outline_y_mm", "outline_width_mm", "outline_height_mm", "outline_angle"]


def ellipse(x: float, y: float, width: float, height: float, angle: float = 0.0) -> Array:
    """Make 72 points from the centre and the full axes, turned by `angle` degrees from +x to +y.

    >>> ellipse(0.1, 0, 1.6, 1.8).max(axis=0).round(2).tolist()
    [0.9, 0.9]
    """
    around = np.radians(np.arange(0, 360, 5))
    upright = (width * np.cos(around) + 1j * height * np.sin(around)) / 2
    points = complex(x, y) + upright * np.exp(1j * np.radians(angle))
    return np.column_stack([points.real, points.imag])


def names_file(value: str) -> bool:
    """Tell whether a setting is a path, and not a list of points."""
    return bool(re.search(r"[^\d\s.,;()\[\]eE+-]", value))


def read_outline(settings: ScanSettings) -> Array | None:
    """Read the outline, in mm from the middle of the image, if the settings give one."""
    if text := settings.outline:
        settings.refuse(ELLIPSE, "`outline` gives the disc's edge")
        with naming("its outline cannot be read"):
            lines = read_text(Path(text)) if names_file(text) else re.sub(r"[;\])],?", "\n", text)
            points = parse_matrix(re.sub(r"[(\[]", "", lines))
        return points[:, ::-1] if re.match(r"(?i)\W*y[^\n\d]*x", lines) else points  # headed y, x
    if not any(numbers := [getattr(settings, key) for key in ELLIPSE]):
        return None
    if None in numbers:
        raise ScanError(f"an ellipse needs {', '.join(ELLIPSE[:-1])}")
    return ellipse(*numbers)
