"""Log-likelihoods through `/completions`, on servers that echo a prompt's log-probabilities."""

from itertools import takewhile

from pydantic import JsonValue

from harness.data.templating import load_template
from harness.dialogue import Request, describe
from harness.errors import InputError
from harness.provider import LikelihoodRequest, Likelihoods, ModelSpec
from harness.remote.dispatch import Transient
from harness.remote.endpoint import Rejected
from harness.remote.window import shorten

from ..hf.chat import BUILT_IN, ChatFormat
from ..hf.vocabulary import Vocabulary
from .client import ApiClient
from .wire import Choice

_PARAMETERS: dict[str, JsonValue] = {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}


class EchoPrompt:
    """Applies the chat template on this side, since that endpoint takes plain text."""

    def __init__(self, model: str, spec: ModelSpec) -> None:
        self.chat: ChatFormat | None = None
        self.name = "plain"
        try:
            # Servers such as vLLM call a model by its Hub id or its folder.
            if source := spec.tokenizer or ("/" in model and model):
                self.chat = _chat_format(source, spec)
                self.name = f"{self.chat.name} template, for {source}"
        except InputError:
            if spec.tokenizer:
                raise
        if self.chat:
            return
        if spec.template != "plain":
            raise InputError(
                f"Likelihoods depend on the chat template of {model}, which is not known here. "
                "Name its `tokenizer` in harness.toml, or pass --template plain for a base model."
            )
        self._plain = load_template(BUILT_IN["plain"])

    def texts(self, request: Request, replies: tuple[str, ...]) -> list[str]:
        """The prompt alone, and then with each reply and the end of its turn."""
        if chat := self.chat:
            prompt = chat.prompt(request.instruction, request.history)
            prompt = prompt.removeprefix(chat.vocabulary.start_token)  # the server adds its own
            ends = ["", *map(chat.continuation, replies)]
            return [chat.vocabulary.unquote(prompt + end) for end in ends]
        messages = [{"role": who, "content": _one_line(text)} for who, text in request.history]
        if request.instruction:
            messages.insert(0, {"role": "system", "content": request.instruction})
        fields = {"start_token": "", "messages": messages, "add_generation_prompt": True}
        prompt = self._plain(fields)
        return [prompt, *(f"{prompt} {_one_line(reply)}\n" for reply in replies)]


def log_likelihoods(client: ApiClient, layout: EchoPrompt, item: LikelihoodRequest) -> Likelihoods:
    """Each continuation's log-likelihood, over the tokens that follow those of the prompt alone.

    Offsets would be simpler, but servers miscount them for start tokens and multibyte text.
    """
    request = item.request
    while True:
        texts = layout.texts(request, item.continuations)
        try:
            answer = client.complete("/completions", {**_PARAMETERS, "prompt": texts})
            break
        except Rejected as rejection:
            if not rejection.too_long:
                raise _unable(client, str(rejection)) from None
            if not (shorter := shorten(request)):
                raise InputError(f"{describe(request.key)} does not fit: {rejection}") from None
            request = shorter
    if answer.fault:
        raise Transient(client.broke_off(answer))
    choices = sorted(answer.choices, key=lambda choice: choice.index or 0)
    if len(choices) != len(texts):
        raise _unable(client, f"It answered {len(choices)} of {len(texts)} prompts.")
    (prompt, _), *wholes = map(_echo, choices, texts, strict=True)
    logprobs, lengths = [], []
    for tokens, values in wholes:
        pairs = zip(prompt, tokens[:-1], strict=False)
        start = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        found = [value for value in values[start:] if value is not None]
        if not start or len(found) != len(tokens) - start:
            raise _unable(client, "It ignored `echo`.")
        logprobs.append(sum(found))
        lengths.append(len(found))
    usage = answer.cost(_PARAMETERS | {"layout": layout.name})
    return Likelihoods(logprobs, lengths, request is not item.request, usage)


def _echo(choice: Choice, text: str) -> tuple[list[str | None], list[float | None]]:
    """The tokens of `text` and their log-probabilities, less any that the server generated."""
    if not choice.logprobs:
        return [], []
    tokens, logprobs = choice.logprobs.tokens or [], choice.logprobs.token_logprobs or []

    def ends_text(count: int) -> bool:
        return "".join(token or "" for token in tokens[:count]).endswith(text[-2:])

    count = len(tokens) if ends_text(len(tokens)) and not ends_text(-1) else len(tokens) - 1
    return tokens[:count], logprobs[:count]


def _unable(client: ApiClient, reason: str) -> InputError:
    return InputError(
        f"{client.endpoint.name} gives no prompt log-probabilities for {client.model}, and "
        f"hits@1, ppl and word_ppl need them. {reason}"
    )


def _chat_format(source: str, spec: ModelSpec) -> ChatFormat:
    from harness.local.files import ModelFiles

    files = ModelFiles(source, spec.revision, marker="tokenizer_config.json")
    from harness.local.loading import Loader  # it loads torch, so the files are looked for first

    return ChatFormat(Vocabulary(Loader(files, spec.trust_remote_code).tokenizer()), spec.template)


def _one_line(text: str) -> str:
    return " ".join(line.strip() for line in text.split("\n") if line.strip())
