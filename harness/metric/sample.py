"""One line of `samples.jsonl`."""

from pydantic import BaseModel, ConfigDict, JsonValue

from harness.dialogue import RoundKey
from harness.metric.verdict import Verdict
from harness.provider import Usage


class Sample(BaseModel):
    """What is known of one round. Fields fill in as work finishes; absent ones are not written."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    dialogue_id: str
    round: int
    reference: str | None = None
    user: str | None = None
    """In a simulated run, the user's turn that the response answers."""
    user_reasoning: str | None = None
    response: str | None = None
    reasoning: str | None = None
    """What the model thought before its response. It is never scored or passed on."""
    candidate_logprobs: list[float] | None = None
    """Summed log-probabilities: of all candidates, or of the reference alone. It is always last."""
    candidate_tokens: list[int] | None = None
    candidate_scores: list[float] | None = None
    """A ranking head's scores, for models that have one."""
    forks: dict[str, str | None] | None = None
    """The reply to each line that was tried in place of the user's. None where none came."""
    truncated: bool = False
    cut_short: bool = False
    failure: str | None = None
    """Why no response came. Metrics count the turn as unscored."""
    usage: Usage | None = None
    """What this round's requests to a remote model took."""
    user_usage: Usage | None = None
    verdicts: dict[str, dict[str, JsonValue]] | None = None
    """What each scorer made of the reply, under the scorer's key."""

    @property
    def key(self) -> RoundKey:
        return self.dialogue_id, self.round

    @property
    def awaits_reply(self) -> bool:
        return self.response is None and self.failure is None

    def verdict(self, key: str) -> Verdict:
        """The verdict of the scorer that has this key. It is open if there is none yet."""
        return Verdict.of((self.verdicts or {}).get(key))

    def line(self) -> bytes:
        return self.model_dump_json(exclude_unset=True).encode() + b"\n"
