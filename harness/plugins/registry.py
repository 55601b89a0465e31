"""Finds plugins through entry points. The built-in ones register the same way."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from typing import TYPE_CHECKING, Any, cast

from harness.errors import InputError, unknown
from harness.plugins import validation

if TYPE_CHECKING:
    from harness.data.corpus import Corpus
    from harness.metric import Metric
    from harness.provider import Backend
    from harness.task import Task

log = logging.getLogger(__name__)

DISTRIBUTION = "dialogue-harness"
_FAULTS = (Exception, SystemExit)


@dataclass(frozen=True)
class Registry[T]:
    """The plugins of one entry-point group, by name."""

    kind: str
    group: str
    validate: Callable[[Any, validation.BuiltIn], None] = validation.function
    _registered: dict[str, T] = field(default_factory=dict, init=False)

    def names(self) -> list[str]:
        """The built-in ones first."""
        return [*_entry_points(self.group), *self._registered]

    def register(self, name: str, plugin: T) -> None:
        """Add a plugin for this process. It may replace one that was added the same way."""
        if name in _entry_points(self.group):
            raise InputError(f"There is already an installed {self.kind} named {name!r}.")
        try:
            self.validate(plugin, self._ours)
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(f"Cannot register the {self.kind} {name!r}: {error}.") from None
        self._registered[name] = plugin

    def get(self, name: str) -> T:
        points = _entry_points(self.group)
        if name in self._registered:
            return self._registered[name]
        if name not in points:
            raise unknown(self.kind, name, self.names())
        try:
            if name in _built_in(self.group):
                return cast(T, points[name].load())
            with redirect_stdout(sys.stderr):  # what an import prints must not spoil --json
                plugin = points[name].load()
                self.validate(plugin, self._ours)
            return cast(T, plugin)
        except _FAULTS as error:
            raise InputError(self._blame(name, "failed to load", error)) from error

    def all(self) -> dict[str, T]:
        """Every plugin that loads. A broken one is named, once, and left out."""
        return self._load(self.names())

    def where(self, test: Callable[[T], bool]) -> Iterator[T]:
        """The plugins that pass a test of their own making. One whose test raises is named."""
        for name, plugin in self.all().items():
            try:
                passes = test(plugin)
            except _FAULTS as error:
                warn_once(self._blame(name, "failed", error))
                continue
            if passes:
                yield plugin

    def _ours(self) -> list[T]:
        return list(self._load(list(_built_in(self.group))).values())

    def _load(self, names: list[str]) -> dict[str, T]:
        plugins = {}
        for name in names:
            try:
                plugins[name] = self.get(name)
            except InputError as error:
                warn_once(str(error))
        return plugins

    def _blame(self, name: str, what: str, error: BaseException) -> str:
        point = _entry_points(self.group).get(name)
        source = point.value if point else "registered by this program"
        return f"The {self.kind} {name!r} ({source}) {what}: {type(error).__name__}: {error}"


@cache
def _entry_points(group: str) -> dict[str, metadata.EntryPoint]:
    """Which package gets a contested name must not depend on the order of `sys.path`."""
    points, rivals = dict(_built_in(group)), dict[str, list[metadata.EntryPoint]]()
    for point in _scan().select(group=group):
        if _package(point.dist) != DISTRIBUTION:
            rivals.setdefault(point.name, []).append(point)
    for name, found in sorted(rivals.items()):
        if name not in points and len(found) == 1:
            points[name] = found[0]
            continue
        packages = " and ".join(sorted(_package(point.dist) for point in found))
        why = "is built in" if name in points else "can belong to only one package"
        warn_once(f"Leaving out {name!r} of {packages}: in {group}, that name {why}.")
    return points


@cache
def _built_in(group: str) -> dict[str, metadata.EntryPoint]:
    return {p.name: p for p in _scan().select(group=group) if _package(p.dist) == DISTRIBUTION}


_scan = cache(metadata.entry_points)  # it reads every installed distribution


@cache
def _package(distribution: metadata.Distribution | None) -> str:
    return distribution.name if distribution else ""  # each reading parses its metadata


@cache
def warn_once(message: str) -> None:
    log.warning("%s", message)


TASKS: Registry[Task] = Registry("task", "harness.tasks", validation.task)
METRICS: Registry[Metric] = Registry("metric", "harness.metrics", validation.metric)
BACKENDS: Registry[Backend] = Registry("provider", "harness.providers", validation.backend)
CORPORA: Registry[Corpus] = Registry("data set", "harness.corpora", validation.corpus)
