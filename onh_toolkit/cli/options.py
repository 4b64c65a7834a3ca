"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

import onh_toolkit as onh
from onh_toolkit.classifiers import METHODS
from onh_toolkit.errors import OnhError

Name = Annotated[str, typer.Argument(metavar="COHORT", help="A cohort in the manifest, or demo.")]
Manifest = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="By default data_manifest.yaml, then the packaged one."),
]
Root = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="Where the manifest's paths start from.")
]
METHOD_HELP = f"One of {', '.join(METHODS)}."


def announced(name: str, root: Path | None, manifest: Path | None) -> "onh.Cohort":
    cohort = onh.load_cohort(name, root, manifest)
    print(cohort, flush=True)
    return cohort


def require_free(cohort: "onh.Cohort", out: Path) -> None:
    if out.is_dir():
        raise OnhError(f"{out} is a folder: --out names a file")
    cohort.refuse_overwriting(out)
