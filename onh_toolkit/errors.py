"""The errors that bad input raises. Each message is a sentence that a user can act on."""


class OnhError(ValueError):
    """Any fault in the user's files, data or settings."""


class ScanError(OnhError):
    """One scan cannot be used. In a batch it fails its own row."""

    status = "failed"


class ExcludedScan(ScanError):
    """One scan is left out by a quality rule."""

    status = "excluded"


class ModelError(OnhError):
    """A classifier cannot be trained on, applied to or loaded from what it was given."""
