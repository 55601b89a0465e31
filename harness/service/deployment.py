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
from harness.service.accounts import Team
from harness.service.challenges import challenges_of, require_entry
from harness.service.database import service_folder
from harness.service.hidden_store import HiddenRoundStore
from harness.service.options import JobOptions, ServiceConfig, TaskSetup
from harness.service.redaction import Redactor
from harness.service.schema import Offer, Order
from harness.service.store import Quota
from harness.task import Dataset
from harness.util.version import __version__

MAX_NEW_TOKENS = 4096

_GOLD = "gold"
_NOT_IN_AN_AUDIT = ("task", "sample", "protocol")

log = logging.getLogger(__name__)


class Deployment:
    """One configured service. The server and each of its workers have a copy."""

    def __init__(self, settings: ServiceConfig) -> None:
        self.settings, self.folder = settings, service_folder()
        self.hidden_rounds = HiddenRoundStore(self.folder)
        self.challenges = challenges_of(settings)
        self._declared = {setup.task: setup for setup in settings.challenges}
        for task in settings.tasks:
            registry.TASKS.get(task)
        for heading, path in self._files():
            if not path.expanduser().exists():
                raise InputError(f"{heading}: {path} does not exist.")
        known = aliases()
        own = [_GOLD, *(name for name in config.section("models") if _is_local(known[name]))]
        self.models = list(dict.fromkeys(own if settings.models is None else settings.models))
        self.judges = list(settings.judges or ())
        places = self._places()
        self.redactor = Redactor(settings.hidden_test, places)
        self._audit_redactor = Redactor(False, places)

    def offer(self, team: Team) -> Offer:
        """Return what a team may name. Where there are challenges, a named team has only those."""
        competes, quota = bool(self.challenges) and not team.is_owner, self.quota(team, None)
        return Offer(
            version=__version__,
            team=team.name or None,
            challenges=[
                challenge.model_copy(update={"max_daily": self.quota(team, task).daily})
                for task, challenge in self.challenges.items()
            ],
            characters=list(self.settings.characters),
            tasks=list(self.challenges if competes else registry.TASKS.all()),
            metrics=list(registry.METRICS.all()),
            models=[name for name in self.models if not (competes and name == _GOLD)],
            judges=self.judges,
            hidden_test=self.settings.hidden_test,
            max_upload_bytes=self.settings.max_upload_mb << 20,
            max_queue=quota.queue,
            max_daily=quota.daily,
        )

    def quota(self, team: Team, task: str | None) -> Quota:
        """Return the caps on a job: the team's own, else its challenge's, else the service's."""
        settings, challenge = self.settings, self._declared.get(task or "")
        daily, scope = settings.max_daily if settings.hidden_test else None, ""
        if challenge and challenge.max_daily:
            daily, scope = challenge.max_daily, challenge.task
        return Quota(
            team.name, team.max_queue or settings.max_queue, team.max_daily or daily, scope
        )

    def redactor_of(self, character: object) -> Redactor:
        """Return the filter for a job, given its character. No audit is part of a hidden test."""
        return self._audit_redactor if character else self.redactor

    def admit(self, order: Order, has_file: bool, team: Team) -> None:
        """Refuse what is not on offer, before it takes a place in the queue."""
        offer = self.offer(team)
        if has_file == (order.model is not None):
            kind = "logs" if order.character else "predictions"
            raise InputError(f"Give either a model or a file of {kind}.")
        for kind, name, offered in (
            ("model", order.model, offer.models),
            ("judge", order.judge, offer.judges),
            ("character", order.character, offer.characters),
        ):
            if name is not None and name not in offered:
                choices = ", ".join(offered) or "none"
                raise InputError(f"That {kind} is not registered here. On offer: {choices}.")
        if has_file and DecodingOptions.given_in(order):
            raise InputError("Decoding options are for a model, not for a file.")
        if (order.max_new_tokens or 0) > MAX_NEW_TOKENS:
            raise InputError(f"max_new_tokens is over this service's limit of {MAX_NEW_TOKENS:,}.")
        if order.character is None:
            self.admit_task(order, team)
        elif given := [name for name in _NOT_IN_AN_AUDIT if name in order.given()]:
            raise InputError(f"An audit of a character takes no {given[0]}.")

    def admit_task(self, order: Order, team: Team) -> None:
        """Refuse a task that the team may not use, or may not use in this way."""
        if order.task is None:
            raise InputError("Name a task, or a character to audit.")
        if order.task not in (offered := self.offer(team).tasks):
            raise unknown("task", order.task, offered)
        if order.limit and self.settings.hidden_test:
            raise InputError("A hidden test takes no limit: it would single out dialogues.")
        if order.task in self._declared or (self.settings.hidden_test and not team.is_owner):
            require_entry(order, self.keywords(Order(task=order.task)).get("metrics"))
        self.keywords(order)

    def keywords(self, order: Order) -> dict[str, Any]:
        """Return the keywords of `api.run` or `api.score`. Only the operator's can name a file."""
        setup = self._setup(order.task or "")
        if order.task in self._declared:
            return JobOptions.given_in(order) | setup
        keywords = setup | JobOptions.given_in(order)
        metrics = ScoreOptions.parse({"metrics": keywords.get("metrics")}).metrics
        wanted = {registry.METRICS.get(name).option for name in metrics or ()}
        # Naming a scorer asks for its metric, which the client may not have done.
        asking = {metric.option for metric in registry.METRICS.all().values()}
        unused = (asking - wanted) & setup.keys() if metrics else set()
        if order.sample:
            unused.add("data")
        if not order.judge:
            unused.add("rubric")
        return {name: value for name, value in keywords.items() if name not in unused}

    def dataset(self, order: Order) -> Dataset:
        """Return the dialogues of an order's task, which in a hidden test have one round each."""
        task, keywords, kind = order.task or "", self.keywords(order), with_plugins(DataOptions)
        options = kind.parse({k: keywords[k] for k in keywords.keys() & kind.model_fields})
        try:
            dataset = registry.TASKS.get(task).load(options)
        except InputError as error:
            # The reason names the operator's files, and may quote them.
            log.warning("Cannot load %s: %s", task, error)
            raise InputError(
                f"This service has no usable data for {task}; its log says why. "
                "--sample uses the bundled dialogues."
            ) from None
        return self.hidden_rounds.excerpts(task, dataset) if self.settings.hidden_test else dataset

    def load_challenges(self) -> None:
        """Read the data of each challenge. A hidden test stores its rounds, or refuses a change."""
        for task in self.challenges:
            if task in self._declared or self.settings.tasks[task].data:
                self.dataset(Order(task=task))

    def _setup(self, task: str) -> dict[str, Any]:
        """Return the operator's options for a task, with those of its challenge over them."""
        options = self.settings.tasks.get(task, TaskSetup()).given()
        if challenge := self._declared.get(task):
            options |= with_plugins(ScoreOptions).given_in(challenge)
        return options

    def _files(self) -> list[tuple[str, Path]]:
        """List the paths that `[service]` names, each with its table's heading."""
        settings = self.settings
        tables: list[tuple[str, dict[str, Any]]] = [
            *((f"[service.tasks.{task}]", setup.given()) for task, setup in settings.tasks.items()),
            *(("[[service.challenges]]", setup.given()) for setup in settings.challenges),
            ("[service.characters]", settings.characters),
        ]
        return [(h, v) for h, table in tables for v in table.values() if isinstance(v, Path)]

    def _places(self) -> list[str]:
        known, fixed = aliases(), [setup.judge for setup in self.settings.challenges if setup.judge]
        named = [*self.models, *self.judges, *fixed]
        if strangers := [name for name in named if name not in known and name != _GOLD]:
            raise InputError(
                f"{strangers[0]} is not an alias, and clients would see it as it is. "
                f"Give it a name under [models] in {config.CONFIG_FILE}."
            )
        setups = [known[name].given() for name in named if name in known]
        setups += [self._setup(task) for task in (*self.settings.tasks, *self._declared)]
        setups.append(self.settings.characters)
        values = [v for setup in setups for v in setup.values() if isinstance(v, str | Path)]
        values += [config.home(), data_root(None) or ".", Path.cwd(), Path.home(), sys.prefix]
        paths = [Path(value).expanduser() for value in values]
        forms = [form for path in paths if path.exists() for form in (path, path.resolve())]
        return [str(form) for form in forms if len(form.parts) > 1]


def _is_local(spec: ModelSpec) -> bool:
    """Tell whether the model is sure to run on this machine."""
    claiming = registry.BACKENDS.where(lambda backend: backend.claims(spec.model))
    return not spec.base_url and all(backend.local for backend in claiming)
