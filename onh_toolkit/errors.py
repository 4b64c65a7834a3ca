"""The errors that bad input raises. Each message is a sentence that a user can act on."""

from onh_toolkit.eye.status import Cause, Outcome, Status


class OnhError(ValueError):
    """Any fault in the user's files, data or settings. The message names the cause."""


class ScanError(OnhError):
    """One scan cannot be used. In a batch it fails its own row."""

    status = Status.FAILED

    def __init__(self, message: str, cause: Cause = Cause.UNUSABLE) -> None:
        super().__init__(message)
        self.cause = cause

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.status, str(self), self.cause)


class ExcludedScan(ScanError):
    """One scan is left out by a quality rule."""

    status = Status.EXCLUDED

    def __init__(self, message: str, cause: Cause = Cause.QUALITY) -> None:
        super().__init__(message, cause)


class ModelError(OnhError):
    """A classifier cannot be trained on, applied to or loaded from what it was given."""
