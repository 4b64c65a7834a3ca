"""The arguments that several commands share."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import onh_toolkit as onh
from onh_toolkit.classifiers import METHODS
from onh_toolkit.errors import OnhError

File, Folder, Column = (partial(Option, metavar=name) for name in ("FILE", "FOLDER", "COLUMN"))
Name = Annotated[str, Argument(metavar="COHORT", help="A cohort in the manifest, or demo.")]
Manifest = Annotated[
    Path | None, File(help="By default data_manifest.yaml, then the packaged one.")
]
Root = Annotated[Path | None, Folder(help="Where the manifest's paths start from.")]
AnyDevice = Annotated[
    bool, Option("--any-device", help="Accept another modality, pixel size or size of eye.")
]
AsPublished = Annotated[bool, Option("--as-published", help="Follow the papers to the letter.")]
METHOD_HELP = f"One of {', '.join(METHODS)}."


def announced(name: str, root: Path | None, manifest: Path | None) -> "onh.Cohort":
    """Load a cohort, and print what it holds."""
    cohort = onh.load_cohort(name, root, manifest)
    print(cohort, flush=True)
    return cohort


def require_free(cohort: "onh.Cohort", out: Path) -> None:
    """Refuse to write to a folder, or over one of the cohort's own files."""
    if out.is_dir():
        raise OnhError(f"{out} is a folder: --out names a file")
    cohort.refuse_overwriting(out)


def opened_model(model: Path, any_device: bool) -> Any:
    """Load the model in a file, or the paper's if it is called `published`."""
    is_published = str(model) == "published" and not model.exists()
    classifier = onh.BayesClassifier.published() if is_published else onh.load_model(model)
    return classifier.set_params(any_device=any_device or classifier.any_device)
