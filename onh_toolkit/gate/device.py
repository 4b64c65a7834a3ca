"""What a model remembers of its training scans, and why it refuses others."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from onh_toolkit.errors import ModelError
from onh_toolkit.eye.status import (
    OUTCOME_COLUMNS,
    SCORED,
    UNMEASURED,
    Cause,
    Outcome,
    Status,
    clauses,
)
from onh_toolkit.eye.topography import Array
from onh_toolkit.gate.image import (
    COLUMNS,
    DOUBT,
    DOUBT_CAUSE,
    HARMONICS,
    PLAIN_RELIEF_MM,
    QUALITY,
    SIDE,
    SYNTHETIC,
)
from onh_toolkit.gate.leaks import DIGEST, row_digests
from onh_toolkit.gate.orientation import (
    FACING,
    LEAST_EYES,
    Pattern,
    learn_patterns,
    orientation_fault,
    unlike_others,
)
from onh_toolkit.gate.scale import CUP, RETINA, learn_sizes, scale_fault

MAX_PIXEL_RATIO = 2.05  # twice, and rounding
MAX_JUDGED = 600  # more eyes tell no more of a setting
SHARED_CAUSES = (Cause.INVERTED, Cause.SCALE)
LEAST_FAILURES, LEAST_SHARE = 6, 0.6
SITE_HEADINGS, LEAST_SITE_EYES = ("site", "centre", "center", "clinic"), 20
NOISY_SHARE, CLEAN_DB = 0.25, 8.0  # from this quality up, noise hardly ever fills a cup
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
        cls().require_settings(eyes, any_device)
        outcomes = eyes.reindex(columns=["status", "reason"])
        if len(eyes) and outcomes["status"].isin(UNMEASURED).all():
            first = outcomes["reason"].iloc[0]
            raise ModelError(f"too few eyes: no scan can be used. In the first, {first}")
        known = eyes.reindex(columns=COLUMNS).assign(label=labels)[used]
        modalities, pixels = sorted(known["modality"].dropna().unique()), known["pixel_mm"].dropna()
        if len(modalities) > 1:
            raise ModelError(f"cannot train on mixed modalities: {', '.join(modalities)}")
        rows, terms = _independent(known)
        columns = () if DIGEST in eyes else tuple(features)
        digests = row_digests(eyes[used], columns) if columns else known[DIGEST]
        return cls(
            modalities[0] if modalities else None,
            float(pixels.median()) if len(pixels) else None,
            learn_patterns(terms, rows["label"].to_numpy()),
            learn_sizes(rows[rows["label"] == 0]),
            sorted(digests.dropna().unique()),  # so that their order tells nothing
            columns,
        )

    def refusals(self, eyes: pd.DataFrame, any_device: bool = False) -> dict[int, Outcome]:
        """List the eyes that must not be scored, by position. Raise if that leaves no eye."""
        known = eyes.reindex(columns=["modality", "pixel_mm"])
        reasons = [("" if any_device else self._objection(*eye)) for eye in known.to_numpy()]
        refused = np.array([bool(reason) for reason in reasons], bool)
        if refused.any() and refused[known.notna().any(axis=1)].all():
            raise SettingError(
                f"{reasons[refused.argmax()]}; train on eyes like these, or set {OVERRIDE}"
            )
        self.require_settings(eyes[~refused], any_device)
        return _marginal_passes(eyes) | {
            row: Outcome(Status.REFUSED, reasons[row], Cause.OTHER_DEVICE)
            for row in np.flatnonzero(refused).tolist()
        }

    def judge(self, outcomes: pd.DataFrame, eyes: pd.DataFrame, any_device: bool) -> pd.DataFrame:
        """Put the `refusals` into a score table's outcomes, and each doubt beside its score."""
        status, reason, cause = outcomes[OUTCOME_COLUMNS].to_numpy(object, copy=True).T
        measured = ~outcomes["status"].isin(UNMEASURED).to_numpy()
        for row, refusal in self.refusals(eyes, any_device).items():
            if measured[row] or cause[row] in (Cause.MISSING_CHANNEL, Cause.MISSING_VALUE):
                status[row], reason[row], cause[row] = refusal.row.values()
        doubts, causes = eyes.reindex(columns=[DOUBT, DOUBT_CAUSE]).to_numpy(object, na_value="").T
        batch = UNJUDGED if 0 < len(_real_eyes(eyes)[0]) < LEAST_EYES else ""
        for row in np.flatnonzero(np.isin(status, SCORED) & (doubts + batch != "")).tolist():
            reason[row] = "; ".join(clauses(doubts[row], reason[row], batch))
            cause[row] = causes[row] or cause[row]
        judged = pd.DataFrame({"status": status, "reason": reason, "cause": cause}, dtype=str)
        return outcomes.assign(**judged.set_axis(outcomes.index))

    def require_settings(self, eyes: pd.DataFrame, any_device: bool = False) -> None:
        """Raise `SettingError` if the batch, or one site of it, has a wrong side, axis or scale."""
        if SIDE in eyes:
            self.require_sites(eyes, any_device)  # first, since a mixture could mislead
            self._require_settings(eyes, any_device)

    def require_sites(self, eyes: pd.DataFrame, any_device: bool = False) -> None:
        """Call `require_settings` for each site that is only a part of the batch."""
        for column in site_columns(eyes) if SIDE in eyes else ():
            for site, own in eyes.groupby(column, observed=True):
                if LEAST_SITE_EYES <= len(own) < len(eyes):
                    try:
                        self._require_settings(own, any_device)
                    except SettingError as error:
                        raise SettingError(f"where {column} is {site}, {error}") from None

    def _require_settings(self, eyes: pd.DataFrame, any_device: bool) -> None:
        _refuse_shared_failure(eyes)
        rows, terms = _real_eyes(eyes)
        known = self if rows["modality"].eq(self.modality).all() else Device()
        ratio = rows["pixel_mm"].median() / known.pixel_mm if known.pixel_mm else 1.0
        # A wrong scale moves the rings that orientation is judged on, so it comes first.
        if not any_device and (fault := scale_fault(rows, known.sizes, ratio)):
            raise SettingError(f"{fault}. If the scales are right, set {OVERRIDE}")
        facings, sides = rows[FACING].to_numpy(float), rows[SIDE].to_numpy()
        kind = "volume" if rows[RETINA].count() > len(rows) / 2 else "map"
        if fault := orientation_fault(terms, facings, sides, kind, self.patterns):
            raise SettingError(fault)

    def _objection(self, modality: Any, pixel_mm: float) -> str:
        if modality == SYNTHETIC:
            return ""
        if self.modality and pd.notna(modality) and modality != self.modality:
            return f"the model learnt from the modality {self.modality}, not {modality}"
        if self.pixel_mm and abs(np.log(pixel_mm / self.pixel_mm)) > np.log(MAX_PIXEL_RATIO):
            return (
                f"the model learnt from pixels of {self.pixel_mm:.4f} mm, but `pixel_mm` is "
                f"{pixel_mm:.4f}"
            )
        return ""


def site_columns(table: pd.DataFrame) -> list[str]:
    """List the columns that tell where each scan was taken: each site exports in its own way."""
    return [name for name in table if str(name).strip().casefold() in SITE_HEADINGS]


def _refuse_shared_failure(eyes: pd.DataFrame) -> None:
    """Raise if most scans fail in one way: the few that a wrong setting lets through are wrong."""
    if (passed := eyes[SIDE].count()) > len(eyes) - LEAST_FAILURES:
        return
    failures = eyes.reindex(columns=["cause", "reason"])
    for cause in SHARED_CAUSES:
        reasons = failures.loc[failures["cause"].eq(str(cause)).to_numpy(), "reason"]
        total = len(reasons) + passed
        if passed and len(reasons) >= max(LEAST_FAILURES, LEAST_SHARE * total):
            raise SettingError(
                f"{len(reasons)} of {total} scans fail in one way, so the rest cannot be trusted "
                f"either. In the first, {reasons.iloc[0]}"
            )


def _marginal_passes(eyes: pd.DataFrame) -> dict[int, Outcome]:
    """Refuse the scans that barely pass a test that many of their batch fail."""
    known = eyes.reindex(columns=["cause", "status", SIDE, QUALITY, CUP])
    passed, causes = known[SIDE].notna(), known["cause"][known["status"].eq(Status.FAILED)]
    tests = {
        Cause.QUALITY: (
            NOISY_SHARE,
            passed & (known[QUALITY].astype(float) < CLEAN_DB),
            "are too noisy, and this one is nearly so: scan the eye again",
        ),
        Cause.NO_DISC: (
            LEAST_SHARE,
            passed & ~known[CUP].astype(float).gt(PLAIN_RELIEF_MM),
            "show no optic disc, and this one has no plain cup: leave the others out to score it",
        ),
    }
    refused: dict[int, Outcome] = {}
    for cause, (share, is_marginal, sentence) in tests.items():
        failures = causes.eq(cause).sum()
        if failures >= max(LEAST_FAILURES, share * (failures + passed.sum())):
            outcome = Outcome(Status.REFUSED, f"{failures} scans of this batch {sentence}", cause)
            refused |= dict.fromkeys(np.flatnonzero(is_marginal).tolist(), outcome)
    return refused


def _real_eyes(eyes: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
    screened = eyes.reindex(columns=COLUMNS)
    return _independent(screened[screened["modality"].ne(SYNTHETIC)])


def _independent(eyes: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
    """Pick the screened rows, with an eye's many visits counted once, and their harmonics."""
    rows = np.flatnonzero(eyes[HARMONICS[0]].notna())
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MAX_JUDGED)).astype(int)]
    terms = eyes[HARMONICS].to_numpy(float)[rows]
    kept = unlike_others(terms)
    return eyes.iloc[rows[kept]], terms[kept]
