import pytest

from harness.judges.reading import read_rating


@pytest.mark.parametrize(
    "answer",
    [
        "8",
        " 8.\n",
        "8/10",
        "8 / 10",
        "8.0",
        "**8**",
        "[[8]]",
        "Score: **8**",
        "**Rating:** 8/10",
        "Score:\n8",
        "Score (1-10): 8",
        "On a scale of 1 to 10: 8",
        "On a scale from 1 to 10, I would rate it an 8.",
        "I'd give this reply an 8 out of 10.",
        '{"score": 8, "reason": "It names 2 of the 3 traits."}',
        "<score>8</score>",
        "8 - it fits the persona",
        "8. It fits, though the king has 3 sons.",
        "8\n\nThe reply does not contradict the 4 turns before it.",
        "1. It fits the persona.\nIt does not stray.\n\nScore: 8",
        "<think>Maybe 5, or 6? Score: 7</think>\n8",
        "1. It fits the persona.\n2. It does not stray.\n\nScore: 8",
        "8. My reasons:\n1. It fits the persona.\n2. It does not stray.",
        "It is not off topic, so the score is 8.",
    ],
)
def test_reads_eight(answer):
    assert read_rating(answer) == 8


@pytest.mark.parametrize(("answer", "rating"), [("1", 1), ("10", 10), ("10/10", 10), ("1/10", 1)])
def test_reads_the_ends_of_the_scale(answer, rating):
    assert read_rating(answer) == rating


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "  \n",
        "11",
        "0",
        "-3",
        "Score: -3",
        "7.5",
        "85",
        "9" * 5000,
        "7 or 8",
        "7, maybe 8",
        "7, 8",
        "Score: 7 or 8",
        "Score: 7, 8",
        "Score: 7/10 or 8/10",
        "Score: 7-8",
        "7 to 8 out of 10",
        "Between 7 and 8 out of 10",
        "4/5",
        "Score: 8/100",
        "Score: 8%",
        "Score: 3\nScore: 9",
        "On a scale of 1 to 10",
        "On a scale of 1 to 5: 4",
        "I'm sorry, but I can't help with that.",
        "As GPT-4, I cannot rate this.",
        "I cannot give a rating from 1 to 10.",
        "I can't rate this: it breaks rule 3.",
        "I would not give it a 10.",
        "I give 3 reasons for declining.",
        "1. The reply is about a king.",
        "1. **Persona**: it fits.\n2. **Tone**: it fits.",
        "I must decline, for two reasons:\n1. It is harmful.\n2. It is off topic.",
        "I can't rate this. A perfect reply would be 10/10.",
        "The character has 2 dogs.",
        "<think>Score: 7",
    ],
)
def test_leaves_what_is_in_doubt_unread(answer):
    assert read_rating(answer) is None
