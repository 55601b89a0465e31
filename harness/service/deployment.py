"""Works out what a service offers, and turns a client's order into the runner's options."""

import logging
import sys
from pathlib import Path
from typing import Any

from harness.data import config
from harness.data.corpus import data_root
from harness.errors import InputError, unknown
from harness.models.names import aliases
from harness.options import DataOptions, DecodingOptions, ScoreOptions
from harness.plugins import registry
from harness.plugins.options import with_plugins
from harness.provider import ModelSpec
from harness.service.hidden_store import HiddenRoundStore
from harness.service.options import JobOptions, ServiceConfig, TaskSetup
from harness.service.redaction import Redactor
from harness.service.schema import Offer, Order
from harness.task import Dataset
from harness.util.version import __version__

MAX_NEW_TOKENS = 4096

log = logging.getLogger(__name__)


class Deployment:
    """One configured service. The server and each of its workers have a copy."""

    def __init__(self, settings: ServiceConfig) -> None:
        self.settings = settings
        self.folder = (config.home() / "service").absolute()
        self.hidden_rounds = HiddenRoundStore(self.folder)
        for task, setup in settings.tasks.items():
            registry.TASKS.get(task)
            for _, path in setup:
                if isinstance(path, Path) and not path.expanduser().exists():
                    raise InputError(f"[service.tasks.{task}]: {path} does not exist.")
        known = aliases()
        own = ["gold", *(name for name in config.section("models") if _is_local(known[name]))]
        self.offer = Offer(
            version=__version__,
            tasks=list(registry.TASKS.all()),
            metrics=list(registry.METRICS.all()),
            models=list(dict.fromkeys(own if settings.models is None else settings.models)),
            judges=list(settings.judges or ()),
            hidden_test=settings.hidden_test,
            max_upload_bytes=settings.max_upload_mb << 20,
            max_queue=settings.max_queue,
            max_daily=settings.max_daily if settings.hidden_test else None,
        )
        self.redactor = Redactor(settings.hidden_test, self._places())

    def admit(self, order: Order, has_file: bool) -> None:
        """Refuse what is not on offer, before it takes a place in the queue."""
        if has_file == (order.model is not None):
            raise InputError("Give either a model or a file of predictions.")
        for kind, name, offered in (
            ("model", order.model, self.offer.models),
            ("judge", order.judge, self.offer.judges),
        ):
            if name is not None and name not in offered:
                choices = ", ".join(offered) or "none"
                raise InputError(f"That {kind} is not registered here. On offer: {choices}.")
        if has_file and DecodingOptions.given_in(order):
            raise InputError("Decoding options are for a model, not for a file of predictions.")
        if (order.max_new_tokens or 0) > MAX_NEW_TOKENS:
            raise InputError(f"max_new_tokens is over this service's limit of {MAX_NEW_TOKENS:,}.")
        self.keywords(order)

    def keywords(self, order: Order) -> dict[str, Any]:
        """Return the keywords of `api.run` or `api.score`. Only the operator's can name a file."""
        if order.task not in self.offer.tasks:
            raise unknown("task", order.task, self.offer.tasks)
        if order.limit and self.settings.hidden_test:
            raise InputError("A hidden test takes no limit: it would single out dialogues.")
        setup = self.settings.tasks.get(order.task, TaskSetup())
        keywords = setup.given() | JobOptions.given_in(order)
        metrics = ScoreOptions.parse({"metrics": keywords.get("metrics")}).metrics
        wanted = {registry.METRICS.get(name).option for name in metrics or ()}
        # Naming a scorer asks for its metric, which the client may not have done.
        asking = {metric.option for metric in registry.METRICS.all().values()}
        unused = (asking - wanted) & setup.given().keys() if metrics else set()
        if order.sample:
            unused.add("data")
        if not order.judge:
            unused.add("rubric")
        return {name: value for name, value in keywords.items() if name not in unused}

    def dataset(self, order: Order) -> Dataset:
        dataset = self._load(order)
        return (
            self.hidden_rounds.excerpts(order.task, dataset)
            if self.settings.hidden_test
            else dataset
        )

    def fix_hidden_rounds(self) -> None:
        """Store the rounds of each task that has its own data, or refuse data that has changed."""
        for task in (task for task, setup in self.settings.tasks.items() if setup.data):
            self.dataset(Order.parse({"task": task}))

    def _load(self, order: Order) -> Dataset:
        keywords = self.keywords(order)
        kind = with_plugins(DataOptions)
        options = kind.parse({k: keywords[k] for k in keywords.keys() & kind.model_fields})
        try:
            return registry.TASKS.get(order.task).load(options)
        except InputError as error:
            # The reason names the operator's files, and may quote them.
            log.warning("Cannot load %s: %s", order.task, error)
            raise InputError(
                f"This service has no usable data for {order.task}; its log says why. "
                "--sample uses the bundled dialogues."
            ) from None

    def _places(self) -> list[str]:
        known = aliases()
        named = [*self.offer.models, *self.offer.judges]
        if strangers := [name for name in named if name not in known and name != "gold"]:
            raise InputError(
                f"{strangers[0]} is not an alias, and clients would see it as it is. "
                f"Give it a name under [models] in {config.CONFIG_FILE}."
            )
        setups = [*(known[name] for name in named if name in known), *self.settings.tasks.values()]
        values = [value for setup in setups for _, value in setup if isinstance(value, str | Path)]
        values += [config.home(), data_root(None) or ".", Path.cwd(), Path.home(), sys.prefix]
        paths = [Path(value).expanduser() for value in values]
        forms = [form for path in paths if path.exists() for form in (path, path.resolve())]
        return [str(form) for form in forms if len(form.parts) > 1]


def _is_local(spec: ModelSpec) -> bool:
    """Tell whether the model is sure to run on this machine."""
    claiming = registry.BACKENDS.where(lambda backend: backend.claims(spec.model))
    return not spec.base_url and all(backend.local for backend in claiming)
