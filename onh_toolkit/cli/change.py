"""The command that follows a cohort over time."""

from pathlib import Path
from typing import Annotated

import typer

import onh_toolkit as onh
from onh_toolkit.cli.options import Manifest, Name, Root, announced
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.status import Status


def change(
    name: Name,
    out: Annotated[Path, typer.Option(metavar="FOLDER")] = Path("change"),
    method: Annotated[str, typer.Option(help="permutation, or tca for the HRT's.")] = "permutation",
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="From onh train: follow its score too.")
    ] = None,
    measure: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A measure to follow; may be repeated."),
    ] = None,
    by: Annotated[str, typer.Option(metavar="COLUMN", help="Give mean rates by it.")] = "label",
    manifest: Manifest = None,
    root: Root = None,
) -> None:
    """Test every eye for change between its visits, and write a report.

    FOLDER gets change.csv, which has a row for each eye, and report.html.
    """
    cohort = announced(name, root, manifest)
    classifier = None if model is None else onh.load_model(model)
    report = onh.analyse_change(cohort, out, method, model=classifier, measures=measure, by=by)
    print(report.summary)
    if report.table["status"].eq(Status.FAILED).all():
        raise OnhError(f"no eye's scans could be used; {out / 'change.csv'} gives each reason")
    print(f"Wrote change.csv and report.html in {out}")
