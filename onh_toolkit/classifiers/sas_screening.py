"""New eyes as points, with a status for each that cannot be scored."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from onh_toolkit.cohort.scans import Record
from onh_toolkit.eye.status import OUTCOME_COLUMNS, Cause, Outcome, Status
from onh_toolkit.eye.topography import Array
from onh_toolkit.sas.features import Reduction, WaveletBasis

SAME_POINT = 1e-5  # a smaller squared distance is rounding


class Screened:
    """Prepared eyes, encoded. Novelty comes before kernel PCA, which hides how far an image lies.

    images: each eye's `Prepared`, or the `Outcome` of its failure.
    table: their outcomes, the gate's columns and `novelty`.
    points: (eyes, coefficients) for each channel. These and `features` are NaN for an unusable eye.
    """

    def __init__(
        self, records: Sequence[Record], bases: Mapping[str, WaveletBasis], reduction: Reduction
    ) -> None:
        channels, self.images = list(bases), [record.results[0] for record in records]
        table = self.table = outcome_table(records, channels)
        ok = np.flatnonzero(table["status"] == Status.OK).tolist()
        self.points = [np.full((len(table), len(each.kept)), np.nan) for each in bases.values()]
        components, novelty = [], np.empty((len(bases), len(table)))
        for number, (name, basis) in enumerate(bases.items()):
            if ok:
                images = np.array([self.images[row].image(name, channels) for row in ok])
                self.points[number][ok] = basis.encode(basis.packet.transform(images))
            distances = reduction.kernels[number].distances(self.points[number])
            novelty[number] = np.sqrt(distances.min(axis=1)) / basis.familiar
            components.append(reduction.kernels[number].components(distances))
        self.features, table["novelty"] = reduction.features(components), novelty.max(axis=0)
        for row in np.flatnonzero(table["novelty"] > 1):
            reason = f"its {channels[novelty[:, row].argmax()]} image is unlike any training eye's"
            table.loc[row, OUTCOME_COLUMNS] = Outcome(Status.UNFAMILIAR, reason, Cause.NOVEL).row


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
    others = (people[:, None] != people) & (squares >= SAME_POINT)
    nearest = np.where(others, squares, np.inf).min(axis=1)
    median, far = np.sqrt(np.quantile(nearest, [0.5, 0.99], method="higher"))
    return float(max(3 * median, 1.5 * far))
