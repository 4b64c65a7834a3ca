"""The command that writes a cohort's report."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import onh_toolkit as onh
from onh_toolkit.cli.models import AnyDevice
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
    visits: Annotated[str, typer.Option(help="Of each eye: first, last or all.")] = "all",
    surface_model: Annotated[str, typer.Option(help="swindale or oval.")] = "swindale",
    as_published: Annotated[
        bool, typer.Option("--as-published", help="Run the methods as their papers give them.")
    ] = False,
    figures: Annotated[
        bool, typer.Option("--figures", help="Write every figure 85 and 175 mm wide.")
    ] = False,
    figure_format: Annotated[str, typer.Option(help="pdf, svg or png.")] = "pdf",
    test: Annotated[
        str | None, typer.Option(metavar="COHORT", help="Train on the first, and test on this.")
    ] = None,
    test_manifest: Annotated[
        Path | None, typer.Option(metavar="FILE", help="If the test cohort is in another manifest.")
    ] = None,
    test_root: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where the test cohort's paths start.")
    ] = None,
    any_device: AnyDevice = False,
    manifest: Manifest = None,
    root: Root = None,
) -> None:
    """Measure every eye, cross-validate by patient and write a report.

    FOLDER gets measures.csv, scores.csv and report.html.
    """
    if figures:
        from onh_toolkit.plots.export import require_format

        require_format(figure_format)
    cohort = announced(name, root, manifest)
    options: dict[str, Any] = {"visits": visits}
    if test:
        options["test"] = _test_cohort(test, test_root, root, test_manifest or manifest)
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
        surface_model=surface_model,
        as_published=as_published,
        any_device=any_device,
        **options,
    )
    print(report.summary)
    if report.cohorts[-1].has_images and not report.tables["flow"].at["Measured", "all"]:
        raise OnhError(f"no eye could be measured; {out / 'measures.csv'} gives each reason")
    print(f"Wrote measures.csv, scores.csv and report.html in {out}", flush=True)
    if figures:  # afterwards, so that the report is not lost for want of Chrome
        report.save(out, figure_format)
        print(f"Wrote {len(report.figure_specs)} figures at two widths in {out / 'figures'}")


def _test_cohort(
    name: str, own_root: Path | None, root: Path | None, manifest: Path | None
) -> "onh.Cohort":
    """--root is the first cohort's: it serves the test cohort only if that is not at home."""
    from onh_toolkit.io.manifest import find_entry

    if own_root is None and not find_entry(name, manifest)[0].doi:
        with suppress(OnhError):
            return announced(name, None, manifest)
    return announced(name, own_root or root, manifest)
