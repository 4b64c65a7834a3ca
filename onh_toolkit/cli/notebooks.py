"""The commands that open a browser."""

import os
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from onh_toolkit.cli.options import AnyDevice, File, Manifest, Name, Root, announced, opened_model

# Voilà's page would fetch icons from the internet.
NOTHING_FROM_OUTSIDE = (
    "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:; frame-ancestors 'self'"
)
REVIEW_CELL = """
import os, pathlib, urllib.parse, onh_toolkit, onh_widgets, onh_widgets.work
from onh_toolkit.cli.options import opened_model
os.chdir({folder!r})
cohort = onh_toolkit.load_cohort({name!r}, {root!r}, {manifest!r})
page = dict(urllib.parse.parse_qsl(os.environ.get("QUERY_STRING", ""), keep_blank_values=True))
reviewer, masked = page.get("reviewer", {reviewer!r}), {masked!r} or page.get("masked") == "true"
if {model!r}:
    model = opened_model(pathlib.Path({model!r}), {any_device!r})
    cohort = onh_toolkit.Analysis(cohort, [], trained={{model.title: model}}, disc=False)
with onh_widgets.work.in_background():
    panel = onh_widgets.ReviewPanel(cohort, reviewer=reviewer, masked=masked)
panel.add_class("onh-page")
"""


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
    # The notebooks run in their own folder, so they are told what was meant in this one.
    os.environ["ONH_STARTED_IN"] = str(Path.cwd())
    if manifest or Path(manifests.FILE_NAME).exists():
        os.environ["ONH_MANIFEST"] = str((manifest or Path(manifests.FILE_NAME)).resolve(True))
    if root:
        os.environ["ONH_ROOT"] = str(root.resolve(True))
    notebooks = sorted(manifests.packaged("notebooks").glob("*.ipynb"))
    for notebook in notebooks:
        if not Path(folder, notebook.name).exists():
            write_atomically(Path(folder, notebook.name), notebook.read_bytes())
    first = f"--LabApp.default_url=/lab/tree/{notebooks[0].name}"
    in_container = hasattr(os, "geteuid") and os.geteuid() == 0
    as_root = ["--allow-root"] if in_container else []
    LabApp.launch_instance(
        [f"--ServerApp.root_dir={Path(folder).absolute()}", first, *as_root, *context.args]
    )


def review(
    context: typer.Context,
    name: Name,
    manifest: Manifest = None,
    root: Root = None,
    reviewer: Annotated[str, typer.Option(metavar="NAME", help="Whose verdicts these are.")] = "",
    masked: Annotated[
        bool, typer.Option("--masked", help="Hide each diagnosis until the verdict is in.")
    ] = False,
    model: Annotated[Path | None, File(help="A trained model, used as it is.")] = None,
    any_device: AnyDevice = False,
) -> None:
    """Open the Review panel as a page of its own, with no code on show.

    Only this computer can reach the page, and only with the token in the printed address. Any
    other option, such as --no-browser or --port=8890, goes to Voilà.
    """
    import nbformat
    from voila.app import Voila

    cohort = announced(name, root, manifest)  # so that a fault is reported here, not in the page
    if model:
        opened_model(model, any_device)
    print(f"Verdicts and notes are kept in {cohort.notes}", flush=True)
    given = context.params | {"folder": Path.cwd()}
    code = REVIEW_CELL.format(**{n: str(v) if isinstance(v, Path) else v for n, v in given.items()})
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    notebook.metadata.title = f"Review of {name}"
    with tempfile.TemporaryDirectory() as folder:  # Voilà serves the files beside a notebook
        path = Path(folder, "review.ipynb")
        nbformat.write(notebook, path)
        Voila.launch_instance(
            ["--Voila.ip=127.0.0.1", "--token", *context.args, str(path)],
            tornado_settings={"headers": {"Content-Security-Policy": NOTHING_FROM_OUTSIDE}},
        )
