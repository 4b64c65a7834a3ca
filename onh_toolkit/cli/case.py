"""The command that writes one person's page."""

from pathlib import Path
from typing import Annotated

import typer

import onh_toolkit as onh
from onh_toolkit.cli.models import AnyDevice, opened_model
from onh_toolkit.cli.options import Manifest, Name, Root, announced, require_free


def case(
    name: Name,
    patient: Annotated[str, typer.Argument(help="Or the id of one of their scans.")],
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="From onh train; by default SAS, on the other people."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE")] = Path("page.html"),
    any_device: AnyDevice = False,
    manifest: Manifest = None,
    root: Root = None,
) -> None:
    """Write one printable A4 page for a person, with both eyes and all visits."""
    classifier = None if model is None else opened_model(model, any_device)
    cohort = announced(name, root, manifest)
    require_free(cohort, out)
    source = cohort if model else onh.Analysis(cohort, ["sas"], any_device=any_device)
    page = onh.person_page(source, patient, classifier, model.name if model else "")
    page.save(out)
    for id, scan in page.scores.iterrows():
        reason = f" ({scan['reason']})" if scan["reason"] else ""
        print(f"  {id}: {scan['score']:.2f}, {scan['status']}{reason}")
    print(f"Wrote {out}")
