"""A public data set, fetched once from the repository that its DOI names."""

import sys
from pathlib import Path

from onh_toolkit.cohort import cache
from onh_toolkit.errors import OnhError
from onh_toolkit.io.output import write_atomically
from onh_toolkit.io.text import keyword


def fetch(doi: str, credit: str) -> Path:
    """Download a record's files once, verify and unzip them, and give their folder."""
    folder = cache.folder() / "data" / keyword(doi)
    finished, unpacked = folder / ".finished", folder / "unpacked"
    if not finished.exists():
        import pooch

        print(f"Downloading doi:{doi} to {folder}\n{credit}", file=sys.stderr)
        record = pooch.create(folder, f"doi:{doi}/")
        try:
            record.load_registry_from_doi()
            for name in record.registry:
                # "download" makes pooch unzip afresh, since an interrupted run may have left half.
                path = record.fetch(name, progressbar=True)
                if name.lower().endswith(".zip"):
                    pooch.Unzip(extract_dir=unpacked.name)(path, "download", record)
        except (OSError, ValueError, LookupError) as error:  # an error's body lists no files
            raise OnhError(
                f"doi:{doi} could not be downloaded ({error!r}). Try again, or fetch it in a "
                "browser, unzip it and give that folder as the root"
            ) from None
        write_atomically(finished, b"")
    return _innermost(unpacked) if unpacked.exists() else folder


def _innermost(folder: Path) -> Path:
    """Descend through folders that hold nothing but one other."""
    inside = [path for path in folder.iterdir() if path.name != "__MACOSX"]
    return _innermost(inside[0]) if len(inside) == 1 and inside[0].is_dir() else folder
