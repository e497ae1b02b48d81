"""The `regal` command. Each command imports what it needs, so that `--help` answers at once."""

import sys
from collections.abc import Sequence
from io import TextIOWrapper

import typer

from regal_backend.cli import (
    assessing,
    files,
    models,
    projects,
    rules,
    running,
    searching,
    simulating,
)
from regal_core.errors import RegalError

app = typer.Typer(
    help="Label a text corpus from a few keywords and the rules that REGAL suggests.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback with locals would print tokens and documents.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    running.demo,
    running.serve,
    running.worker,
    projects.connect,
    projects.disconnect,
    projects.train,
    projects.status,
    projects.doctor,
    assessing.assess,
    models.export,
    files.label,
    files.suggest,
    files.predict,
    assessing.explain,
    searching.search,
    simulating.simulate,
):
    app.command()(command)
app.add_typer(rules.app, name="rules")
app.add_typer(models.app, name="models")


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="regal")
    except RegalError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"{error.filename or 'regal'}: {error.strerror}.", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        message = "regal: out of memory. Split the data file, or raise the memory limit."
        print(message, file=sys.stderr)
        sys.exit(2)
