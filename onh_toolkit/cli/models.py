"""The commands that train a model and score with it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import onh_toolkit as onh
from onh_toolkit.classifiers import by_name
from onh_toolkit.cli import options
from onh_toolkit.cli.options import AnyDevice, AsPublished, Manifest, Name, Root, announced
from onh_toolkit.errors import OnhError

if TYPE_CHECKING:
    import pandas as pd

MAX_LISTED = 20


def train(
    name: Name,
    out: Annotated[Path, Option(metavar="FILE", help="The model, such as model.npz.")],
    method: Annotated[
        str | None, Option(help=f"{options.METHOD_HELP} By default shape-rim for OCT, or sas.")
    ] = None,
    as_published: AsPublished = False,
    any_device: AnyDevice = False,
    manifest: Manifest = None,
    root: Root = None,
) -> None:
    """Train one method on a whole cohort and save the model."""
    from onh_toolkit.classifiers.rim import cohort_norms
    from onh_toolkit.cohort.measuring import shows_rim

    cohort = announced(name, root, manifest)
    options.require_free(cohort, out)
    is_oct = shows_rim(cohort.scans)
    method = method or ("shape-rim" if is_oct and not as_published else "sas")
    model = by_name(method)(any_device=any_device)
    if as_published:
        if "as_published" not in model.get_params():
            raise OnhError(f"the method {method} has no published form: leave out --as-published")
        model.set_params(as_published=True)
    inputs = model.inputs(cohort)
    cohort.require_distinct()
    model.fit(inputs, cohort.table["label"], cohort.table["patient"])
    if is_oct:
        model.limits_ = cohort_norms(cohort)
    _list_unscored(model.score_table(inputs))
    # Whoever scores with it decides afresh whether to accept another device.
    onh.save_model(model.set_params(any_device=False), out)
    print(f"Wrote {out} ({method}). For its accuracy on eyes it has not seen, run onh analyse.")


def score(
    name: Name,
    model: Annotated[
        Path,
        Option(metavar="FILE", help="From onh train, or `published` for the paper's (HRT)."),
    ],
    out: Annotated[Path, Option(metavar="CSV", help="Gets the scores beside your table.")],
    any_device: AnyDevice = False,
    manifest: Manifest = None,
    root: Root = None,
) -> None:
    """Score every eye of a cohort with a saved model."""
    from onh_toolkit.cohort.measuring import beside_users
    from onh_toolkit.io.output import write_csv

    classifier = options.opened_model(model, any_device)
    cohort = announced(name, root, manifest)
    options.require_free(cohort, out)
    if out.exists() and model.exists() and out.samefile(model):
        raise OnhError(f"{out} is the model: write somewhere else")
    scores = classifier.score_table(classifier.inputs(cohort)).set_axis(cohort.table.index)
    scores["trained_on"] = cohort.trained_on(classifier.device_)
    write_csv(beside_users(scores, cohort.table), out)
    _list_unscored(scores)
    if scores["score"].isna().all():
        raise OnhError(f"no eye could be scored; {out} gives each reason")
    print(f"Wrote {out}: {scores['score'].count()} of {len(scores)} eyes have a score.")
    if seen := scores["trained_on"].sum():
        print(
            f"The model was trained on {seen} of them (`trained_on`), so those scores flatter it."
        )


def _list_unscored(eyes: "pd.DataFrame") -> None:
    lost = eyes[eyes["score"].isna()]
    for id, eye in lost.head(MAX_LISTED).iterrows():
        print(f"  {id} ({eye['status']}): {eye['reason']}")
    if len(lost) > MAX_LISTED:
        print(f"  and {len(lost) - MAX_LISTED} more")
