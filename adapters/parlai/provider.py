"""A ParlAI agent as a provider: for replies, for ranking, or for both."""

import logging
import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Any

from pydantic import JsonValue

from harness.data.files import clean_text
from harness.dialogue import Request, describe
from harness.errors import InputError, RunError
from harness.hashing import fingerprint, fingerprint_files
from harness.options import DecodingOptions, ModelOptions
from harness.provider import (
    Decoding,
    Identity,
    Job,
    LikelihoodRequest,
    ModelSpec,
    Reply,
    request_seed,
)
from harness.remote.secrets import Secrets, is_secret_option, refuse_secret

from .process import AgentFailure, AgentProcess
from .world_logs import PERSONA, SILENCE

log = logging.getLogger(__name__)


def episode(request: Request, persona_lines: bool) -> dict[str, object]:
    """A request as a ParlAI teacher puts it: a context, texts, and labels for all but the last.

    With `persona_lines`, the context is in the form that PersonaChat's agents are trained on.
    """
    said: list[list[str]] = [[]]
    labels = []
    for speaker, text in request.history:
        if speaker == "agent":
            labels.append(text)
            said.append([])
        elif text:
            said[-1].append(text)
    persona = "\n".join(f"{PERSONA} {sentence}" for sentence in request.brief.persona)
    return {
        "context": persona if persona and persona_lines else request.instruction,
        "texts": ["\n".join(texts) or SILENCE for texts in said],
        "labels": labels,
    }


class Agent:
    """A loaded agent. Its subclasses add the work that it can do."""

    def __init__(
        self, name: str, process: AgentProcess, found: dict[str, Any], job: Job, secrets: Secrets
    ) -> None:
        self.name, self._process, self._secrets = name, process, secrets
        public = {k: v for k, v in found["options"].items() if secrets.redact(str(v)) == str(v)}
        self._persona_lines = job.task.family == "personachat" and not job.options.instructions
        # Hashed at once, while the files are still what the agent was made from.
        self._identity = Identity(
            weights=fingerprint_files(map(Path, found["files"])),
            settings={
                "agent": found["agent"],
                "options": {k: v for k, v in public.items() if not is_secret_option(k)},
                "context": "persona" if self._persona_lines else "instruction",
                "parlai": process.versions["parlai"],
            },
        )

    def identity(self) -> Identity:
        return self._identity

    def describe(self) -> dict[str, JsonValue]:
        return dict(self._process.versions)

    def _ask(self, method: str, request: Request, seed: int, **arguments: object) -> Any:
        try:
            return self._process.call(
                method,
                episode=episode(request, self._persona_lines),
                seed=request_seed(seed, [request.key]) >> 32,  # NumPy takes 32 bits
                **arguments,
            )
        except AgentFailure as failure:
            raise self._failed(request, failure) from None

    def _failed(self, request: Request, reason: object) -> RunError:
        return RunError(
            f"{self.name} failed at {describe(request.key)}: {self._secrets.redact(str(reason))}"
        )


class ReplyingAgent(Agent):
    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        for index, request in enumerate(requests):
            found = self._ask("reply", request, decoding.seed, decoding=decoding.model_dump())
            if not isinstance(found["text"], str):
                raise self._failed(request, "it gave no text.")
            try:
                text = clean_text(found["text"])
            except ValueError as error:
                raise self._failed(request, f"{error}.") from None
            yield index, Reply(text, found["truncated"], found["cut_short"])


class RankingAgent(Agent):
    def rank(self, requests: Sequence[LikelihoodRequest]) -> Iterator[tuple[int, list[float]]]:
        """A candidate's score is minus its place, which tied candidates share."""
        for index, (request, candidates) in enumerate(requests):
            # Sorted first, so that the order says nothing of which one is the reference.
            offered = sorted(set(candidates))
            Random(fingerprint(request.key)).shuffle(offered)
            places, scored = self._places(request, offered)
            if not scored:
                # A bare order hides ties, but the agent then breaks them the other way round.
                again, _ = self._places(request, offered[::-1])
                places = {text: min(places[text], again[text]) for text in offered}
            yield index, [float(-places[text]) for text in candidates]

    def _places(self, request: Request, offered: list[str]) -> tuple[dict[str, int], bool]:
        """Each candidate's place from 0, and whether the agent showed its scores."""
        found = self._ask("rank", request, 0, candidates=offered)
        order, scores = found["order"], found["scores"]
        if not order or not set(order) <= set(offered):
            raise self._failed(request, "it did not rank the candidates that it was given.")
        if scores and not all(map(math.isfinite, scores)):
            raise self._failed(request, "its scores are not finite.")
        keys = scores or order
        places = {text: keys.index(key) for text, key in zip(order, keys, strict=False)}
        return {text: places.get(text, len(order)) for text in offered}, bool(scores)


class FullAgent(ReplyingAgent, RankingAgent):
    """An agent that both replies and ranks."""


def open_agent(name: str, spec: ModelSpec, job: Job) -> Agent:
    """Start the agent. It is loaded at once, since only ParlAI can tell what it can do."""
    agent, options = _parse(name, spec)
    hidden = [os.environ[variable] for variable in re.findall(r"=env:([^,]*[^,\s])", name)]
    secrets = Secrets(hidden)
    log.info("Starting %s in ParlAI.", agent)
    process = AgentProcess()
    try:
        found = process.call("load", agent=agent, options=options)
    except AgentFailure as failure:
        raise InputError(f"ParlAI cannot load {agent}: {secrets.redact(str(failure))}") from None
    decoding = DecodingOptions.given_in(job.options).keys() - {"seed"}
    if decoding and not found["takes_decoding"]:
        raise InputError(f"{_flag(min(decoding))} does not apply: {agent} has its own decoding.")
    if not found["replies"]:
        log.info(
            "%s only picks among candidates. For replies, give it a file of its own to pick from, "
            "as with label_candidates_file=FILE or fixed_candidates_path=FILE.",
            agent,
        )
    if not (found["replies"] or found["ranks"]):
        raise InputError(f"{agent} gives neither replies nor a ranking of candidates.")
    kind = ReplyingAgent if not found["ranks"] else FullAgent if found["replies"] else RankingAgent
    return kind(f"parlai:{agent}", process, found, job, secrets)


def _parse(name: str, spec: ModelSpec) -> tuple[str, dict[str, JsonValue]]:
    """The agent and options in `AGENT,option=value,...`, over an alias's `parameters`."""
    agent, *pairs = (part.strip() for part in name.split(","))
    if not agent or any("=" not in pair for pair in pairs):
        raise InputError("Write parlai:AGENT or parlai:AGENT,option=value.")
    ours = {key for key, value in ModelOptions.given_in(spec).items() if value} - {"device"}
    if ours:
        raise InputError(
            f"{_flag(min(ours))} does not apply to ParlAI. Give ParlAI's own options after the "
            f"agent's name, as in parlai:{agent},option=value."
        )
    given = (spec.parameters or {}) | dict(map(_option, pairs))
    options = {key.strip(" -").replace("-", "_"): value for key, value in given.items()}
    return agent, options | ({"device": spec.device} if spec.device else {})


def _option(pair: str) -> tuple[str, str]:
    """An option from the model's name, which is stored and so may hold no key."""
    key, _, value = pair.partition("=")
    key = key.strip(" -").replace("-", "_")
    if not value.startswith("env:"):
        refuse_secret(key, value)
        return key, value
    if not (secret := os.environ.get(value.removeprefix("env:"), "").strip()):
        raise InputError(f"The environment variable that {key} names is not set.")
    return key, secret


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")
