"""What one image must show to get any score."""

from typing import Any

from onh_toolkit.scan import Scan
from onh_toolkit.surface.quality import check_scan


def screen_scan(scan: Scan) -> dict[str, Any]:
    """The columns by which `Device` judges a batch. Raises `ScanError` if the image is unfit."""
    check_scan(scan)
    return {"modality": scan.modality, "pixel_mm": scan.pixel_mm}
