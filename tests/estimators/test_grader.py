import pytest

from harness.classifier import CLASSIFIERS, GRADER, graded, likeliest
from harness.errors import InputError
from harness.options import ScoringOptions

from .conftest import train


def grade(question, answer, *replies):
    grader = CLASSIFIERS.get(GRADER).open("", ScoringOptions())
    found = grader.predict([graded(question, reply, answer, "Orla") for reply in replies])
    assert all(sum(scores.values()) == pytest.approx(1) for scores in found if scores)
    return [scores and likeliest(scores) for scores in found]


def test_an_answer_is_right_and_a_denial_an_evasion_and_silence_are_wrong(stand_ins):
    replies = "Bees.", "No bees.", "Who knows.", "", "That is nice. " * 400 + "Bees."
    found = grade("What do you keep?", "She has bees.", *replies)
    assert found == ["right", "wrong", "wrong", "wrong", "right"]


def test_another_language_is_not_graded(stand_ins):
    found = grade("What do you keep?", "She has bees.", "Ich halte seit Jahren Bienen.", "Bees.")
    assert found == [None, "right"]


def test_it_cannot_be_trained():
    with pytest.raises(InputError, match="needs no training"):
        train(GRADER, None)


@pytest.mark.pretrained
def test_the_default_models_grade_other_words_for_the_answer():
    replies = "I turned fifty-eight in May.", "I am twenty.", "I don't remember."
    assert grade("How old are you?", "Orla is 58 years old.", *replies) == ["right", *["wrong"] * 2]
