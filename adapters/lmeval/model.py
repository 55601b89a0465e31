"""Our engine as an lm-eval model, `harness`. It tokenises and cuts requests as `hf` does."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import lm_eval.models  # noqa: F401  (it lists its own models only if none is registered yet)
import torch
from lm_eval.api.model import TemplateLM
from lm_eval.api.registry import model_registry
from lm_eval.models.utils import normalize_gen_kwargs, postprocess_generated_text
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window
from pydantic import Field

from harness.cli.console import progress
from harness.errors import InputError, RunError
from harness.hashing import fingerprint
from harness.models.names import resolve
from harness.options import DeviceOptions, Settings
from harness.provider import ModelSpec
from harness.util.version import __version__

from ..engine import Continuation, GenerationRequest, Sampler, SamplingParams, tokens
from ..hf.loading import choose_window, load_end_ids
from ..hf.provider import LocalModel
from ..hf.stopping import Stops
from ..hf.vocabulary import Vocabulary
from .tokenised import TokenisedPrompt

log = logging.getLogger(__name__)

_NEUTRAL = {"num_beams": 1, "repetition_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0}


class _Arguments(DeviceOptions):
    pretrained: str
    revision: str | None = Field(None, coerce_numbers_to_str=True)
    max_length: int | None = None
    add_bos_token: bool | None = None
    quantize: str | None = None
    batch_tokens: int | None = None
    trust_remote_code: bool | None = None


class _Settings(Settings):
    """A request's generation settings."""

    until: tuple[str, ...]
    max_gen_toks: int = Field(ge=1)
    do_sample: bool
    temperature: float = Field(0.0, ge=0)
    top_p: float = Field(1.0, gt=0, le=1)
    top_k: int = 0
    stop_token_ids: tuple[int, ...] = ()


class _Pair(NamedTuple):
    key: tuple[str, str] | None
    context: list[int]
    continuation: list[int]


class EngineLM(TemplateLM):  # type: ignore[misc]
    def __init__(self, batch_size: object = None, max_batch_size: object = None, **given: Any):
        """The engine batches by tokens, so the batch sizes that lm-eval passes are ignored."""
        super().__init__()
        if given.get("device") == "cuda:0" and not torch.cuda.is_available():
            del given["device"]  # lm-eval's default, which its own models also take as "if any"
        if given.get("dtype") == "auto":
            del given["dtype"]
        options = _Arguments.given_in(_Arguments.parse(given, "The harness model"))
        self.add_bos_token = options.pop("add_bos_token", None)
        if "max_length" in options:
            options["context_window"] = options.pop("max_length")
        name = options.pop("pretrained")
        self.local = local = LocalModel(resolve(name, ModelSpec.parse(options | {"model": name})))
        self.tokenizer, self._device = local.loader.stock_tokenizer(), local.device
        self.backend = "seq2seq" if local.config.is_encoder_decoder else "causal"
        self.max_length = choose_window(local.spec.context_window, local.config, self.tokenizer)
        self.end_ids = [*load_end_ids(local.loader, local.config), self.eot_token_id]
        self._weights = local.weights  # refuses a model that has no room, before any task loads
        # A context comes once for each of its choices.
        self._encode = lru_cache(maxsize=4)(self.tokenizer.encode)
        self._start = self.tokenizer.decode(self.prefix_token_id)

    @property
    def eot_token_id(self) -> Any:
        return self.tokenizer.eos_token_id

    @property
    def prefix_token_id(self) -> Any:
        start = self.tokenizer.bos_token_id
        return self.eot_token_id if start is None else start

    @property
    def tokenizer_name(self) -> str:
        return str(self.tokenizer.name_or_path).replace("/", "__")

    def get_model_info(self) -> dict[str, str]:
        return {
            "model_dtype": str(self.local.dtype),
            "model_sha": self._weights,
            "dialogue_harness": __version__,
        }

    def apply_chat_template(
        self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True
    ) -> Any:
        return self.tokenizer.apply_chat_template(
            chat_history,
            tokenize=False,
            add_generation_prompt=add_generation_prompt,
            continue_final_message=not add_generation_prompt,
        )

    def tok_encode(self, string: str, add_special_tokens: bool | None = None) -> list[int]:
        if add_special_tokens is None:
            wanted = self.add_bos_token is not False
            add_special_tokens = wanted and not string.startswith(self._start)
        return list(self._encode(string, add_special_tokens=add_special_tokens, verbose=False))

    def _loglikelihood_tokens(self, requests: Sequence[_Pair], **_: Any) -> list[Any]:
        found: list[Any] = [None] * len(requests)
        scores = self.local.engine.loglikelihoods(self._continuations(requests), greedy=True)
        with progress("Likelihoods", len(requests)) as advance:
            for index, score in scores:
                if math.isnan(score.logprob):
                    raise RunError("The model gave NaN. If it overflowed, try dtype=float32.")
                found[index] = tuple(score)
                if key := requests[index][0]:
                    self.cache_hook.add_partial("loglikelihood", key, found[index])
                advance(1)
        return found

    def loglikelihood_rolling(self, requests: Sequence[Any], **_: Any) -> list[float]:
        windows, start = [], self.prefix_token_id
        for request in requests:
            ids = self.tok_encode(request.args[0])
            rolling = get_rolling_token_windows(ids, start, self.max_length, 1)
            windows.append([_Pair(None, *make_disjoint_window(window)) for window in rolling])
        scores = iter(self._loglikelihood_tokens([pair for pairs in windows for pair in pairs]))
        return [sum((next(scores)[0] for _ in pairs), 0.0) for pairs in windows]

    def generate_until(self, requests: Sequence[Any], **_: Any) -> list[str]:
        groups: dict[tuple[_Settings, SamplingParams | None], dict[int, GenerationRequest]]
        groups = defaultdict(dict)
        repeats: Counter[str] = Counter()
        for index, request in enumerate(requests):
            context, given = request.args
            given = dict(normalize_gen_kwargs(given))
            place = fingerprint([torch.initial_seed(), request.task_name, request.doc_id, context])
            repeats[place] += 1
            seed = given.pop("seed", int(place, 16) + repeats[place]) % (1 << 64)
            own = context.generation if isinstance(context, TokenisedPrompt) else None
            context_ids = self.tok_encode(context) or [self.prefix_token_id]
            prompt = GenerationRequest(tokens(context_ids), seed)
            groups[_read_settings(given), own][index] = prompt
        found = [""] * len(requests)
        with progress("Replies", len(requests)) as advance:
            for (settings, own), prompts in groups.items():
                indices = list(prompts)
                for slot, ids, text in self._generate(list(prompts.values()), settings, own):
                    args, found[indices[slot]] = requests[indices[slot]].args, text
                    if own:
                        args[0].reply = ids
                    self.cache_hook.add_partial("generate_until", args, text)
                    advance(1)
        return found

    def _continuations(self, requests: Sequence[_Pair]) -> Iterator[Continuation]:
        cut = 0
        for _, context, continuation in requests:
            if not 0 < len(continuation) <= self.max_length:
                raise InputError(
                    f"A continuation has {len(continuation)} tokens, and must have from 1 to "
                    f"{self.max_length}."
                )
            kept = (context or [self.prefix_token_id])[-self._room(len(continuation) - 1) :]
            cut += len(kept) < len(context)
            yield Continuation(tokens(kept + continuation), len(kept))
        _warn_of_cuts(cut)

    def _generate(
        self, prompts: list[GenerationRequest], settings: _Settings, own: SamplingParams | None
    ) -> Iterator[tuple[int, list[int], str]]:
        """Each reply's ids and text. `own` is how one of our tasks wants its replies drawn."""
        if (room := self._room(settings.max_gen_toks)) < 1:
            raise InputError(f"max_gen_toks must be under the model's {self.max_length} tokens.")
        _warn_of_cuts(sum(len(prompt.tokens) > room for prompt in prompts))
        vocabulary, until = Vocabulary(self.tokenizer), list(filter(None, settings.until))
        ids = [*self.end_ids, *settings.stop_token_ids, *map(vocabulary.special_ids.get, until)]
        texts = [text for text in until if text not in vocabulary.special_ids]
        stops = Stops(vocabulary, (i for i in ids if i is not None), texts)
        sampler = Sampler(settings.temperature, max(0, settings.top_k), settings.top_p)
        for index, reply in self.local.engine.generate(
            (prompt._replace(tokens=prompt.tokens[-room:]) for prompt in prompts),
            own or SamplingParams(settings.max_gen_toks, sampler, stops.reached),
        ):
            text = vocabulary.decode(reply[:-1] if reply[-1] in stops.ids else reply, bool(own))
            yield index, reply, postprocess_generated_text(text, texts, None)

    def _room(self, following: int) -> int:
        """How many tokens of a context fit. An encoder has its window to itself."""
        return self.max_length - following * (self.backend == "causal")


def _read_settings(given: dict[str, Any]) -> _Settings:
    """Validate a request's settings. What the engine cannot do is refused, not ignored."""
    asked = {name: v for name, v in given.items() if v not in (None, _NEUTRAL.get(name))}
    return _Settings.parse(asked, "Generation settings for the harness model")


def _warn_of_cuts(count: int) -> None:
    if count:
        log.warning("%d requests do not fit the model's window, and lose their start.", count)


model_registry.register("harness", target=EngineLM)
