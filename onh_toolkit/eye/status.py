"""How an eye fared: a status, a cause that code can test, and a sentence for people."""

from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    """Whether an eye has a result. Each member equals its text, as it stands in tables."""

    OK = "ok"
    NO_CUP = "no_cup"
    FAILED = "failed"
    EXCLUDED = "excluded"
    REFUSED = "refused"
    UNFAMILIAR = "unfamiliar"


class Cause(StrEnum):
    """The kind of fault behind a status. An eye with no fault has `NONE`, which is blank."""

    NONE = ""
    UNUSABLE = "unusable"  # the file, its settings or its image, where no cause below applies
    QUALITY = "quality"
    NOISE = "noise"
    HOLES = "holes"
    SCALE = "scale"
    ORIENTATION = "orientation"
    INVERTED = "inverted"
    SEGMENTATION = "segmentation"
    OUT_OF_VOLUME = "out_of_volume"
    NO_DISC = "no_disc"
    NO_FIT = "no_fit"
    NO_OUTLINE = "no_outline"
    UNRESOLVED_LAYER = "unresolved_layer"
    MISSING_CHANNEL = "missing_channel"
    MISSING_VALUE = "missing_value"
    OTHER_DEVICE = "other_device"
    SETTING = "setting"  # a whole batch was read with a wrong one
    OTHER_EYE = "other_eye"
    MISMATCH = "mismatch"
    NO_DATE = "no_date"
    TOO_FEW = "too_few"
    NOVEL = "novel"
    UNEXPECTED = "unexpected"


SCORED = [Status.OK, Status.NO_CUP]
UNMEASURED = [Status.FAILED, Status.EXCLUDED]
TRANSIENT_CAUSES = [Cause.UNUSABLE, Cause.UNEXPECTED]  # such as a locked file: never cached
OUTCOME_COLUMNS = ["status", "reason", "cause"]


@dataclass(frozen=True)
class Outcome:
    """How one eye fared. `reason` is for people: code tests `status` and `cause`."""

    status: Status = Status.OK
    reason: str = ""
    cause: Cause = Cause.NONE

    @property
    def row(self) -> dict[str, str]:
        """The three columns, as plain text."""
        return {"status": str(self.status), "reason": self.reason, "cause": str(self.cause)}

    @staticmethod
    def joined(*reasons: str) -> str:
        """Join reasons into one, with each clause once."""
        return "; ".join(clauses(*reasons))


def clauses(*reasons: str) -> list[str]:
    """Split reasons into their clauses, each once."""
    return list(dict.fromkeys(part for reason in reasons for part in reason.split("; ") if part))
