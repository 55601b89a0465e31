"""The simulated user: a plugin's policy, or a model that is prompted to play the part."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness.data.templating import load_template, wording
from harness.dialogue import Dialogue, Request, Speaker, Turn
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.models.names import open_second_model, signed_name
from harness.models.reasoning import replies
from harness.models.replay import Replay
from harness.options import SimulateOptions
from harness.provider import (
    Decoding,
    Job,
    LikelihoodRequest,
    Provider,
    Replier,
    Reply,
    SupportsCheck,
    SupportsUserTurns,
    Unanswered,
    UserPolicy,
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


class Simulator(NamedTuple):
    """The user of a simulated run."""

    policy: UserPolicy
    key: SimulatorKey


@dataclass(frozen=True)
class ModelUser:
    """The policy in which a model plays the user."""

    model: Replier
    decoding: Decoding
    instructions: Mapping[str, str] | None
    """The user's instruction in each dialogue. None for a model that was trained for the part."""

    def prompt(self, request: Request) -> Request:
        """The conversation as this model is shown it, in which the user's turns are its own."""
        if self.instructions is None:
            return UserRequest(request.key, request.instruction, request.history, request.brief)
        turns = [Turn(_OTHER[speaker], text) for speaker, text in request.history]
        if not turns or turns[0].speaker == "agent":
            turns.insert(0, CUE)
        return Request(request.key, self.instructions[request.key[0]], tuple(turns))

    def user_turns(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        """A turn that a working server will not give ends its own dialogue, and not the run."""
        left = dict(enumerate(map(self.prompt, requests)))
        while asked := list(left):
            try:
                for place, reply in replies(self.model, list(left.values()), self.decoding):
                    del left[asked[place]]
                    yield asked[place], reply
                return
            except Unanswered as error:
                test = Request(left.pop(asked[error.index]).key, "", (CUE,))
                # If the server is down, this raises too, and the run stops where it can resume.
                [(_, answer)] = self.model.reply([test], self.decoding)
                yield asked[error.index], Reply("", failure=error.reason, usage=answer.usage)


def require_speaker(name: str, model: object) -> Replier:
    if isinstance(model, Replay) or not isinstance(model, Replier):
        raise InputError(f"{name} cannot write new replies, so it cannot hold a conversation.")
    return model


def open_simulator(job: Job, options: SimulateOptions, name: str, agent: Provider) -> Simulator:
    """Open `options.user`. If it is `agent`, the model under test, that is loaded only once."""
    if not options.user:
        raise InputError("Name the model that plays the user with --user.")
    spec, model = open_second_model(options.user, job)
    policy: UserPolicy
    if isinstance(model, UserPolicy):
        policy, setup, worded = model, [model.identity().settings], "policy"
    else:
        require_speaker(options.user, model)
        ours = agent.identity()
        if ours.weights and (options.user == name or model.identity() == ours):
            model = agent
        decoding = Decoding(
            temperature=options.user_temperature,
            top_p=_TOP_P if options.user_temperature else 1.0,
            max_new_tokens=options.user_max_tokens,
        )
        instructions, worded = _instruct(model, job, options.user_instructions, decoding)
        setup = [model.identity().settings, decoding.model_dump()]
        seeded = decoding.model_copy(update={"seed": (options.seed or 0) + _SEED_OFFSET})
        policy = ModelUser(require_speaker(options.user, model), seeded, instructions)
    identity = model.identity()
    key = SimulatorKey(
        user=signed_name(spec, identity),
        user_is_remote=identity.weights is None,
        user_setup=fingerprint(setup)[:8],
        user_instructions=worded,
        rounds=options.rounds,
    )
    return Simulator(policy, key)


def _instruct(
    model: Provider, job: Job, template: Path | None, decoding: Decoding
) -> tuple[dict[str, str] | None, str]:
    """The user's instruction in each dialogue, and a hash of their wording."""
    if not template and isinstance(model, SupportsUserTurns) and model.plays_user():
        return None, "adapter"
    path = (template or getattr(job.task, "user_template", None) or PLAIN_PARTNER).expanduser()
    render = load_template(path, job.dataset.extra_fields)
    instructions = {d.id: render(_known_to_user(d, job.task)) for d in job.dataset.dialogues}
    if isinstance(model, SupportsCheck):
        bare = (Request((dialogue, 1), text, ()) for dialogue, text in instructions.items())
        model.check([LikelihoodRequest(request, ()) for request in bare], decoding)
    return instructions, fingerprint([wording(path, job.dataset.everything), CUE])[:8]


def _known_to_user(dialogue: Dialogue, task: Task) -> dict[str, object]:
    secret = ("target", *getattr(task, "secret_fields", ()))
    fields = {name: value for name, value in dialogue.fields.items() if name not in secret}
    opening = next((text for speaker, text in dialogue.recorded if speaker == "user" and text), "")
    return fields | {"opening": "" if dialogue.brief.target else opening}
