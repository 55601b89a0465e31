"""Turns a settings class into command-line options, so that each is declared only once."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from typer.core import TyperCommand, TyperOption

from harness.cli.console import say
from harness.errors import HarnessError, InputError
from harness.options import Settings
from harness.plugins.options import with_plugins

TaskFlag = Annotated[str, typer.Option("--task", help="See: harness list tasks.")]
ModelFlag = Annotated[str, typer.Option("--model", help="See: harness list models.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]


class StrictCommand(TyperCommand):
    """A command that refuses two values for one option. Typer would drop all but the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        single = [p for p in self.params if isinstance(p, TyperOption)]
        single = [option for option in single if not (option.multiple or option.is_flag)]
        for option in single:
            option.multiple = True
        try:
            values, _, _ = self.make_parser(ctx).parse_args(list(args))
        finally:
            for option in single:
                option.multiple = False
        for option in single:
            if (count := len(set(values.get(option.name or "", ())))) > 1:
                raise InputError(f"{option.opts[0]} takes one value, but was given {count}.")
        return super().parse_args(ctx, args)


def passes_on_unknown_flags[F: Callable[..., None]](function: F) -> F:
    """Marks a command whose arguments include another program's flags."""
    vars(function)["context_settings"] = {"ignore_unknown_options": True}
    return function


def with_flags(function: Callable[..., None]) -> Callable[..., None]:
    """The command with a flag for each field of its parameter `options`, if that is a `Settings`.

    Each option is listed in `--help` under the docstring of the class that declares it.
    """
    own = dict(inspect.signature(function).parameters)
    declared = own.pop("options").annotation if "options" in own else None
    if not (isinstance(declared, type) and issubclass(declared, Settings)):
        return function
    settings = with_plugins(declared)
    names = [name for name in settings.model_fields if name not in own]  # it may declare its own

    @functools.wraps(function)
    def wrapper(**values: Any) -> None:
        flags = {name: values.pop(name) for name in names}
        given = {
            name: ",".join(flag) if isinstance(flag, list) else flag
            for name, flag in flags.items()
            if flag is not None
        }
        try:
            function(options=settings.parse(given), **values)
        except KeyboardInterrupt:
            say("Interrupted. Finished work is kept, and the same command resumes it.")
            raise typer.Exit(HarnessError.exit_code) from None

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in own.values()]
    parameters += [_parameter(settings, name) for name in names]
    wrapper.__dict__["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper


def _parameter(settings: type[Settings], name: str) -> inspect.Parameter:
    field = settings.model_fields[name]
    owner = next(c for c in settings.__mro__ if name in inspect.get_annotations(c))
    flag, kind = name.replace("_", "-"), _flag_type(field.annotation)
    switch_off = kind is bool and field.default is not False
    option = typer.Option(
        f"--{flag}/--no-{flag}" if switch_off else f"--{flag}",
        help=field.description,
        show_default=False if field.default is None or kind is bool else str(field.default),
        rich_help_panel=(owner.__doc__ or "").partition("\n")[0],
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, option],
    )


def _flag_type(annotation: Any) -> Any:
    """The type for typer to parse. Anything richer arrives as text, for pydantic."""
    if isinstance(annotation, UnionType):
        annotation = next(arg for arg in get_args(annotation) if arg is not NoneType)
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    if get_origin(annotation) in (tuple, dict):
        return list[str]  # items are separated by commas, and a repeated option adds more
    simple = annotation in (bool, int, float, Path) or get_origin(annotation) is Literal
    return annotation if simple else str
