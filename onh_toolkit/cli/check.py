"""The command that lists a cohort's problems."""

from pathlib import Path
from typing import Annotated

import typer

from onh_toolkit.cli.options import Manifest, Name, Root, require_free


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
    from onh_toolkit.io.loading import load_with_faults
    from onh_toolkit.io.output import write_atomically
    from onh_toolkit.plots.check import check_page

    cohort, faults = load_with_faults(name, root, manifest)
    out = out or Path("results", f"check-{name}.html")
    require_free(cohort, out)
    result = check_cohort(cohort, faults)
    print(result)
    if result.means:
        write_atomically(out, check_page(result).encode())
        print(f"To see that no eye is flipped, open {out}")
    raise typer.Exit(0 if result.passed else 1)
