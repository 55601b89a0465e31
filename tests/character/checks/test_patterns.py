import pytest

from harness.character.checks.patterns import compile_pattern


@pytest.mark.parametrize(
    ("pattern", "reply", "match"),
    [
        ("willow", "Under the _WILLOW_\u2019s roots", "WILLOW"),
        ("willow", "willows and a pussywillow", None),
        ("old willow", "\u2026 the old\u00a0**willow**", "old\u00a0**willow"),
        ("willow", "wil\u200blow", "wil\u200blow"),
        ("/don't/", "I don\u2019t", "don\u2019t"),
        ("café", "the cafe\u0301 there", "cafe\u0301"),
        ("柳树", "就在柳树下", "柳树"),
        ("41", "我41岁", "41"),
        ("41", "141 or 41.5", None),
        ("$", "It is $5", "$"),
    ],
)
def test_a_match_is_given_in_the_replys_own_characters(pattern, reply, match):
    span = compile_pattern(pattern).search(reply)
    assert (span and reply[slice(*span)]) == match


@pytest.mark.parametrize("pattern", ["/(/", " ", "/a*/", "/(a{1000}){1000}/"])
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(ValueError, match=r"pattern|regular expression|counts"):
        compile_pattern(pattern)
