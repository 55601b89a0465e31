"""Checks an outside plugin as it loads, for whatever would break a command that does not use it.

Each function takes the plugin and the built-in ones of its group, and raises if it will not do.
The contracts are imported on use, because `harness --help` needs none of them.
"""

from collections.abc import Callable, Iterable
from typing import Any, get_args

BuiltIn = Callable[[], Iterable[Any]]


def task(plugin: Any, built_in: BuiltIn) -> None:
    from harness.provider import Decoding

    _require(plugin, "it", object, summary=str, family=str, metrics=tuple, decoding=Decoding)
    _require_each(plugin.metrics, "each of its metrics", str)
    function(plugin.load, built_in)
    _require_options(getattr(plugin, "options", None))


def metric(plugin: Any, _: BuiltIn) -> None:
    from harness.metric import Metric, Work
    from harness.options import ScoringOptions

    _require(plugin, "it", Metric, summary=str)
    if plugin.needs not in get_args(Work):
        raise ValueError(f"its `needs` is not one of {', '.join(get_args(Work))}")
    _require_options(plugin.options)
    own = plugin.options.model_fields if plugin.options else {}
    if plugin.option and plugin.option not in ScoringOptions.model_fields | own:
        raise ValueError(f"its `option`, {plugin.option!r}, is not a scoring option")


def backend(plugin: Any, built_in: BuiltIn) -> None:
    from harness.provider import Backend, ModelSpec

    _require(plugin, "it", Backend)
    _require_each([*plugin.names, *plugin.names.values(), *plugin.aliases], "each name", str)
    _require_each(plugin.aliases.values(), "each alias", ModelSpec)
    _require_options(plugin.options)
    _require_options(plugin.training_options)
    offered = [*plugin.names, *plugin.aliases]
    for ours in built_in():
        # Patterns such as ORG/NAME are among these, which shows up a `claims` that is too wide.
        reserved = [*ours.names, *ours.aliases, *(spec.model for spec in ours.aliases.values())]
        taken = [n for n in offered if n in reserved or (not ours.fallback and ours.claims(n))]
        taken += [name for name in reserved if not plugin.fallback and plugin.claims(name)]
        if taken:
            raise ValueError(f"it takes the model name {taken[0]!r}, which is built in")


def corpus(plugin: Any, built_in: BuiltIn) -> None:
    from harness.data.corpus import Corpus, Official

    _require(plugin, "it", Corpus, folder=str)
    _require_each(plugin.files.values(), "each of its files", Official)
    if any(plugin.folder == ours.folder for ours in built_in()):
        raise ValueError(f"it takes the folder {plugin.folder!r}, which is built in")


def instance_of(kind: type) -> Callable[[Any, BuiltIn], None]:
    return lambda plugin, _: _require(plugin, "it", kind)


def function(plugin: Any, _: BuiltIn) -> None:
    if not callable(plugin):
        raise TypeError(f"expected a function, not {type(plugin).__name__}")


def _require_options(options: Any) -> None:
    """Every command of their kind takes a plugin's options, so none may be required."""
    from harness.options import Settings

    if options is None:
        return
    if not (isinstance(options, type) and issubclass(options, Settings)):
        raise TypeError("its options must be a subclass of harness.options.Settings")
    for name, field in options.model_fields.items():
        if field.is_required():
            raise ValueError(f"its option {name!r} has no default")


def _require(value: object, what: str, kind: type, **attributes: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{what} must be a {kind.__name__}, not {type(value).__name__}")
    for name, expected in attributes.items():
        _require(getattr(value, name), f"its `{name}`", expected)


def _require_each(values: Iterable[object], what: str, kind: type) -> None:
    for value in values:
        _require(value, what, kind)
