"""The contracts for model providers. A provider implements those that it can.

Opening a provider is cheap: weights are loaded when work first needs them. Work is handed over
in bulk and comes back as `(index, result)` pairs in whatever order it finishes, so a provider can
batch as it likes and the caller can store each result at once.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from operator import not_
from typing import Any, Literal, NamedTuple, Protocol, Self, runtime_checkable

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from harness.dialogue import Request
from harness.errors import RunError
from harness.hashing import fingerprint
from harness.options import ApiOptions, DataOptions, ModelOptions, Settings
from harness.options import Decoding as Decoding
from harness.task import Dataset, Task
from harness.util.progress import Progress, silent


class Usage(BaseModel):
    """The requests and tokens that one answer took, or many added up, by the server's counts."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    requests: int = 0
    """The requests that were answered. A refused or rate-limited request costs nothing."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    """How many of the prompt tokens the server had cached."""
    reasoning_tokens: int = 0
    """How many of the completion tokens were reasoning."""
    uncounted: int = 0
    """Requests for which the server gave no counts."""
    failed: int = Field(default=0, exclude_if=not_)
    """Further requests, which the server refused or did not answer."""
    reused: int = Field(default=0, exclude_if=not_)
    """Answers that came from the judge's cache, with no request."""
    cost: float = Field(default=0.0, exclude_if=not_)
    """In the currency of the alias's `price`, if it has one."""
    prompt_cost: float = Field(default=0.0, exclude_if=not_)
    sent: list[dict[str, JsonValue]] = Field(default_factory=list)
    """Each set of parameters that was sent. Servers differ in which they take."""
    served: list[str] = Field(default_factory=list)
    """Each name that the server gave for the model that answered."""

    @classmethod
    def total(cls, parts: Iterable[Usage | None]) -> Self:
        sums = dict(cls())
        for part in parts:
            for name, value in part or ():
                if isinstance(value, list):
                    sums[name] += [item for item in value if item not in sums[name]]
                else:
                    sums[name] += value
        return cls(**sums)


class Reply(NamedTuple):
    """What a model said to one request."""

    text: str
    truncated: bool = False
    """Whether the oldest turns were dropped to fit the model's window."""
    cut_short: bool = False
    """Whether the reply ran into the token limit."""
    refused: bool = False
    """Whether the server marked the text as the model's refusal."""
    failure: str | None = None
    """Why no reply came, such as a content filter. The text is then not to be scored."""
    usage: Usage | None = None
    reasoning: str | None = None
    """What the model thought first. A provider may instead leave it in the text, in its markers."""


@dataclass(frozen=True, slots=True)
class StructuredRequest(Request):
    """Asks for a JSON object. A provider that cannot enforce one answers it like any request."""

    schema: dict[str, JsonValue] = field(kw_only=True)


class Unanswered(RunError):
    """Work stopped at one request. Whether that or the server is at fault is not known."""

    index = 0
    reason = ""
    """What the server said."""


class LikelihoodRequest(NamedTuple):
    """Asks for the log-likelihood of each continuation, as the reply to a request."""

    request: Request
    continuations: tuple[str, ...]


class Likelihoods(NamedTuple):
    """Each continuation's summed log-probability and length, end of turn included."""

    logprobs: list[float]
    tokens: list[int]
    truncated: bool = False
    usage: Usage | None = None


class Prompt(NamedTuple):
    """Exactly what a model is given, special tokens included."""

    text: str
    continuations: list[str]
    truncated: bool = False


class Identity(Settings):
    """All that can change what a model says. Samples are reused only under an equal identity."""

    weights: str | None
    """A hash of the weights. None marks a remote model, which may change behind its name."""
    settings: dict[str, JsonValue] = Field(default_factory=dict)


@runtime_checkable
class Provider(Protocol):
    """A model. Each further protocol that it implements is another thing that it can do."""

    def identity(self) -> Identity: ...


@runtime_checkable
class Replier(Protocol):
    """A model that writes replies."""

    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        """A sampled reply's randomness depends on the seed and the request's key alone."""


@runtime_checkable
class SupportsPrefixCache(Protocol):
    """A model that can keep what it has computed of a conversation from one turn to the next."""

    def live(self) -> Replier:
        """Return a replier with the same replies, whose caches last until it is dropped."""

    def memory_share(self, request: Request, growth: int) -> float:
        """Return the share of the cache's memory that a conversation takes, `growth` tokens on."""


@runtime_checkable
class UserPolicy(Protocol):
    """Speaks for the user in live conversations. A provider that has this can be `--user`."""

    def user_turns(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        """The user's next turn after each history. The instruction and brief are the agent's."""


class UserRequest(Request):
    """Asks for the user's next turn. The instruction and the history are the agent's."""

    __slots__ = ()


@runtime_checkable
class SupportsUserTurns(Protocol):
    def plays_user(self) -> bool:
        """Whether it was trained to answer a `UserRequest`."""


@runtime_checkable
class LikelihoodScorer(Protocol):
    """A model that gives the log-likelihoods of fixed replies, for perplexity and ranking."""

    def likelihoods(
        self, requests: Sequence[LikelihoodRequest], decoding: Decoding
    ) -> Iterator[tuple[int, Likelihoods]]:
        """`decoding` gives the room to leave for a reply, so that prompts match `reply`'s."""


@runtime_checkable
class Ranker(Protocol):
    """A model with a ranking head. Others rank by mean log-probability per token."""

    def rank(self, requests: Sequence[LikelihoodRequest]) -> Iterator[tuple[int, list[float]]]: ...


@runtime_checkable
class Prompter(Protocol):
    """A model that can show the exact text that it is given, for `harness prompts`."""

    def prompt(self, request: LikelihoodRequest, decoding: Decoding) -> Prompt: ...


@runtime_checkable
class SupportsCheck(Protocol):
    def check(self, requests: Sequence[LikelihoodRequest], decoding: Decoding) -> None:
        """Raise `InputError` for work that cannot be done, before any of it starts."""


@runtime_checkable
class Remote(Protocol):
    """A model behind an API, whose answers may cost money."""

    def reach(self) -> None:
        """Raise if the server or the key will not do. It costs nothing."""

    def estimate_usage(self, requests: Sequence[LikelihoodRequest], decoding: Decoding) -> Usage:
        """Estimate the work, and send nothing. A request without continuations is for a reply."""


@runtime_checkable
class SupportsDescribe(Protocol):
    def describe(self) -> dict[str, JsonValue]:
        """Return provenance that does not change the outputs: source, device, library versions."""


class Price(Settings):
    """What a million tokens cost."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


@dataclass
class Spending:
    """What one command's API models have cost so far, and what requests in flight may add."""

    spent: float = 0.0
    reserved: list[float] = field(default_factory=list)


_SHARED_SPENDING: ContextVar[Spending | None] = ContextVar("spending", default=None)


@contextmanager
def spending_together() -> Iterator[None]:
    """Count the costs of all the jobs that are made within as one command's, as in a study."""
    token = _SHARED_SPENDING.set(Spending())
    try:
        yield
    finally:
        _SHARED_SPENDING.reset(token)


class ModelSpec(ModelOptions, ApiOptions):
    """A model's name with its options: an alias in `harness.toml`, or the command line's."""

    model: str
    base_url: str | None = Field(default=None, repr=False, exclude=True)  # it may hold a key
    api_key_env: str | None = Field(default=None, repr=False, exclude=True)
    parameters: dict[str, JsonValue] | None = None
    """More fields for each request to an API, such as `reasoning_effort`."""
    tokenizer: str | None = None
    """For an API model's likelihoods: the Hub id or folder that has its chat template."""
    layout: Literal["plain", "alternating", "no_system"] | None = None
    """The order of turns that an API model takes. Default: it is learned from refusals."""
    price: Price | None = None


@dataclass(frozen=True)
class Job:
    """The task, data and options of one command. Models and metrics are opened for a job."""

    name: str
    """The name of the task."""
    task: Task
    dataset: Dataset
    options: DataOptions
    """All of the command's options. `SomeOptions.of(job.options)` picks out one group."""
    progress: Progress = silent
    dry_run: bool = False
    """Whether the job is only being estimated. Nothing may then be trained, sent or written."""
    second_model: bool = False
    """Whether it is for a model that serves the run, such as a judge, and is not under test."""
    spending: Spending = field(
        default_factory=lambda: _SHARED_SPENDING.get() or Spending(), compare=False
    )


@dataclass(frozen=True)
class Backend:
    """A kind of provider, as registered under the `harness.providers` entry points."""

    names: Mapping[str, str]
    """The model names, or patterns such as `openai:NAME`, that it serves, each with a summary."""
    claims: Callable[[str], bool]
    open: Callable[[ModelSpec, Job], Provider]
    aliases: Mapping[str, ModelSpec] = field(default_factory=dict)
    fallback: bool = False
    """Whether it is asked only when no other back end claims the name."""
    local: bool = False
    """Whether its models surely run on this machine. A service offers only those by default."""
    options: type[Settings] | None = None
    """Its own flags, which are also keys of an alias. `ThatClass.of(spec)` reads them."""
    training_options: type[Settings] | None = None
    """The options that it adds to `harness train`. It also marks the back end as trainable."""
    reply_format: Callable[..., Any] | None = None
    """A `harness.data.predictions.ReplyFormat`, by which `score` reads its framework's logs."""


def request_seed(seed: int, key: Iterable[object]) -> int:
    """Return a request's own 64-bit seed, so that its sample does not depend on the batch."""
    return int(fingerprint([seed, *key]), 16)
