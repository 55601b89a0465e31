"""One live conversation between a person and a model."""

from harness.dialogue import Request, Turn
from harness.errors import InputError, RunError
from harness.models.names import open_model, resolve
from harness.models.reasoning import replies
from harness.options import ChatOptions
from harness.plugins.job import decoding_for, load_job
from harness.provider import LikelihoodRequest, Remote, Reply, SupportsCheck
from harness.simulation.conversation import cached
from harness.simulation.user import require_speaker


class Chat:
    def __init__(self, task: str, model: str, options: ChatOptions) -> None:
        job = load_job(task, options)
        dialogues = {dialogue.id: dialogue for dialogue in job.dataset.everything}
        name = next(iter(dialogues)) if options.dialogue is None else options.dialogue
        if name not in dialogues:
            some = ", ".join(list(dialogues)[:5])
            raise InputError(f"{task} has no dialogue {name!r}. Its first ids are {some}.")
        self.dialogue, self.decoding = dialogues[name], decoding_for(job.task, options)
        self.agent_opens = self.dialogue.agent_opens
        self.turns: list[Turn] = []
        provider = open_model(resolve(model, options), job)
        speaker = require_speaker(model, provider)
        provider.identity()  # this is where a checkpoint for another base is refused
        if isinstance(provider, SupportsCheck):
            provider.check([LikelihoodRequest(self._request(self.turns), ())], self.decoding)
        if isinstance(provider, Remote):
            provider.reach()
        self._model = cached(speaker)

    def answer(self, message: str | None) -> Reply:
        """The reply to a message, or the opening line. A failure leaves the turns as they were."""
        turns = self.turns if message is None else [*self.turns, Turn("user", message)]
        [(_, reply)] = replies(self._model, [self._request(turns)], self.decoding)
        if reply.failure:
            raise RunError(f"No reply came. {reply.failure}")
        self.turns = [*turns, Turn("agent", reply.text)]
        return reply

    def undo(self) -> None:
        if len(self.turns) > 1:
            del self.turns[-2:]

    def _request(self, turns: list[Turn]) -> Request:
        dialogue, number = self.dialogue, 1 + sum(speaker == "agent" for speaker, _ in turns)
        return Request((dialogue.id, number), dialogue.instruction, tuple(turns), dialogue.brief)
