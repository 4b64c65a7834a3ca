"""The `onh` command. Each subcommand imports what it needs, so that `--help` is instant."""

import io
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import onh_toolkit as onh
from onh_toolkit.classifiers import METHODS, by_name
from onh_toolkit.errors import OnhError

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer(
    help=onh.__doc__,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Name = Annotated[str, typer.Argument(metavar="COHORT", help="A cohort in the manifest, or demo.")]
Manifest = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="By default data_manifest.yaml, then the packaged one."),
]
Root = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="Where the manifest's paths start from.")
]
METHOD_HELP = f"One of {', '.join(METHODS)}."


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # µ on a console that lacks it
    try:
        app(prog_name="onh")
    except (OnhError, OSError) as error:
        sys.exit(f"Error: {error}")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"onh-toolkit {onh.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None: ...


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(
    context: typer.Context,
    folder: Annotated[str, typer.Argument(metavar="[FOLDER]")] = "notebooks",
    manifest: Manifest = None,
    root: Root = None,
) -> None:
    """Open the notebooks in JupyterLab.

    Those that FOLDER (by default notebooks) lacks are copied there first. Any other option, such
    as --no-browser or --port=8890, goes to JupyterLab.
    """
    from jupyterlab.labapp import LabApp

    from onh_toolkit.io import manifest as manifests
    from onh_toolkit.io.output import write_atomically

    if folder.startswith("-"):  # no folder was given, and this is JupyterLab's first option
        context.args.insert(0, folder)
        folder = "notebooks"
    notebooks = sorted(manifests.packaged("notebooks").glob("*.ipynb"))
    for notebook in notebooks:
        if not Path(folder, notebook.name).exists():
            write_atomically(Path(folder, notebook.name), notebook.read_bytes())
    # The notebooks run in their own folder, so they are told what was meant in this one.
    if manifest or Path(manifests.FILE_NAME).exists():
        os.environ["ONH_MANIFEST"] = str((manifest or Path(manifests.FILE_NAME)).resolve(True))
    if root:
        os.environ["ONH_ROOT"] = str(root.resolve(True))
    first = f"--LabApp.default_url=/lab/tree/{notebooks[0].name}"
    as_root = ["--allow-root"] * (hasattr(os, "geteuid") and os.geteuid() == 0)  # in a container
    LabApp.launch_instance(
        [f"--ServerApp.root_dir={Path(folder).absolute()}", first, *as_root, *context.args]
    )


@app.command()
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
    cohort = _announced(name, root, manifest)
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
        test=_announced(test, root, manifest) if test else None,
    )
    print(report.summary)
    if cohort.has_images and report.tables["measures"]["r0"].isna().all():
        raise OnhError(f"no eye could be measured; {out / 'measures.csv'} gives each reason")
    print(f"Wrote measures.csv, scores.csv and report.html in {out}")


@app.command()
def train(
    name: Name,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The model, such as model.npz.")],
    method: Annotated[str, typer.Option(help=METHOD_HELP)] = "sas",
    manifest: Manifest = None,
    root: Root = None,
) -> None:
    """Train one method on a whole cohort and save the model."""
    model = by_name(method)()
    cohort = _announced(name, root, manifest)
    _require_free(cohort, out)
    inputs = model.inputs(cohort)
    onh.save_model(model.fit(inputs, cohort.table["label"], cohort.table["patient"]), out)
    _list_unscored(model.score_table(inputs))
    print(f"Wrote {out}. For this method's accuracy on eyes it has not seen, run onh analyse.")


@app.command()
def score(
    name: Name,
    model: Annotated[
        Path,
        typer.Option(metavar="FILE", help="From onh train, or `published` for the paper's (HRT)."),
    ],
    out: Annotated[Path, typer.Option(metavar="CSV", help="Gets id, score, status and reason.")],
    any_device: Annotated[
        bool, typer.Option("--any-device", help="Score other modalities and pixel sizes too.")
    ] = False,
    manifest: Manifest = None,
    root: Root = None,
) -> None:
    """Score every eye of a cohort with a saved model."""
    from onh_toolkit.io.output import write_csv

    is_published = str(model) == "published" and not model.exists()
    classifier = onh.BayesClassifier.published() if is_published else onh.load_model(model)
    classifier.set_params(any_device=any_device or classifier.any_device)
    cohort = _announced(name, root, manifest)
    _require_free(cohort, out)
    if out.exists() and model.exists() and out.samefile(model):
        raise OnhError(f"{out} is the model: write somewhere else")
    scores = classifier.score_table(classifier.inputs(cohort)).set_axis(cohort.table.index)
    write_csv(scores.filter(["score", "status", "reason", "grade"]), out)
    _list_unscored(scores)
    if scores["score"].isna().all():
        raise OnhError(f"no eye could be scored; {out} gives each reason")
    print(f"Wrote {out}: {scores['score'].count()} of {len(scores)} eyes have a score.")


@app.command()
def check(
    name: Name,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default results/check-COHORT.html.")
    ] = None,
    manifest: Manifest = None,
    root: Root = None,
) -> None:
    """Read every file and list every problem.

    A page shows the mean right and left eye. Exits with 1 if the table or a scan has an error.
    """
    from onh_toolkit.check import check_cohort
    from onh_toolkit.cohort import load_with_faults
    from onh_toolkit.io.output import write_atomically
    from onh_toolkit.plots.check import check_page

    cohort, faults = load_with_faults(name, root, manifest)
    out = out or Path("results", f"check-{name}.html")
    _require_free(cohort, out)
    result = check_cohort(cohort, faults)
    print(result)
    if result.means:
        write_atomically(out, check_page(result).encode())
        print(f"To see that no eye is flipped, open {out}")
    raise typer.Exit(0 if result.passed else 1)


def _announced(name: str, root: Path | None, manifest: Path | None) -> "onh.Cohort":
    cohort = onh.load_cohort(name, root, manifest)
    print(cohort, flush=True)
    return cohort


def _require_free(cohort: "onh.Cohort", out: Path) -> None:
    if out.is_dir():
        raise OnhError(f"{out} is a folder: --out names a file")
    cohort.refuse_overwriting(out)


def _list_unscored(eyes: "pd.DataFrame", most: int = 20) -> None:
    lost = eyes[eyes["score"].isna()]
    for id, eye in lost.head(most).iterrows():
        print(f"  {id} ({eye['status']}): {eye['reason']}")
    if len(lost) > most:
        print(f"  and {len(lost) - most} more")
