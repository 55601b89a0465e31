"""The simulated user: which model plays it, and what that model is shown."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, runtime_checkable

from harness.data.templating import load_template, wording
from harness.dialogue import Dialogue, Request, Round, Speaker, Turn
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.models.names import open_second_model, signed_name
from harness.models.replay import Replay
from harness.options import SimulateOptions
from harness.provider import (
    Decoding,
    Job,
    LikelihoodRequest,
    Provider,
    Replier,
    SupportsCheck,
    SupportsUserTurns,
    UserRequest,
)
from harness.store.manifest import SimulatorKey
from harness.task import Task

PLAIN_PARTNER = Path(__file__).with_name("partner.jinja")
CUE = Turn("user", "(The conversation begins. You speak first.)")
"""A chat model needs something to answer. It stays in later rounds, so that they share a prefix."""

_TOP_P = 0.9
_SEED_OFFSET = 1 << 30  # or the two speakers of a round would draw the same random numbers
_OTHER: dict[Speaker, Speaker] = {"user": "agent", "agent": "user"}


@runtime_checkable
class SupportsUserTemplate(Protocol):
    """A task whose data says who the user is."""

    @property
    def user_template(self) -> Path | None: ...


@dataclass(frozen=True)
class Simulator:
    key: SimulatorKey
    model: Replier
    decoding: Decoding
    instructions: Mapping[str, str] | None
    """For each dialogue. None for a model that was trained to play the user."""

    def request(self, round_: Round) -> Request:
        """Asks for the user's turn that the agent answers in this round."""
        asked = replace(round_.request(), history=round_.history[:-1])
        if self.instructions is None:
            return UserRequest(asked.key, asked.instruction, asked.history, asked.brief)
        cue = [CUE] * (round_.dialogue.turns[0].speaker == "user")
        mirrored = (Turn(_OTHER[speaker], text) for speaker, text in asked.history)
        return Request(asked.key, self.instructions[round_.dialogue.id], (*cue, *mirrored))


def require_speaker(name: str, model: object) -> Replier:
    if isinstance(model, Replay) or not isinstance(model, Replier):
        raise InputError(f"{name} cannot write new replies, so it cannot hold a conversation.")
    return model


def open_simulator(job: Job, options: SimulateOptions, name: str, agent: Provider) -> Simulator:
    """`name` and `agent` are the model under test. If it plays both sides, it is loaded once."""
    if not options.user:
        raise InputError("Name the model that plays the user with --user.")
    spec, model = open_second_model(options.user, job)
    speaker, ours = require_speaker(options.user, model), agent.identity()
    if ours.weights and (options.user == name or model.identity() == ours):
        model, speaker = agent, require_speaker(name, agent)
    identity, temperature = model.identity(), options.user_temperature
    decoding = Decoding(
        temperature=temperature,
        top_p=_TOP_P if temperature else 1.0,
        max_new_tokens=options.user_max_tokens,
    )
    instructions, worded = None, "adapter"
    if options.user_instructions or not (
        isinstance(model, SupportsUserTurns) and model.plays_user()
    ):
        own = job.task.user_template if isinstance(job.task, SupportsUserTemplate) else None
        path = (options.user_instructions or own or PLAIN_PARTNER).expanduser()
        render = load_template(path, job.dataset.extra_fields)
        worded = fingerprint([wording(path, job.dataset.everything), CUE])[:8]
        instructions = {d.id: render(_known_to_user(d, job.task)) for d in job.dataset.dialogues}
        if isinstance(model, SupportsCheck):
            bare = [
                LikelihoodRequest(Request((d, 1), text, ()), ()) for d, text in instructions.items()
            ]
            model.check(bare, decoding)
    key = SimulatorKey(
        user=signed_name(spec, identity),
        user_is_remote=identity.weights is None,
        user_setup=fingerprint([identity.settings, decoding.model_dump()])[:8],
        user_instructions=worded,
        rounds=options.rounds,
    )
    seeded = decoding.model_copy(update={"seed": (options.seed or 0) + _SEED_OFFSET})
    return Simulator(key, speaker, seeded, instructions)


def _known_to_user(dialogue: Dialogue, task: Task) -> dict[str, object]:
    secret = ("target", *getattr(task, "secret_fields", ()))
    fields = {name: value for name, value in dialogue.fields.items() if name not in secret}
    opening = next((text for speaker, text in dialogue.turns if speaker == "user" and text), "")
    return fields | {"opening": "" if dialogue.brief.target else opening}
