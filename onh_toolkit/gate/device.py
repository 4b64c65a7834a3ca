"""What a model remembers of its training scans, and why it refuses others."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from onh_toolkit.errors import ModelError
from onh_toolkit.eye.scan import SYNTHETIC
from onh_toolkit.eye.status import OUTCOME_COLUMNS, SCORED, UNMEASURED, Cause, Outcome, Status
from onh_toolkit.eye.topography import Array
from onh_toolkit.gate import image, orientation
from onh_toolkit.gate.leaks import DIGEST, row_digests
from onh_toolkit.gate.orientation import FACING, LEAST_EYES, Pattern
from onh_toolkit.gate.scale import CUP, RETINA, SIZES, learn_sizes, scale_fault

Batch = dict[str, Array]  # the gate's columns: pandas would take most of a fold's time
TEXTS = [*OUTCOME_COLUMNS, "modality", image.SIDE, image.DOUBT, image.DOUBT_CAUSE, DIGEST]
NUMBERS = ["pixel_mm", image.QUALITY, FACING, *SIZES]

MAX_PIXEL_RATIO = 2.05  # twice, and rounding
MAX_JUDGED = 600  # more eyes tell no more of a setting
SHARED_CAUSES = (Cause.INVERTED, Cause.SCALE)
MISSING_CAUSES = (Cause.MISSING_CHANNEL, Cause.MISSING_VALUE)  # another device explains these
LEAST_FAILURES, LEAST_SHARE = 6, 0.6
SITE_HEADINGS, LEAST_SITE_EYES = ("site", "centre", "center", "clinic"), 20
NOISY_SHARE, CLEAN_DB = 0.25, 8.0  # from this quality up, noise hardly ever fills a cup
NEARLY_NOISY = "are too noisy, and this one is nearly so: scan the eye again"
NO_PLAIN_CUP = "show no optic disc, and this one has no plain cup: leave the others out to score it"
OVERRIDE = "any_device=True (--any-device)"
UNJUDGED = f"with under {LEAST_EYES} eyes together, a wrong side, axis or scale may go unseen"


class SettingError(ModelError):
    """A whole batch of eyes was read with a wrong setting, which the message names."""

    cause = Cause.SETTING


@dataclass(frozen=True)
class Device:
    """What the training eyes were like. `Device()` knows nothing, and judges by anatomy alone.

    Attributes
    ----------
    modality : str or None
    pixel_mm : float or None
    patterns : dict of str to Pattern
        The asymmetries that each slip of orientation would reverse.
    sizes : dict of str to (float, int)
        The healthy eyes' median sizes, and the number of eyes behind each.
    digests : sequence of str
        Of the scans or, with no images, of the rows' `digest_columns`. No id is kept.
    """

    modality: str | None = None
    pixel_mm: float | None = None
    patterns: dict[str, Pattern] = field(default_factory=dict, compare=False, repr=False)
    sizes: dict[str, tuple[float, int]] = field(default_factory=dict)
    digests: Sequence[str] = field(default=(), repr=False)
    digest_columns: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        eyes: pd.DataFrame,
        labels: Array,
        used: Array,
        any_device: bool = False,
        features: Sequence[str] = (),
    ) -> Self:
        """Learn from the `used` rows of a whole batch, or raise `SettingError`."""
        batch = _batch(eyes) | {"label": labels}
        cls().require_settings(batch, any_device)
        if len(eyes) and np.isin(batch["status"], UNMEASURED).all():
            first = batch["reason"][0]
            raise ModelError(f"too few eyes: no scan can be used. In the first, {first}")
        known = _rows(batch, used)
        if len(modalities := sorted(set(known["modality"]) - {""})) > 1:
            raise ModelError(f"cannot train on mixed modalities: {', '.join(modalities)}")
        rows, pixels = _independent(known), known["pixel_mm"][~np.isnan(known["pixel_mm"])]
        columns = () if DIGEST in eyes else tuple(features)
        digests = row_digests(eyes[used], columns).dropna() if columns else known[DIGEST]
        return cls(
            modalities[0] if modalities else None,
            float(np.median(pixels)) if len(pixels) else None,
            orientation.learn_patterns(rows["harmonics"], rows["label"]),
            learn_sizes(_rows(rows, rows["label"] == 0)),
            sorted(set(digests) - {""}),  # so that their order tells nothing
            columns,
        )

    def refusals(self, eyes: pd.DataFrame | Batch, any_device: bool = False) -> dict[int, Outcome]:
        """List the eyes that must not be scored, by position. Raise if that leaves no eye."""
        batch = _batch(eyes)
        reasons = self._objections(batch)
        refused = (reasons != "") & (not any_device)
        has_device = (batch["modality"] != "") | ~np.isnan(batch["pixel_mm"])
        if refused.any() and refused[has_device].all():
            first = reasons[refused.argmax()]
            raise SettingError(f"{first}; train on eyes like these, or set {OVERRIDE}")
        self.require_settings(_rows(batch, ~refused), any_device)
        return _marginal_passes(batch) | {
            row: Outcome(Status.REFUSED, reasons[row], Cause.OTHER_DEVICE)
            for row in np.flatnonzero(refused).tolist()
        }

    def judge(self, outcomes: Array, eyes: pd.DataFrame, any_device: bool) -> pd.DataFrame:
        """Put the `refusals`, and each scored eye's doubt, into (eyes, `OUTCOME_COLUMNS`) texts."""
        batch, (status, reason, cause) = _batch(eyes), outcomes.T
        for row, refusal in self.refusals(batch, any_device).items():
            if status[row] not in UNMEASURED or cause[row] in MISSING_CAUSES:
                outcomes[row] = list(refusal.row.values())
        doubts, others = batch[image.DOUBT], self._objections(batch)  # let through by `any_device`
        too_few = UNJUDGED if 0 < len(_real_eyes(batch)[FACING]) < LEAST_EYES else ""
        doubted = np.isin(status, SCORED) & (doubts + others + too_few != "")
        for row in np.flatnonzero(doubted).tolist():
            reason[row] = Outcome.joined(doubts[row], reason[row], others[row], too_few)
            cause[row] = batch[image.DOUBT_CAUSE][row] or cause[row]
        return pd.DataFrame(outcomes, eyes.index, OUTCOME_COLUMNS, dtype=str)

    def require_settings(self, eyes: pd.DataFrame | Batch, any_device: bool = False) -> None:
        """Raise `SettingError` if the batch, or one site of it, has a wrong side, axis or scale."""
        self.require_sites(batch := _batch(eyes), any_device)  # first: a mixture could mislead
        _refuse_shared_failure(batch)
        rows = _real_eyes(batch)
        if (count := len(rows[FACING])) < LEAST_EYES:
            return
        known = self if (rows["modality"] == self.modality).all() else Device()
        ratio = np.median(rows["pixel_mm"]) / known.pixel_mm if known.pixel_mm else 1.0
        # A wrong scale moves the rings that orientation is judged on, so it comes first.
        if not any_device and (fault := scale_fault(rows, known.sizes, ratio)):
            raise SettingError(f"{fault}. If nothing is amiss, set {OVERRIDE}")
        kind = "volume" if np.isfinite(rows[RETINA]).sum() > count / 2 else "map"
        signs = rows["harmonics"], rows[FACING], rows[image.SIDE]
        if fault := orientation.orientation_fault(*signs, kind, self.patterns):
            raise SettingError(fault)

    def require_sites(self, eyes: pd.DataFrame | Batch, any_device: bool = False) -> None:
        """Call `require_settings` for each site that is only a part of the batch."""
        batch = _batch(eyes)
        readings = {name: batch[name] for name in batch.keys() - site_columns(batch)}
        for column in site_columns(batch):
            for site in sorted(set(batch[column]) - {""}, key=str):
                if LEAST_SITE_EYES <= (own := batch[column] == site).sum() < len(own):
                    try:
                        self.require_settings(_rows(readings, own), any_device)
                    except SettingError as error:
                        raise SettingError(f"where {column} is {site}, {error}") from None

    def _objections(self, batch: Batch) -> Array:
        return np.array(list(map(self._objection, batch["modality"], batch["pixel_mm"])), object)

    def _objection(self, modality: str, pixel_mm: float) -> str:
        if modality == SYNTHETIC:
            return ""
        if self.modality and modality and modality != self.modality:
            return f"the model learnt from the modality {self.modality}, not {modality}"
        if self.pixel_mm and abs(np.log(pixel_mm / self.pixel_mm)) > np.log(MAX_PIXEL_RATIO):
            learnt = f"the model learnt from pixels of {self.pixel_mm:.4f} mm"
            return f"{learnt}, but `pixel_mm` is {pixel_mm:.4f}"
        return ""


def site_columns(table: pd.DataFrame | Batch) -> list[str]:
    """List the columns that tell where each scan was taken: each site exports in its own way."""
    return [name for name in table if str(name).strip().casefold() in SITE_HEADINGS]


def _batch(eyes: pd.DataFrame | Batch) -> Batch:
    """Take the gate's columns out of a table. What is missing becomes '' or NaN."""
    if isinstance(eyes, dict):
        return eyes
    names = [*TEXTS, *site_columns(eyes)]
    texts = eyes.reindex(columns=names).to_numpy(object, na_value="")
    numbers = eyes.reindex(columns=[*NUMBERS, *image.HARMONICS]).to_numpy(float, na_value=np.nan)
    batch = dict(zip([*names, *NUMBERS], [*texts.T, *numbers.T], strict=False))
    return batch | {"harmonics": numbers[:, len(NUMBERS) :]}


def _rows(batch: Batch, which: Array) -> Batch:
    return {name: values[which] for name, values in batch.items()}


def _refuse_shared_failure(batch: Batch) -> None:
    """Raise if most scans fail in one way: the few that a wrong setting lets through are wrong."""
    passed = np.count_nonzero(batch[image.SIDE])
    for cause in SHARED_CAUSES:
        reasons = batch["reason"][batch["cause"] == cause]
        total = len(reasons) + passed
        if passed and len(reasons) >= max(LEAST_FAILURES, LEAST_SHARE * total):
            raise SettingError(
                f"{len(reasons)} of {total} scans fail in one way, so the rest cannot be trusted "
                f"either. In the first, {reasons[0]}"
            )


def _marginal_passes(batch: Batch) -> dict[int, Outcome]:
    """Refuse the scans that barely pass a test that many of their batch fail."""
    passed, causes = batch[image.SIDE] != "", batch["cause"][batch["status"] == Status.FAILED]
    noisy, flat = batch[image.QUALITY] < CLEAN_DB, ~(batch[CUP] > image.PLAIN_RELIEF_MM)
    refused: dict[int, Outcome] = {}
    for cause, share, is_marginal, sentence in [
        (Cause.QUALITY, NOISY_SHARE, noisy, NEARLY_NOISY),
        (Cause.NO_DISC, LEAST_SHARE, flat, NO_PLAIN_CUP),
    ]:
        failures = np.sum(causes == cause)
        if failures >= max(LEAST_FAILURES, share * (failures + passed.sum())):
            outcome = Outcome(Status.REFUSED, f"{failures} scans of this batch {sentence}", cause)
            refused |= dict.fromkeys(np.flatnonzero(passed & is_marginal).tolist(), outcome)
    return refused


def _real_eyes(batch: Batch) -> Batch:
    return _independent(_rows(batch, batch["modality"] != SYNTHETIC))


def _independent(batch: Batch) -> Batch:
    """Pick the rows that passed the gate, with an eye's many visits counted once."""
    rows = np.flatnonzero(~np.isnan(batch["harmonics"][:, 0]))
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MAX_JUDGED)).astype(int)]
    return _rows(batch, rows[orientation.unlike_others(batch["harmonics"][rows])])
