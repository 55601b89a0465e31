"""One of lm-eval's models as a provider. Its weights are loaded only when there is work."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from importlib import metadata
from typing import Any

import torch
import transformers
from lm_eval.api.instance import Instance
from lm_eval.api.registry import model_registry
from lm_eval.models.huggingface import HFLM
from pydantic import JsonValue

from harness.dialogue import Request
from harness.errors import InputError, RunError, unknown
from harness.local.device import choose_device
from harness.provider import (
    Decoding,
    Identity,
    Job,
    LikelihoodRequest,
    Likelihoods,
    ModelSpec,
    Prompt,
    Reply,
    Usage,
    request_seed,
)
from harness.remote.model import BYTES_PER_TOKEN

from ..hf.prompting import Prompting
from .arguments import Arguments
from .bridge import Bridge, TurnRequests
from .guard import guarded, whole_weights, with_checked_answers
from .layouts import StoredLayout, Untokenised, is_a, layout_of, spare_tokens
from .weights import fingerprint_weights, revision_of

_SERVED = ("TemplateAPI", "AnthropicLM", "GGUFLM", "TextSynthLM", "WatsonxLLM")
_STORED = ("HFLM", "VLLM", "SGLangLM")
"""These read a model as transformers stores it."""
_NOT_READ_FROM_FILES = {"gguf_file", "subfolder", "enable_thinking", "chat_template_args"}
_WINDOWS = ("max_length", "max_model_len")
_PACE = {"batch_size", "max_batch_size", "num_concurrent", "max_retries", "timeout", "device"}
"""Arguments that do not change what a model says."""
_BATCHES_A_CHUNK = 8
_AUTOMATIC_BATCH = 128


def open_provider(spec: ModelSpec, job: Job) -> LmEvalModel:
    arguments = Arguments(spec.model)
    if spec.quantize == "nf4" or spec.batch_tokens or spec.base_url or spec.api_key_env:
        raise InputError(
            "An lm-eval model takes its quantisation, batch size, address and key as arguments "
            f"of its own, as in lm-eval:{arguments.kind},batch_size=8."
        )
    if arguments.kind not in model_registry:
        raise unknown("lm-eval model", arguments.kind, model_registry.keys())
    with guarded(arguments, InputError, "lm-eval cannot import"):
        kind = model_registry.get(arguments.kind)
    if any(is_a(kind, name) for name in _SERVED):
        return ServedModel(spec, kind, arguments, getattr(job.options, "seed", None))
    return LmEvalModel(spec, kind, arguments)


class LmEvalModel:
    """A provider around an lm-eval model class, which it makes when work first needs it."""

    def __init__(self, spec: ModelSpec, kind: type, arguments: Arguments) -> None:
        self.spec, self.kind, self.arguments = spec, kind, arguments
        self.added: dict[str, Any] = {}
        """The arguments that our own options and defaults stand for."""
        for name in ("dtype", "device", "revision", "trust_remote_code"):
            if (value := getattr(spec, name)) and arguments.values.get(name, value) != value:
                raise InputError(f"--{name.replace('_', '-')} contradicts the model's {name}=.")
            if value:
                self.added[name] = value
        if issubclass(kind, HFLM):
            # lm-eval would ask for a GPU that is not there, and keep bfloat16 on a CPU.
            device = self.added["device"] = self.values.get("device", str(choose_device(None)))
            if device == "cpu" and kind is HFLM:
                self.added["dtype"] = self.values.get("dtype", "float32")

    @property
    def values(self) -> dict[str, Any]:
        return self.arguments.values | self.added

    @cached_property
    def lm(self) -> Any:
        values = self.values
        if (
            self.stored
            and not values.keys() & _WINDOWS
            and (self.kind is HFLM or self.spec.context_window)
        ):
            name = "max_length" if self.kind is HFLM else "max_model_len"
            values[name] = self.stored.encoder.window + self.stored.spare
        with guarded(self.arguments, InputError, "lm-eval cannot open"), whole_weights():
            return with_checked_answers(self.kind(**values), self.arguments)

    @cached_property
    def stored(self) -> StoredLayout | None:
        values = self.values
        if self.kind.__name__ not in _STORED or values.keys() & _NOT_READ_FROM_FILES:
            return None
        if not values.get("pretrained"):
            raise InputError(f"Name the model: lm-eval:{self.arguments.kind},pretrained=ORG/NAME.")
        windows = [self.spec.context_window, *map(values.get, _WINDOWS)]
        spec = ModelSpec.parse(
            {
                "model": str(values["pretrained"]),
                "revision": revision_of(values),
                "trust_remote_code": values.get("trust_remote_code", False),
                "context_window": next(filter(None, windows), None),
                "template": self.spec.template,
                "protocol": self.spec.protocol,
            }
        )
        return StoredLayout(spec, values, spare_tokens(self.kind))

    @cached_property
    def layout(self) -> Prompting | Untokenised:
        return self.stored or layout_of(self.lm, self.spec)

    @cached_property
    def bridge(self) -> Bridge:
        return Bridge(self.lm, self.layout)

    @cached_property
    def weights(self) -> str | None:
        return fingerprint_weights(self.values)

    def identity(self) -> Identity:
        given = self.arguments.public() | self.added
        settings: dict[str, JsonValue] = {
            "lm-eval": self.arguments.kind,
            "arguments": {name: str(value) for name, value in given.items() if name not in _PACE},
        }
        return Identity(weights=self.weights, settings=settings | self._prompt_settings())

    def _prompt_settings(self) -> dict[str, JsonValue]:
        return self.layout.prompt_settings() if isinstance(self.layout, Prompting) else {}

    def describe(self) -> dict[str, JsonValue]:
        return {
            "source": self.spec.model,
            "lm-eval": metadata.version("lm-eval"),
            "torch": str(torch.__version__),
            "transformers": transformers.__version__,
        }

    def check(self, requests: Sequence[LikelihoodRequest], decoding: Decoding) -> None:
        self.layout.check(requests, decoding)

    def prompt(self, item: LikelihoodRequest, decoding: Decoding) -> Prompt:
        return self.layout.prompt(item, decoding)

    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        bridge = self.bridge
        if bridge.seeds_each_reply or not decoding.temperature or isinstance(self, ServedModel):
            return self._work(lambda r: bridge.reply(r, decoding), requests, self._chunk)

        def seeded(request: Request) -> TurnRequests[Reply]:
            transformers.set_seed(request_seed(decoding.seed, request.key) % (1 << 32))
            return bridge.reply(request, decoding)

        return self._work(seeded, requests, chunk=1)

    def likelihoods(
        self, requests: Sequence[LikelihoodRequest], decoding: Decoding
    ) -> Iterator[tuple[int, Likelihoods]]:
        return self._work(lambda q: self.bridge.likelihoods(q, decoding), requests, self._chunk)

    @property
    def _chunk(self) -> int:
        size = str(getattr(self.lm, "batch_size", self.values.get("batch_size", 1)))
        batch = int(size) if size.isdecimal() else _AUTOMATIC_BATCH
        return _BATCHES_A_CHUNK * batch * int(self.values.get("num_concurrent", 1))

    def _work[T, R](
        self, ask: Callable[[T], TurnRequests[R]], items: Sequence[T], chunk: int
    ) -> Iterator[tuple[int, R]]:
        """Answer the items a few batches at a time, since lm-eval returns only whole calls."""
        waiting: dict[int, TurnRequests[R]] = {}
        size = 0
        for index, item in enumerate(items):
            waiting[index] = ask(item)
            size += len(waiting[index].arguments)
            if size >= chunk or index == len(items) - 1:
                yield from zip(waiting, self._send(list(waiting.values())), strict=True)
                waiting, size = {}, 0

    def _send[R](self, asks: Sequence[TurnRequests[R]]) -> list[R]:
        instances = [Instance(ask.kind, {}, args, 0) for ask in asks for args in ask.arguments]
        method = getattr(self.lm, asks[0].kind)
        has_bar = "disable_tqdm" in inspect.signature(method).parameters
        with guarded(self.arguments, RunError, "Work stopped in lm-eval's"):
            found = list(method(instances, **{"disable_tqdm": True} if has_bar else {}))
        if len(found) != len(instances):
            raise RunError(f"lm-eval answered {len(found)} of {len(instances)} requests.")
        return [ask.read([found.pop(0) for _ in ask.arguments]) for ask in asks]


class ServedModel(LmEvalModel):
    """A model behind an API."""

    weights = None

    def __init__(self, spec: ModelSpec, kind: type, arguments: Arguments, seed: int | None) -> None:
        super().__init__(spec, kind, arguments)
        self.added.pop("device", None)  # --device is for the scorers
        if seed is not None and is_a(kind, "TemplateAPI"):
            self.added["seed"] = seed

    def _prompt_settings(self) -> dict[str, JsonValue]:
        # Opening the model may call the server, which a dry run must not.
        return self.spec.model_dump(include={"template", "protocol", "context_window"})

    def reach(self) -> None:
        _ = self.lm

    def estimate_usage(self, requests: Sequence[LikelihoodRequest], decoding: Decoding) -> Usage:
        count = size = completions = 0
        for request, replies in requests:
            prompt = request.instruction + "".join(turn.text for turn in request.history)
            count += len(replies) or 1
            size += sum(len((prompt + reply).encode()) for reply in replies or [""])
            completions += len(replies) or decoding.max_new_tokens
        prompts = size // BYTES_PER_TOKEN
        return Usage(requests=count, prompt_tokens=prompts, completion_tokens=completions)
