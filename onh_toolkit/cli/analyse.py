"""The commands that write a report."""

from pathlib import Path
from typing import Annotated

import typer

import onh_toolkit as onh
from onh_toolkit.cli.options import METHOD_HELP, Manifest, Name, Root, announced
from onh_toolkit.errors import OnhError


def analyse(
    name: Name,
    out: Annotated[Path, typer.Option(metavar="FOLDER")] = Path("results"),
    method: Annotated[
        list[str] | None,
        typer.Option(help=f"{METHOD_HELP} Repeat it for more; by default, all that apply."),
    ] = None,
    folds: Annotated[int, typer.Option(min=2, help="Folds of the cross-validation.")] = 10,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the folds and the bootstrap.")] = 0,
    n_boot: Annotated[int, typer.Option(min=1, help="Resamples for each interval.")] = 10_000,
    prevalence: Annotated[float, typer.Option(help="For the predictive values.")] = 0.02,
    device_score: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A score in the table to compare; may be repeated."),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Give accuracy by it; may be repeated."),
    ] = None,
    test: Annotated[
        str | None, typer.Option(metavar="COHORT", help="Train on the first, and test on this.")
    ] = None,
    manifest: Manifest = None,
    root: Root = None,
) -> None:
    """Measure every eye, cross-validate by patient and write a report.

    FOLDER gets measures.csv, scores.csv and report.html.
    """
    cohort = announced(name, root, manifest)
    report = onh.analyse(
        cohort,
        out,
        method or None,
        folds=folds,
        seed=seed,
        n_boot=n_boot,
        prevalence=prevalence,
        device_scores=device_score or None,
        by=by or None,
        test=announced(test, root, manifest) if test else None,
    )
    print(report.summary)
    if cohort.has_images and report.tables["measures"]["r0"].isna().all():
        raise OnhError(f"no eye could be measured; {out / 'measures.csv'} gives each reason")
    print(f"Wrote measures.csv, scores.csv and report.html in {out}")
