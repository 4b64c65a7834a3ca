"""New eyes as points, with a status for each that cannot be scored."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from onh_toolkit.eye.scan import Array
from onh_toolkit.eye.status import OUTCOME_COLUMNS, Cause, Outcome, Status
from onh_toolkit.sas.features import Reduction, WaveletBasis
from onh_toolkit.sas.images import Prepared

CHUNK = 64  # eyes whose images are in memory at once


class Screened(NamedTuple):
    """Some eyes, with their outcomes, gate columns and novelty in `table`.

    points: (eyes, coefficients) for each channel. These and `features` are NaN for an unusable eye.
    """

    images: Sequence[Prepared | Outcome]
    table: pd.DataFrame
    points: list[Array]
    features: Array


def screen(
    eyes: Sequence[Prepared | Outcome], bases: Mapping[str, WaveletBasis], reduction: Reduction
) -> Screened:
    """Novelty is measured before kernel PCA, which sends every distant image to one usual point."""
    channels = list(bases)
    table = pd.DataFrame([_row(eye, channels) for eye in eyes])
    ok = np.flatnonzero(table["status"] == Status.OK)
    usable: list[Any] = [eyes[row] for row in ok.tolist()]
    points, components, novelty = [], [], np.empty((len(bases), len(eyes)))
    for number, (name, basis) in enumerate(bases.items()):
        points.append(np.full((len(eyes), len(basis.kept)), np.nan))
        if usable:
            images = np.array([eye.image(name, channels) for eye in usable])
            points[number][ok] = basis.encode(basis.packet.transform(images))
        distances = reduction.kernels[number].distances(points[number])
        novelty[number] = np.sqrt(distances.min(axis=1)) / basis.familiar
        components.append(reduction.kernels[number].components(distances))
    table["novelty"] = novelty.max(axis=0)
    for row in np.flatnonzero(table["novelty"] > 1):
        reason = f"its {channels[novelty[:, row].argmax()]} image is unlike any training eye's"
        table.loc[row, OUTCOME_COLUMNS] = Outcome(Status.UNFAMILIAR, reason, Cause.NOVEL).row
    return Screened(eyes, table, points, reduction.features(components))


def _row(eye: Prepared | Outcome, channels: list[str]) -> dict[str, Any]:
    if isinstance(eye, Outcome):
        return eye.row
    if absent := [name for name in channels if name not in eye.images]:
        reason = f"the channel {', '.join(absent)} is missing or blank, but the model needs it"
        return Outcome(Status.FAILED, reason, Cause.MISSING_CHANNEL).row | eye.device
    return Outcome().row | eye.device
