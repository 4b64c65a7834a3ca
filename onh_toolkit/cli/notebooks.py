"""The commands that open a browser."""

import os
from pathlib import Path
from typing import Annotated

import typer

from onh_toolkit.cli.options import Manifest, Root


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
