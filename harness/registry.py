"""Finds plugins through entry points. The built-in ones register the same way."""

import logging
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import TYPE_CHECKING, Generic, TypeVar, cast

from harness.errors import InputError, unknown

if TYPE_CHECKING:
    from harness.classifier import Kind
    from harness.data.corpus import Corpus
    from harness.metric import Metric
    from harness.provider import Backend
    from harness.task import Task

T = TypeVar("T")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Registry(Generic[T]):
    kind: str
    group: str

    def names(self) -> list[str]:
        return list(_entry_points(self.group))

    def get(self, name: str) -> T:
        points = _entry_points(self.group)
        if name not in points:
            raise unknown(self.kind, name, points)
        try:
            return cast(T, points[name].load())
        except Exception as error:
            raise InputError(
                f"The {self.kind} {name!r} ({points[name].value}) failed to load: "
                f"{type(error).__name__}: {error}"
            ) from error

    def all(self) -> dict[str, T]:
        """Every plugin that loads. A broken one is named, once, and left out."""
        plugins = {}
        for name in self.names():
            try:
                plugins[name] = self.get(name)
            except InputError as error:
                _warn_once(str(error))
        return plugins


@cache
def _entry_points(group: str) -> dict[str, metadata.EntryPoint]:
    return {point.name: point for point in _scan().select(group=group)}


_scan = cache(metadata.entry_points)  # it reads every installed distribution


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


TASKS: "Registry[Task]" = Registry("task", "harness.tasks")
METRICS: "Registry[Metric]" = Registry("metric", "harness.metrics")
BACKENDS: "Registry[Backend]" = Registry("provider", "harness.providers")
CORPORA: "Registry[Corpus]" = Registry("data set", "harness.corpora")
CLASSIFIERS: "Registry[Kind]" = Registry("kind of estimator", "harness.classifiers")
COMMANDS: "Registry[object]" = Registry("command", "harness.commands")
