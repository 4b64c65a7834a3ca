"""New eyes as points, with a status for each that cannot be scored."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from onh_toolkit.cohort.scans import Record
from onh_toolkit.eye.status import OUTCOME_COLUMNS, Cause, Outcome, Status
from onh_toolkit.eye.topography import Array
from onh_toolkit.sas.features import Reduction, WaveletBasis
from onh_toolkit.sas.images import Prepared


class Screened(NamedTuple):
    """Some eyes, with their outcomes, gate columns and novelty in `table`.

    points: (eyes, coefficients) for each channel. These and `features` are NaN for an unusable eye.
    """

    images: Sequence[Prepared | Outcome]
    table: pd.DataFrame
    points: list[Array]
    features: Array


def screen(
    records: Sequence[Record], bases: Mapping[str, WaveletBasis], reduction: Reduction
) -> Screened:
    """Encode prepared eyes. Novelty comes before kernel PCA, which hides how far an image lies."""
    channels, eyes = list(bases), [record.results[0] for record in records]
    table = outcome_table(records, channels)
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


def outcome_table(records: Sequence[Record], channels: Sequence[str]) -> pd.DataFrame:
    """Tabulate the gate's readings, and whether each eye was prepared and has these channels."""
    rows = []
    for verdict, [eye] in records:
        outcome = eye if isinstance(eye, Outcome) else Outcome()
        if outcome is not eye and (absent := [n for n in channels if n not in eye.images]):
            reason = f"the channel {', '.join(absent)} is missing or blank, but the model needs it"
            outcome = Outcome(Status.FAILED, reason, Cause.MISSING_CHANNEL)
        rows.append(verdict.readings | outcome.row)
    return pd.DataFrame(rows)


def familiar_distance(squares: Array, people: Array) -> float:
    """Set the limit of novelty from the training eyes' squared distances to one another."""
    # A new eye has no fellow eye or copy among the training eyes, so neither counts here.
    others = (people[:, None] != people) & (squares >= 1e-5)
    nearest = np.where(others, squares, np.inf).min(axis=1)
    median, far = np.sqrt(np.quantile(nearest, [0.5, 0.99], method="higher"))
    return float(max(3 * median, 1.5 * far))
