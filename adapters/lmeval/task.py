"""Our tasks as lm-eval tasks. Importing this also registers the `harness` model there.

A document is a whole dialogue, with the requests of all its rounds, so that `--limit` and the
standard errors count dialogues as they do here. The answers are scored by our own runner.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from lm_eval.api.instance import Instance
from lm_eval.api.task import Task, TaskConfig
from lm_eval.defaults import DEFAULT_OTHER_SEED
from lm_eval.filters import build_filter_ensemble

from harness.cli.console import progress
from harness.dialogue import Dialogue, RoundKey
from harness.errors import InputError, RunError
from harness.evaluation.execute import execute
from harness.evaluation.plan import make_plan
from harness.options import EvaluationOptions, ModelOptions
from harness.plugins.job import load_job
from harness.plugins.options import with_plugins
from harness.provider import Likelihoods, ModelSpec, Reply
from harness.stats.interval import leave_one_out, standard_error
from harness.store.reader import Run
from harness.store.results import MIN_COVERAGE
from harness.util.version import __version__

from .bridge import Bridge, Recorded, RecordedReplies, TurnRequests
from .cli import COMMAND_LINE, PREFIX, TaskOptions
from .layouts import Untokenised, layout_of

log = logging.getLogger(__name__)

Document = dict[str, Any]


class DialogueTask(Task):  # type: ignore[misc]
    """One of our tasks, as in `DialogueTask("personachat", sample=True)`, with `run`'s keywords."""

    VERSION = __version__
    OUTPUT_TYPE = "generate_until"

    def __init__(self, name: str, /, **keywords: Any) -> None:
        self.given = with_plugins(TaskOptions).parse(keywords).given()
        self.job = load_job(name, with_plugins(EvaluationOptions).parse(self.given), progress)
        self.dialogues = {dialogue.id: dialogue for dialogue in self.job.dataset.dialogues}
        self.run: Run | None = None
        """Afterwards, the run folder, with intervals, curves by round and drift."""
        # The base class's constructor would warn of default settings that are never used.
        self._filters = [build_filter_ensemble("none", [["take_first", None]])]
        self._config = TaskConfig(
            task=PREFIX + name, num_fewshot=0, generation_kwargs={"until": []}, metadata={}
        )
        self.documents = [
            {"dialogue_id": d.id, "instruction": d.instruction, "turns": list(map(list, d.turns))}
            for d in self.dialogues.values()
        ]

    def has_training_docs(self) -> bool:
        return False

    def has_validation_docs(self) -> bool:
        return False

    def has_test_docs(self) -> bool:
        return True

    def test_docs(self) -> list[Document]:
        return self.documents

    def doc_to_text(self, doc: Document) -> str:
        return str(doc["instruction"])

    def doc_to_target(self, doc: Document) -> list[str]:
        return [text for speaker, text in doc["turns"] if speaker == "agent"]

    def build_all_requests(self, **how: Any) -> None:
        """Plan the run. Only the chat template's method leads to the model and its tokenizer."""
        if not (lm := getattr(how.get("chat_template"), "__self__", None)):
            raise InputError(
                f"{self.task_name} needs --apply_chat_template. A model without a chat template "
                "then gets a plain transcript."
            )
        if how.get("system_instruction"):
            raise InputError(
                f"{self.task_name} has its own instruction: change it with --instructions, not "
                "with --system_instruction."
            )
        chosen = self.doc_iterator(limit=how.get("limit"), samples=how.get("samples"))
        self._prepare(lm, [self.dialogues[doc["dialogue_id"]] for _, doc in chosen])
        # Its cache of requests does not notice other data or options, and cannot hold tokens.
        super().build_all_requests(**how | {"cache_requests": False})

    def _prepare(self, lm: Any, chosen: Sequence[Dialogue]) -> None:
        ids = {dialogue.id for dialogue in chosen}
        others = [dialogue for dialogue in self.dialogues.values() if dialogue.id not in ids]
        dataset = replace(self.job.dataset, everything=(*chosen, *others), limit=len(chosen))
        decoding = _decoding(self.config.generation_kwargs)
        options = with_plugins(EvaluationOptions).parse(self.given | decoding)
        layout = layout_of(lm, ModelSpec(model="", **ModelOptions.given_in(options)))
        self.bridge, self.run = Bridge(lm, layout), None
        self.plan = plan = make_plan(
            f"lm-eval:{type(lm).__name__} {lm.tokenizer_name}".strip(),
            replace(self.job, dataset=dataset, options=options),
            RecordedReplies() if isinstance(layout, Untokenised) else Recorded(),
            options,
        )
        layout.check([plan.likelihood_request(round_) for round_ in dataset.rounds], plan.decoding)
        self.asks: dict[
            str, list[tuple[RoundKey, TurnRequests[Reply] | TurnRequests[Likelihoods]]]
        ] = {}
        self.config.metadata = options.model_dump(mode="json", exclude_unset=True) | {
            "origin": dataset.origin,
            "decoding": plan.decoding.model_dump(),
            "signatures": {name: measure.signature for name, (_, measure) in plan.metrics.items()},
        }

    def fewshot_context(self, doc: Document, **_: Any) -> str:
        return ""  # each round has its own

    def construct_requests(self, doc: Document, ctx: str, metadata: Any, **_: Any) -> list[Any]:
        plan, bridge = self.plan, self.bridge
        rounds = list(self.dialogues[doc["dialogue_id"]].rounds())
        asks = self.asks[doc["dialogue_id"]] = []
        for round_ in rounds:
            if plan.needs("reply"):
                asks.append((round_.key, bridge.reply(round_.request(), plan.decoding)))
            if plan.continuations(round_):
                request = plan.likelihood_request(round_)
                asks.append((round_.key, bridge.likelihoods(request, plan.decoding)))
        if not asks:  # no continuations, but lm-eval fails on a document without a request
            asks.append((rounds[0].key, bridge.reply(rounds[0].request(), plan.decoding)))
        flat = [(ask.kind, arguments) for _key, ask in asks for arguments in ask.arguments]
        return [Instance(kind, doc, args, i, metadata) for i, (kind, args) in enumerate(flat)]

    def process_results(self, doc: Document, results: Sequence[Any]) -> dict[str, Recorded]:
        recorded, left = Recorded(), iter(results)
        for key, ask in self.asks[doc["dialogue_id"]]:
            answer = ask.read([next(left) for _ in ask.arguments])
            if isinstance(answer, Reply):
                recorded.replies[key] = answer
            else:
                recorded.log_likelihoods[key] = answer
        return dict.fromkeys(self.aggregation(), recorded)

    def aggregation(self) -> dict[str, Callable[[Sequence[Recorded]], float | str]]:
        """Each metric and its standard error, which lm-eval shows for a name that ends so."""
        functions = {"": self._value, "_stderr": self._standard_error}
        return {
            name + suffix: partial(function, name)
            for name in self.plan.metrics
            for suffix, function in functions.items()
        }

    def higher_is_better(self) -> dict[str, bool]:
        return {name: metric.higher_is_better for name, (metric, _) in self.plan.metrics.items()}

    def _value(self, name: str, dialogues: Sequence[Recorded]) -> float:
        found = self._scored(dialogues).results.metrics[name]
        if found.value is None or found.coverage < MIN_COVERAGE:
            raise RunError(f"{name} scored under {MIN_COVERAGE:.0%} of {self.task_name}'s turns.")
        return found.value

    def _standard_error(self, name: str, dialogues: Sequence[Recorded]) -> float | str:
        run, (metric, _) = self._scored(dialogues), self.plan.metrics[name]
        present, shares = run.tally(name).shares(run.layout.dialogues)
        return standard_error(leave_one_out(shares, metric.reduce)) if len(present) > 1 else "N/A"

    def _scored(self, dialogues: Sequence[Recorded]) -> Run:
        if not self.run:
            whole = Recorded()
            for dialogue in dialogues:
                whole.replies |= dialogue.replies
                whole.log_likelihoods |= dialogue.log_likelihoods
            plan = replace(self.plan, provider=whole, source={"lm-eval": self.task_name})
            self.run = execute(plan)
            if cut := self.run.results.truncated:
                log.warning("%s: %d turns had part of their prompt cut.", self.task_name, cut)
            log.info("%s is saved in %s", self.task_name, self.run.path)
        return self.run


class ListedTask(DialogueTask):
    """A task that lm-eval builds from a file that `harness lm-eval` wrote."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config["harness_task"], **COMMAND_LINE.get())


def _decoding(gen_kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Our options for lm-eval's `--gen_kwargs` and `--seed`. Its default seed stands for ours."""
    given, seed = dict(gen_kwargs), torch.initial_seed()
    options: dict[str, Any] = {"seed": 0 if seed == DEFAULT_OTHER_SEED else seed}
    if given.pop("do_sample", None) is False:
        given["temperature"] = 0
    for name, value in given.items():
        if name in ("max_gen_toks", "max_new_tokens", "max_tokens"):
            options["max_new_tokens"] = value
        elif name in ("temperature", "top_p", "top_k", "seed"):
            options[name] = value
        elif (name, value) != ("until", []):
            raise InputError(f"The {PREFIX}* tasks cannot take {name} in --gen_kwargs.")
    return options
