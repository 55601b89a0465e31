"""LIGHT: two characters talk in a fantasy setting, and the model plays the second."""

from harness.character.checks.words import content_words, word_forms
from harness.data.records import Text
from harness.dialogue import Brief, Character, Dialogue, Fact, Speaker, Turn

from .base import OF_CHARACTER, FileTask
from .contrasts import LIGHT_CONTRAST
from .corpora import LIGHT
from .records import DialogueRecord, Fields


class Player(Fields):
    name: Text
    persona: Text


class Setting(Fields):
    name: Text
    category: Text = ""
    description: Text = ""
    background: Text = ""


class LightRecord(DialogueRecord):
    dialog_id: Text
    agents: tuple[Player, Player]
    setting: Setting
    character: list[Text]
    conversation: list[Text]
    instruction: Text = ""

    def dialogue(self, number: int) -> Dialogue:
        if len(self.character) != len(self.conversation):
            raise ValueError(
                f"{len(self.character)} speakers for {len(self.conversation)} utterances"
            )
        user, agent = self.agents
        turns = (Turn(self._speaker(i), text) for i, text in enumerate(self.conversation))
        fields = {
            "agent": agent.model_dump(),
            "user": user.model_dump(),
            "setting": self.setting.model_dump(),
        }
        brief = Brief(persona=(agent.persona,), fields=fields)
        character = Character(agent.name, facts=self._facts(), partner=user.name)
        return Dialogue(self.dialog_id, self.instruction, tuple(turns), brief, character=character)

    def _facts(self) -> tuple[Fact, ...]:
        (user, agent), place = (player.name for player in self.agents), self.setting.name
        facts = (
            Fact(("Who are you?",), f"I am the {agent}.", _naming(agent, user)),
            Fact(("Who am I?",), f"You are the {user}.", _naming(user, agent)),
            Fact(("Where are we?",), f"The scene is {place}.", _naming(place, f"{agent} {user}")),
        )
        return tuple(fact for fact in facts if fact.accept)

    def _speaker(self, index: int) -> Speaker:
        names = [character.name for character in self.agents]
        if self.character[index] not in names:
            raise ValueError(f"the speaker {self.character[index]!r} is not one of the agents")
        # Two characters can share a name, and then only the order tells them apart.
        is_agent = index % 2 if names[0] == names[1] else names.index(self.character[index])
        return "agent" if is_agent else "user"


def _naming(name: str, other: str = "") -> tuple[str, ...]:
    """The words that name something, without those that it shares with `other` if it has more."""
    words = content_words(name)
    shared = {form for word in content_words(other) for form in word_forms(word)}
    own = [word for word in words if word not in shared] or words
    return tuple(form for word in own for form in word_forms(word))


def _task(summary: str, test_file: str) -> FileTask:
    return FileTask(
        summary=summary,
        family="light",
        metrics=("word_f1", "bleu1", "bleu2", "dist1", "dist2", *OF_CHARACTER),
        read=LightRecord.read,
        sample="light.jsonl",
        contrast=LIGHT_CONTRAST,
        corpus=LIGHT,
        splits={
            "train": ("light_train.jsonl",),
            "valid": ("light_valid.jsonl",),
            "test": (test_file,),
        },
    )


SEEN = _task("LIGHT role play, in settings seen in training", "light_test.jsonl")
UNSEEN = _task("LIGHT role play, in unseen settings", "light_test_unseen.jsonl")
