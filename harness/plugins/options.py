"""Adds the options that plugins declare to a command's own.

A class of settings names the kinds of plugin option that it takes in `open_to`. The command line's
flags, the Python API's keywords and the keys of `harness.toml` all come from the combined class.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, cast

from harness.options import OptionKind, Settings
from harness.plugins import registry

_DECLARED: dict[OptionKind, Callable[[], Iterable[type[Settings] | None]]] = {
    "task": lambda: (getattr(task, "options", None) for task in registry.TASKS.all().values()),
    "metric": lambda: (metric.options for metric in registry.METRICS.all().values()),
    "provider": lambda: (backend.options for backend in registry.BACKENDS.all().values()),
    "training": lambda: (backend.training_options for backend in registry.BACKENDS.all().values()),
}
_ARGUMENTS = ("task", "model", "predictions", "dataset", "progress", "dry_run", "json", "help")
"""What commands take besides their settings."""


def with_plugins[S: Settings](base: type[S]) -> type[S]:
    """A subclass of `base` that also has the options of the installed plugins."""
    kinds = {kind for cls in base.__mro__ for kind in vars(cls).get("open_to", ())}
    declared = [cls for kind in _DECLARED if kind in kinds for cls in _DECLARED[kind]() if cls]
    added, taken = [], {*base.model_fields, *_ARGUMENTS}
    for cls in dict.fromkeys(declared):
        if issubclass(base, cls):
            continue
        if clash := taken & cls.model_fields.keys():
            registry.warn_once(
                f"Leaving out the options of {cls.__module__}.{cls.__name__}: "
                f"there is already one named {min(clash)!r}."
            )
            continue
        added.append(cls)
        taken |= cls.model_fields.keys()
    return cast(type[S], _combine(base, tuple(added))) if added else base


@cache
def _combine(base: type[Settings], added: tuple[type[Settings], ...]) -> type[Settings]:
    def pickled(self: Settings) -> tuple[Any, ...]:
        return _unpickle, (base, added, self.given())  # the class has no name to import it by

    bases = (*reversed(added), base)  # pydantic lists the fields of the last base first
    return type(base.__name__, bases, {"__module__": base.__module__, "__reduce__": pickled})


def _unpickle(
    base: type[Settings], added: tuple[type[Settings], ...], values: dict[str, Any]
) -> Settings:
    return _combine(base, added).model_construct(**values)
