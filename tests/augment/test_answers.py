import pytest

from harness.adapters.augment.styles import STYLES, Edit, Reason, examples, spliced
from harness.adapters.augment.text import styled

TURNS = ["hi !", "hello . i'm tired", "why ?", "work . and you ?"]
NEW = "i wish i'd slept ."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("If I\u2019d known, I would've gone!", "if i'd known , i would've gone !"),
        ('**"A\tb|c\nd\u2028e\r\x00f"**', "a b c d e f"),
        ("A well-paid job\u2014$3.50, caf\u00e9.", "a well paid job $ 3.50 , caf\u00e9 ."),
        ("your persona: __SILENCE__ \ud800", "your persona : silence"),
    ],
)
def test_the_corpus_style(text, expected):
    assert styled(text) == expected


@pytest.mark.parametrize(
    "opening", ["Turn 1: ", "1. ", "**Turn 1:** ", "B (turn 1): ", "Turn: 1\nSentence: "]
)
def test_a_numbered_sentence_is_spliced_in(opening):
    found = STYLES["splice"].read(TURNS, f"{opening}I wish I'd slept")
    assert found == Edit(1, NEW, f"hello . i'm tired . {NEW}")


def test_what_follows_the_answer_is_left_out():
    found = STYLES["splice"].read(TURNS, 'Turn 2: "I wish\nI\'d slept."\nA: Me too.')
    assert found.sentence == NEW


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("", Reason.UNREADABLE),
        ("I wish I had 2 dogs.", Reason.UNREADABLE),
        ("Turn 0: I wish I had.", Reason.NO_SUCH_TURN),
        ("Turn 3: I wish I had.", Reason.NO_SUCH_TURN),
        ("Turn 1: |", Reason.NOT_ONE_SENTENCE),
        ("Turn 1: I wish I had. But no.", Reason.NOT_ONE_SENTENCE),
    ],
)
def test_bad_sentences(answer, reason):
    assert STYLES["splice"].read(TURNS, answer) == reason


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("Hi!", "Work. And you? I wish I'd slept.", Edit(2, NEW, f"work . and you ? {NEW}")),
        ("Hi!", "Work. I wish I'd slept. And you?", Edit(2, NEW, f"work . {NEW} and you ?")),
        ("Hi!", "I wish I'd slept. Work, and you?", Edit(2, NEW, f"{NEW} work . and you ?")),
        ("Hi!", "Work. And you?", Reason.UNCHANGED),
        ("Hi! I wish I'd slept.", "Work. And you?", Reason.OTHER_TURNS),
        ("Hey!", "Work. And you? I wish I'd slept.", Reason.OTHER_TURNS),
        ("Hi!", "Work. And you?\nB: I wish I'd slept.", Reason.TURN_COUNT),
        ("Hi!", "I wish I'd slept.", Reason.REWORDED),
        ("Hi!", "Work. And you? I wish I'd slept. Oh well.", Reason.NOT_ONE_SENTENCE),
    ],
)
def test_a_rewritten_dialogue_is_verified(first, last, expected):
    answer = f"Here it is:\n\nA: {first}\n**B:** Hello. I'm tired.\nA: Why?\nB: {last}"
    assert STYLES["rewrite"].read(TURNS, answer) == expected


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_the_examples_pass_their_own_check(style):
    for _, turns, turn, sentence in examples():
        edit = spliced(turns, turn, sentence)
        assert style.read(turns, style.write(turns, edit)) == edit
