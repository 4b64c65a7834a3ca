"""New eyes as points, with a status for each that cannot be scored."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from onh_toolkit.batch import Failure
from onh_toolkit.sas.features import Coder
from onh_toolkit.sas.images import Prepared
from onh_toolkit.sas.kernel import KernelPCA
from onh_toolkit.scan import Array

LACKS_CHANNEL = "is missing or blank, but the model needs it"
Objection = Callable[..., str]  # why a modality and pixel size are refused, or ''


def screen(
    eyes: Sequence[Prepared | Failure],
    coders: Mapping[str, Coder],
    kernels: Sequence[KernelPCA],
    objection: Objection,
) -> tuple[pd.DataFrame, list[Array]]:
    """Each eye's status, reason, device and novelty, and each channel's points (NaN unless ok).

    Novelty is measured before kernel PCA, which sends every distant image to one ordinary point.
    """
    channels = list(coders)
    rows = [_status(eye, channels, objection) for eye in eyes]
    table = pd.DataFrame(rows, columns=["status", "reason", "modality", "pixel_mm"])
    ok = np.flatnonzero(table["status"] == "ok")
    usable: list[Any] = [eyes[row] for row in ok.tolist()]
    points = [np.full((len(eyes), len(coder.kept)), np.nan) for coder in coders.values()]
    novelty = np.full((len(coders), len(eyes)), np.nan)
    for number, (name, coder) in enumerate(coders.items() if usable else []):
        images = np.array([eye.image(name, channels) for eye in usable])
        points[number][ok] = own = coder.encode(coder.packet.transform(images))
        novelty[number, ok] = np.sqrt(kernels[number].distances(own).min(axis=1)) / coder.familiar
    table["novelty"] = novelty.max(axis=0)
    for row in np.flatnonzero(table["novelty"] > 1):
        reason = f"its {channels[novelty[:, row].argmax()]} image is unlike any training eye's"
        table.loc[row, ["status", "reason"]] = "unfamiliar", reason
        for each in points:
            each[row] = np.nan
    return table, points


def _status(eye: Prepared | Failure, channels: list[str], objection: Objection) -> dict[str, Any]:
    if isinstance(eye, Failure):
        return vars(eye)
    if reason := objection(**eye.device):
        return {"status": "refused", "reason": reason, **eye.device}
    if absent := [name for name in channels if name not in eye.images]:
        reason = f"the channel {', '.join(absent)} {LACKS_CHANNEL}"
        return {"status": "failed", "reason": reason, **eye.device}
    return {"status": "ok", "reason": "", **eye.device}
