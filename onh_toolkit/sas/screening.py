"""New eyes as points, with a status for each that cannot be scored."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from onh_toolkit.sas.features import WaveletBasis
from onh_toolkit.sas.images import Prepared
from onh_toolkit.sas.kernel import KernelPCA
from onh_toolkit.scan import Array
from onh_toolkit.status import OUTCOME_COLUMNS, Cause, Outcome, Status

CHUNK = 64  # eyes whose images are in memory at once


def screen(
    eyes: Sequence[Prepared | Outcome],
    bases: Mapping[str, WaveletBasis],
    kernels: Sequence[KernelPCA],
) -> tuple[pd.DataFrame, list[Array]]:
    """Each eye's outcome, gate columns and novelty, and each channel's points (NaN unless ok).

    Novelty is measured before kernel PCA, which sends every distant image to one ordinary point.
    """
    channels = list(bases)
    table = pd.DataFrame([_row(eye, channels) for eye in eyes])
    ok = np.flatnonzero(table["status"] == Status.OK)
    usable: list[Any] = [eyes[row] for row in ok.tolist()]
    points = [np.full((len(eyes), len(basis.kept)), np.nan) for basis in bases.values()]
    novelty = np.full((len(bases), len(eyes)), np.nan)
    for number, (name, basis) in enumerate(bases.items() if usable else []):
        images = np.array([eye.image(name, channels) for eye in usable])
        points[number][ok] = own = basis.encode(basis.packet.transform(images))
        novelty[number, ok] = np.sqrt(kernels[number].distances(own).min(axis=1)) / basis.familiar
    table["novelty"] = novelty.max(axis=0)
    for row in np.flatnonzero(table["novelty"] > 1):
        reason = f"its {channels[novelty[:, row].argmax()]} image is unlike any training eye's"
        table.loc[row, OUTCOME_COLUMNS] = Outcome(Status.UNFAMILIAR, reason, Cause.NOVEL).row
        for each in points:
            each[row] = np.nan
    return table, points


def _row(eye: Prepared | Outcome, channels: list[str]) -> dict[str, Any]:
    if isinstance(eye, Outcome):
        return eye.row
    if absent := [name for name in channels if name not in eye.images]:
        reason = f"the channel {', '.join(absent)} is missing or blank, but the model needs it"
        return Outcome(Status.FAILED, reason, Cause.MISSING_CHANNEL).row | eye.device
    return Outcome().row | eye.device
