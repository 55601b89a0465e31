import pytest

from harness.estimators.language import is_foreign, mostly_foreign
from harness.estimators.sentences import ending, sentences, spoken_passages, spoken_sentences
from harness.estimators.statements import SheetFacts, claims


@pytest.mark.parametrize(
    ("user", "reply", "read"),
    [
        ("Hi.", "I bake bread. Do you ski? That's cool.", ["I bake bread."]),
        ("Hi.", "I am a nurse, and you?", ["I am a nurse"]),
        ("Hi.", "Well, do you ski?", []),
        ("Hi. Any pets?", "Two. I ski.", ['Asked "Any pets?", I say: "Two."', "I ski."]),
        ("Do you ski?", "No, I don't.", ['Asked "Do you ski?", I say: "No, I don\'t."']),
        ("Hi.", "*waves* I am **58** (sighs) years old.", ["I am 58 years old."]),
        ("Hi.", "Dr. Lee is my vet\nI ski", ["Dr. Lee is my vet", "I ski"]),
        ("Do you ski?", "", []),
        ("Do you ski?", "That's great!", []),
        ("I like Up.", "I have never seen that film.", []),
        ("Have you seen that film?", "No.", []),
    ],
)
def test_the_claims_of_a_reply(user, reply, read):
    found = claims(user, reply, 1)
    assert [claim.text for claim in found] == read
    assert all(claim.quote in reply for claim in found)


def test_headings_rules_and_secrets_are_no_facts():
    sheet = SheetFacts.read(
        "# Orla\n- I keep bees.\nNever mention the weather.\nI hid the key, and that is a secret.\n"
        "RULES\nShort answers only.\nBackground:\nI grew up by the sea. Who am I?\n"
        "Style: I talk in a low voice.\nHome: I live in a mill."
    )
    facts = ["I keep bees.", "I grew up by the sea.", "I live in a mill."]
    assert ([fact.text for fact in sheet.facts], sheet.profile) == (facts, [])


def test_orders_and_what_is_known_of_the_user_are_no_facts():
    sheet = SheetFacts.read(
        "Open by saying hello. Then guide the talk.\n"
        "You keep bees. This is what you know about them:\n- Rejected music: Help"
    )
    assert sheet.profile == ["You keep bees."]


def test_a_second_person_sheet_gives_facts_and_a_third_person_one_a_profile():
    second = SheetFacts.read("You are Orla. You love your bees, and they sting you.")
    assert [f.text for f in second.facts] == ["I am Orla.", "I love my bees, and they sting me."]
    assert [fact.quote for fact in second.facts] == second.profile
    third = SheetFacts.read('Orla keeps bees. She says "I hate wasps" a lot.')
    assert (third.facts, len(third.profile)) == ([], 2)


@pytest.mark.parametrize("text", ["word " * 2000, "x" * 9000, "I ski. " * 900, "(a *b " * 2000])
def test_long_text_comes_in_pieces_and_none_is_lost(text):
    for pieces in (sentences(text), [passage.quote for passage in spoken_passages(text)]):
        assert max(map(len, pieces)) <= 700
        assert all(piece in text for piece in pieces)
    assert "".join(sentences(text)).replace(" ", "") == text.replace(" ", "")
    assert text.rstrip().endswith(ending(text))
    assert 0 < len(ending(text)) <= 400


def test_a_reply_that_is_all_stage_direction_is_read_as_it_is():
    assert [sentence.quote for sentence in spoken_sentences("*feeds my cat*")] == ["*feeds my cat*"]


@pytest.mark.parametrize(
    "text", ["Ich wohne seit Jahren in Berlin.", "Je suis boulanger à Lyon.", "是。", "Да", "はい"]
)
def test_other_languages_are_foreign(text):
    assert is_foreign(text)


@pytest.mark.parametrize("text", ["ok", "lol", "58", "", "🙂", "Jean Pierre Dubois", "i ski ."])
def test_short_text_passes_for_english(text):
    assert not is_foreign(text)


def test_short_text_is_foreign_in_a_foreign_conversation():
    assert mostly_foreign(["Bonjour, comment allez-vous aujourd'hui ?", "Oui."])
    assert is_foreign("Oui.", amid_foreign=True)
    assert not is_foreign("I have lived here for years.", amid_foreign=True)
