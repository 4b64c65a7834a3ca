"""The commands that write a page about a cohort or a person."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import onh_toolkit as onh
from onh_toolkit.cli import options
from onh_toolkit.cli.options import AnyDevice, Column, File, Folder, Manifest, Name, Root
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.status import UNMEASURED, Status


def check(
    name: Name,
    out: Annotated[Path | None, File(help="By default results/check-COHORT.html.")] = None,
    manifest: Manifest = None,
    root: Root = None,
) -> None:
    """Read every file and list every problem.

    A page shows the mean right and left eye. Exits with 1 if the table or a scan has an error.
    """
    from onh_toolkit.check import check_cohort
    from onh_toolkit.io.loading import load_with_faults
    from onh_toolkit.io.output import write_atomically
    from onh_toolkit.plots.check import check_page

    cohort, faults = load_with_faults(name, root, manifest)
    out = out or Path("results", f"check-{name}.html")
    options.require_free(cohort, out)
    result = check_cohort(cohort, faults)
    print(result)
    if result.means:
        write_atomically(out, check_page(result).encode())
        print(f"To see that no eye is flipped, open {out}")
    raise typer.Exit(0 if result.passed else 1)


def analyse(
    name: Name,
    out: Annotated[Path, Folder()] = Path("results"),
    method: Annotated[
        list[str] | None,
        Option(help=f"{options.METHOD_HELP} Repeat it for more; by default, all that apply."),
    ] = None,
    primary: Annotated[
        tuple[str, str] | None,
        Option(metavar="METHOD COMPARATOR", help="The question chosen beforehand, as in: sas mrw."),
    ] = None,
    specificity: Annotated[float, Option(help="At which sensitivity is read.")] = 0.85,
    folds: Annotated[int, Option(min=2, help="Folds of the cross-validation.")] = 10,
    seed: Annotated[int, Option(min=0, help="Seeds the folds and the bootstrap.")] = 0,
    n_boot: Annotated[int, Option(min=1, help="Resamples for each interval.")] = 10_000,
    prevalence: Annotated[float, Option(help="For the predictive values.")] = 0.02,
    device_score: Annotated[
        list[str] | None, Column(help="A score in the table to compare; may be repeated.")
    ] = None,
    by: Annotated[list[str] | None, Column(help="Give accuracy by it; may be repeated.")] = None,
    visits: Annotated[str, Option(help="Of each eye: first, last or all.")] = "all",
    surface_model: Annotated[str, Option(help="swindale or oval.")] = "swindale",
    as_published: options.AsPublished = False,
    figures: Annotated[
        bool, Option("--figures", help="Write every figure 85 and 175 mm wide.")
    ] = False,
    figure_format: Annotated[str, Option(help="pdf, svg or png.")] = "pdf",
    test: Annotated[
        str | None, Option(metavar="COHORT", help="Train on the first, and test on this.")
    ] = None,
    test_manifest: Annotated[
        Path | None, File(help="If the test cohort is in another manifest.")
    ] = None,
    test_root: Annotated[Path | None, Folder(help="Where the test cohort's paths start.")] = None,
    any_device: AnyDevice = False,
    manifest: Manifest = None,
    root: Root = None,
) -> None:
    """Measure every eye, cross-validate by patient and write a report.

    FOLDER gets measures.csv, scores.csv, report.html and appendix.html.
    """
    if figures:
        from onh_toolkit.plots.export import require_format

        require_format(figure_format)
    cohort = options.announced(name, root, manifest)
    held_out = _test_cohort(test, test_root, root, test_manifest or manifest) if test else None
    report = onh.analyse(
        cohort,
        out,
        method or None,
        primary=primary,
        specificity=specificity,
        folds=folds,
        seed=seed,
        n_boot=n_boot,
        prevalence=prevalence,
        device_scores=device_score or None,
        by=by or None,
        surface_model=surface_model,
        as_published=as_published,
        any_device=any_device,
        test=held_out,
        visits=visits,  # type: ignore[arg-type]
    )
    print(report.summary)
    if report.cohorts[-1].has_images and not report.tables["flow"].at["Measured", "all"]:
        raise OnhError(f"no eye could be measured; {out / 'measures.csv'} gives each reason")
    print(f"Wrote measures.csv, scores.csv, report.html and appendix.html in {out}", flush=True)
    if figures:  # afterwards, so that the report is not lost for want of Chrome
        report.save(out, figure_format)
        print(f"Wrote {len(report.figure_specs)} figures at two widths in {out / 'figures'}")


def _test_cohort(
    name: str, own_root: Path | None, root: Path | None, manifest: Path | None
) -> "onh.Cohort":
    """Load the test cohort. It takes the first cohort's --root only if it needs one."""
    from onh_toolkit.io.manifest import find_entry

    if own_root is None and not find_entry(name, manifest)[0].doi:
        with suppress(OnhError):
            return options.announced(name, None, manifest)
    return options.announced(name, own_root or root, manifest)


def case(
    name: Annotated[str, typer.Argument(metavar="FILE|COHORT", help="One scan, or a cohort.")],
    patient: Annotated[
        str | None, typer.Argument(help="In a cohort: the person, or the id of one of their scans.")
    ] = None,
    eye: Annotated[str | None, Option(help="The side of a file's scan: OD or OS.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="How to read a file, such as pixel_mm=0.03."),
    ] = None,
    model: Annotated[
        Path | None, File(help="From onh train. For a cohort, by default SAS on the others.")
    ] = None,
    out: Annotated[Path, File()] = Path("page.html"),
    any_device: AnyDevice = False,
    manifest: Manifest = None,
    root: Root = None,
) -> None:
    """Write one printable A4 page: for a scan, or for a person with both eyes and all visits."""
    classifier = None if model is None else options.opened_model(model, any_device)
    source: onh.Scan | onh.Cohort | onh.Analysis
    if patient is None:
        source = _one_scan(Path(name), eye, settings or [], out)
    elif eye or settings:
        raise OnhError("--eye and --set are for one file: a cohort's settings are in its manifest")
    else:
        source = cohort = options.announced(name, root, manifest)
        options.require_free(cohort, out)
        if model is None:
            source = onh.Analysis(cohort, ["sas"], any_device=any_device)
    page = onh.person_page(source, patient, classifier, model.name if model else "")
    page.save(out)
    for id, scan in page.scores.iterrows():
        score = f"{scan['score']:.2f}, " if scan["score"] >= 0 else ""
        reason = f" ({scan['reason']})" if scan["reason"] else ""
        print(f"  {id}: {score}{scan['status']}{reason}")
    print(f"Wrote {out}")
    if patient is None and page.scores["status"].isin(UNMEASURED).all():
        raise typer.Exit(1)


def _one_scan(path: Path, eye: str | None, settings: list[str], out: Path) -> "onh.Scan":
    """Read a file with the settings that were typed as NAME=VALUE."""
    if not path.exists():
        raise OnhError(f"there is no file {path}. If that is a cohort, name a patient after it")
    if out.exists() and out.samefile(path):
        raise OnhError(f"{out} is the scan: write somewhere else")
    taken = ("path=", "eye=") if eye else "path="
    if wrong := [each for each in settings if "=" not in each or each.startswith(taken)]:
        raise OnhError(
            f"--set takes a further setting, such as pixel_mm=0.03, and not {wrong[0]!r}"
        )
    given = dict(each.split("=", 1) for each in settings)
    return onh.read_scan(path, given.pop("eye", eye), **given)


def change(
    name: Name,
    out: Annotated[Path, Folder()] = Path("change"),
    method: Annotated[str, Option(help="permutation, or tca for TCA-style.")] = "permutation",
    model: Annotated[Path | None, File(help="From onh train: follow its score too.")] = None,
    measure: Annotated[
        list[str] | None, Column(help="A measure to follow; may be repeated.")
    ] = None,
    by: Annotated[str, Column(help="Give mean rates by it.")] = "label",
    any_device: AnyDevice = False,
    manifest: Manifest = None,
    root: Root = None,
) -> None:
    """Test every eye for change between its visits, and write a report.

    FOLDER gets change.csv, which has a row for each eye, and report.html.
    """
    cohort = options.announced(name, root, manifest)
    classifier = None if model is None else options.opened_model(model, any_device)
    report = onh.analyse_change(
        cohort, out, method, model=classifier, measures=measure, by=by, any_device=any_device
    )
    print(report.summary)
    if report.table["status"].eq(Status.FAILED).all():
        raise OnhError(f"no eye's scans could be used; {out / 'change.csv'} gives each reason")
    print(f"Wrote change.csv and report.html in {out}")
