"""The `onh` command. Each subcommand imports what it needs, so that `--help` is instant."""

import gc
import io
import sys
from typing import Annotated

import typer

import onh_toolkit as onh
from onh_toolkit.cli import models, notebooks, reports
from onh_toolkit.errors import OnhError

app = typer.Typer(
    help=onh.__doc__,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
PASSED_ON = {"allow_extra_args": True, "ignore_unknown_options": True}
app.command(context_settings=PASSED_ON)(notebooks.lab)
app.command()(reports.check)
app.command()(reports.analyse)
app.command()(models.train)
app.command()(models.score)
app.command()(reports.case)
app.command()(reports.change)
app.command(context_settings=PASSED_ON)(notebooks.review)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # µ on a console that lacks it
    try:
        app(prog_name="onh")
    except (OnhError, OSError) as error:
        sys.exit(f"Error: {error}")
    finally:
        gc.freeze()  # or Python spends half a second on collecting it all before it exits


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
