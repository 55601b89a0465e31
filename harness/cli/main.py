"""Builds the `harness` command from the registered ones, and turns errors into exit statuses."""

import atexit
import io
import logging
import os
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer
from typer.core import TyperCommand

from harness.cli.console import MessageHandler, say
from harness.cli.flags import StrictCommand, with_flags
from harness.errors import HarnessError
from harness.plugins import validation
from harness.plugins.registry import Registry
from harness.util.imports import skip_last_collection
from harness.util.version import __version__

Command = typer.Typer | Callable[..., None]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Measure whether a chat model stays in character over a whole conversation."""


def build_app(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    chosen = next((word for word in arguments if not word.startswith("-")), "")
    if chosen in COMMANDS.names():
        _add(app, chosen, COMMANDS.get(chosen))
        return app
    # They are only listed. Their flags would have to wait for every task, metric and provider.
    for name, command in COMMANDS.all().items():
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, help=command.__doc__)(lambda: None)
    return app


def _add(app: typer.Typer, name: str, command: Command) -> None:
    if isinstance(command, typer.Typer):
        for subcommand in command.registered_commands:
            if subcommand.cls is TyperCommand:
                subcommand.cls = StrictCommand
        app.add_typer(command, name=name)
    else:
        settings = getattr(command, "context_settings", None)
        app.command(name, cls=StrictCommand, context_settings=settings)(with_flags(command))


def _validate(command: Command, built_in: validation.BuiltIn) -> None:
    """A command with a parameter that typer cannot parse is left out, like any broken plugin."""
    validation.function(command, built_in)
    _add(app := typer.Typer(), "plugin", command)
    typer.main.get_command(app)


COMMANDS: Registry[Command] = Registry("command", "harness.commands", _validate)


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr does in a narrow locale
    atexit.register(skip_last_collection)
    logger = logging.getLogger("harness")
    logger.handlers, logger.propagate = [MessageHandler()], False
    logger.setLevel(logging.INFO)
    try:
        build_app(arguments)(arguments, prog_name="harness")
    except Exception as error:
        if os.environ.get("HARNESS_DEBUG"):
            raise
        if isinstance(error, HarnessError):
            say(f"Error: {error}", style="red")
            sys.exit(error.exit_code)
        say(f"Error: {type(error).__name__}: {error}", style="red")
        say("Finished work is kept. Set HARNESS_DEBUG=1 to see where this happened.")
        sys.exit(HarnessError.exit_code)
