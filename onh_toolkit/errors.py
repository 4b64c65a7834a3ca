"""The errors that bad input raises, and the outcome that any error gives one eye."""

from collections.abc import Callable
from typing import Any, TypeVar

from onh_toolkit.eye.status import Cause, Outcome, Status

Result = TypeVar("Result")


class OnhError(ValueError):
    """Any fault in the user's files, data or settings. The message names the cause."""

    status, cause = Status.FAILED, Cause.UNUSABLE


class ScanError(OnhError):
    """One scan cannot be used. In a batch it fails its own row."""

    def __init__(self, message: str, cause: Cause = Cause.UNUSABLE) -> None:
        super().__init__(message)
        self.cause = cause


class ExcludedScan(ScanError):
    """One scan is left out by a quality rule."""

    status = Status.EXCLUDED

    def __init__(self, message: str, cause: Cause = Cause.QUALITY) -> None:
        super().__init__(message, cause)


class ModelError(OnhError):
    """A classifier cannot be trained on, applied to or loaded from what it was given."""

    status, cause = Status.REFUSED, Cause.OTHER_DEVICE


def attempt(function: Callable[..., Result], *arguments: Any) -> Result | Outcome:
    """Call a function, and return its result or the `Outcome` of its failure."""
    try:
        return function(*arguments)
    except OnhError as error:
        return Outcome(error.status, str(error), error.cause)
    except Exception as error:  # unforeseen, but it must not end the batch
        return Outcome(Status.FAILED, f"{type(error).__name__}: {error}", Cause.UNEXPECTED)
