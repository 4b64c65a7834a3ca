"""The commands that train a model and score with it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import onh_toolkit as onh
from onh_toolkit.classifiers import by_name
from onh_toolkit.cli.options import METHOD_HELP, Manifest, Name, Root, announced, require_free
from onh_toolkit.errors import OnhError

if TYPE_CHECKING:
    import pandas as pd


def train(
    name: Name,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The model, such as model.npz.")],
    method: Annotated[str, typer.Option(help=METHOD_HELP)] = "sas",
    manifest: Manifest = None,
    root: Root = None,
) -> None:
    """Train one method on a whole cohort and save the model."""
    model = by_name(method)()
    cohort = announced(name, root, manifest)
    require_free(cohort, out)
    inputs = model.inputs(cohort)
    onh.save_model(model.fit(inputs, cohort.table["label"], cohort.table["patient"]), out)
    _list_unscored(model.score_table(inputs))
    print(f"Wrote {out}. For this method's accuracy on eyes it has not seen, run onh analyse.")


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
    cohort = announced(name, root, manifest)
    require_free(cohort, out)
    if out.exists() and model.exists() and out.samefile(model):
        raise OnhError(f"{out} is the model: write somewhere else")
    scores = classifier.score_table(classifier.inputs(cohort)).set_axis(cohort.table.index)
    write_csv(scores.filter(["score", "status", "reason", "grade"]), out)
    _list_unscored(scores)
    if scores["score"].isna().all():
        raise OnhError(f"no eye could be scored; {out} gives each reason")
    print(f"Wrote {out}: {scores['score'].count()} of {len(scores)} eyes have a score.")


def _list_unscored(eyes: "pd.DataFrame", most: int = 20) -> None:
    lost = eyes[eyes["score"].isna()]
    for id, eye in lost.head(most).iterrows():
        print(f"  {id} ({eye['status']}): {eye['reason']}")
    if len(lost) > most:
        print(f"  and {len(lost) - most} more")
