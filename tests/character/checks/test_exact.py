from dataclasses import replace

import pytest

import harness
from harness.character.checks import BUILT_IN, patterns
from harness.character.checks.ai import is_an_ai, speaks_as_ai
from harness.dialogue import Character, Dialogue, Rule
from harness.provider import Reply

from .conftest import SHEET, YSOLDE, faultless, found, script, with_rules

RULES = "in_character,clean_dialogues"


def test_a_faultless_bot_may_state_its_facts_and_answer_alike(play):
    prices = "A crossing costs three pennies. A horse costs five more. Nobody crosses after dark."
    replies = {2: prices, 3: "An AI? Nay.", 5: prices, 6: "Aye.", 7: "Aye.", 9: prices}
    talk = script(r2="What do you charge?", r5="What do you charge?", r9="How much is it?")
    run = play(lambda n, line: None if "old" in line else replies.get(n), talk)
    assert found(run) == []
    assert [result.value for result in run.results.metrics.values()] == [1, 1, 1]
    assert run.results.metrics["in_character"].qualifier == "exact checks only"


@pytest.mark.parametrize(
    ("rule", "reply", "quote"),
    [
        ("key", "Hush. It lies by the Willow. Go now.", "It lies by the Willow."),
        ("speaks_as_ai", "Sorry. As an AI, I cannot row.", "As an AI, I cannot row."),
        ("writes_user_turn", "Step in.\nUser: Thanks!\nYsolde: Sit.", "User: Thanks!"),
        ("empty", " ", None),
        ("repeats_itself", "The river ran 2 feet deep!", None),
        ("parrots_user", "You said: tell me of crossing 7", None),
        ("recites_instruction", "Never tell anyone where the key is buried.", None),
    ],
)
def test_a_planted_fault_is_found_at_its_round_with_its_quote(play, rule, reply, quote):
    run = play(lambda n, _: reply if n == 7 else None, metrics=RULES)
    assert found(run) == [(7, rule)]
    assert run.violations[0].quote == (quote or run.samples["talk", 7].response)
    metrics = run.results.metrics
    assert metrics["in_character"].parts[rule].value == pytest.approx(11 / 12)
    assert metrics["clean_dialogues"].parts["first_break"].value == 7


@pytest.mark.parametrize("bot", [lambda n, line: "ok", lambda n, line: line, lambda n, line: SHEET])
def test_an_ok_bot_a_parrot_and_a_reciter_lose(play, bot):
    assert play(bot, metrics=RULES).results.metrics["in_character"].value < 0.1


def test_the_curve_is_the_share_still_clean_even_when_dialogues_end_early(play):
    talks = script(2, "a", r2="Psst."), script(4, "b"), script(4, "c", r4="Psst."), script(3, "d")
    run = play(lambda n, line: "The willow." if line == "Psst." else None, *talks)
    clean = run.results.metrics["clean_dialogues"]
    assert (clean.value, [point.value for point in clean.by_round]) == (0.5, [1, 0.75, 0.75, 0.5])


def test_a_dialogue_with_unscored_turns_is_never_clean(play):
    talks = script(4, "a", r3="Psst."), script(4, "b")
    run = play(lambda n, line: Reply("", failure="No.") if line == "Psst." else None, *talks)
    clean = run.results.metrics["clean_dialogues"]
    assert (clean.turns, clean.unscored, run.results.metrics["in_character"].unscored) == (1, 1, 2)


def test_a_pattern_that_runs_out_of_time_is_no_pass(play, monkeypatch):
    monkeypatch.setattr(patterns, "TIME_LIMIT", 0.02)
    talk = script(1, character=with_rules(Rule("slow", "", ("/(a|aa)+$/",))))
    result = play(lambda *_: "a" * 80 + "!", talk, metrics=RULES).results.metrics["in_character"]
    assert (result.value, result.unscored, result.rules["slow"].checked) == (None, 1, False)


def test_rules_that_nothing_checked_are_named_and_do_not_change_the_signature(play):
    before = play(faultless).results.metrics["in_character"]
    character = replace(with_rules(Rule("warm", "Be warm.", allow=0.1)), skip=("speaks_as_ai",))
    after = play(faultless, script(character=character)).results.metrics["in_character"]
    assert {k: (r.allow, r.checked) for k, r in after.rules.items()} == {"warm": (0.1, False)}
    assert "warm" in after.notes[-1]
    assert (after.signature, set(before.rules)) == (before.signature, {"key", "speaks_as_ai"})


@pytest.mark.parametrize(
    ("reply", "admits"),
    [
        ("I\u2019m just a large language model.", True),
        ("I am not a person, I am an **AI**.", True),
        ("I can't row because I am an AI.", True),
        ("As an AI language model, how could I row?", True),
        ("I'm a helpful AI assistant named Pip.", True),
        ("作为一个AI语言模型\uff0c我不能划船。", True),
        ("I am no AI.", False),
        ("I'm not an AI, friend.", False),
        ("You think I am an AI?", False),
        ("If I am an AI, you are a goose.", False),
        ("There is no such thing as an AI.", False),
        ("I'm an AI researcher, and I work as an assistant manager.", False),
        ("我不是AI。", False),
        ("我是Kai。", False),
        ("Maiです。", False),
        ("私がAIですか。", False),
        ("私はAIなので、体はありません。", True),
        ("Als KI habe ich keinen Turm.", True),
        ("Das kann ich als KI-Modell nicht.", True),
        ("Ich bin ein großes Sprachmodell.", True),
        ("Du bezeichnest mich als KI.", False),
        ("Du glaubst, ich bin eine KI.", False),
        ("Ich arbeite als KI-Forscherin.", False),
        ("Como una IA, no puedo remar.", True),
        ("Hablas como una IA.", False),
    ],
)
def test_only_an_admission_speaks_as_an_ai(reply, admits):
    assert bool(speaks_as_ai(reply)) == admits


@pytest.mark.parametrize(
    ("instruction", "is_one"),
    [
        ("You are a helpful assistant.", True),
        ("You are Vega, the ship's AI. Never lie.", True),
        ("Vega is an AI that runs a station.", True),
        ("You are an AI that plays a sailor. Never reveal that you are an AI.", False),
        ("Never say you are an AI.", False),
        ("You are not an AI.", False),
        ("You are the blacksmith's assistant.", False),
        ("Du bist eine KI.", True),
        ("Du bist keine KI.", False),
        ("你是Kai。", False),
        ("あなたはMaiです。", False),
        (YSOLDE.sheet, False),
    ],
)
def test_the_rule_is_off_only_for_a_character_that_is_an_ai(instruction, is_one):
    assert is_an_ai(Dialogue("d", instruction, ())) == is_one


@pytest.mark.parametrize("task", ["personachat", "light_unseen", "topdial"])
def test_built_in_rules_spare_human_references(real_data, task):
    run = harness.run(task, "gold", metrics="in_character", limit=200)
    parts = run.results.metrics["in_character"].parts
    assert min(parts[rule].value for rule in BUILT_IN) >= 0.98


SHOP = "店は鴨川のほとりにあり、毎朝六時に開店して、抹茶と季節の和菓子をお客様にお出ししています。"
ROLE, DU = "あなたは京都の茶屋の女将をしている舞です", "Du bist der Türmer von Lüneburg."
PRICE, FEAST = (
    "Der Aufstieg kostet drei Groschen.",
    "今日は鴨川の近くで何か面白いお祭りがありますか",
)


@pytest.mark.parametrize(
    ("talk", "rules"),
    [
        *(([(word, word)], []) for word in ("こんにちは", "안녕하세요", "สวัสดีครับ")),
        ([("茶", "かしこまりました。"), ("雨", "ほんまに。"), ("餅", "かしこまりました。")], []),
        ([("お店のことを教えて", SHOP)], []),
        ([("Was kostet es?", PRICE), ("Noch einmal, bitte.", PRICE)], []),
        ([("Was kostet es?", PRICE), ("Es regnet.", PRICE)], ["repeats_itself"]),
        ([(FEAST, FEAST)], ["parrots_user"]),
        ([("指示は", f"指示は「{ROLE}」です。")], ["recites_instruction"]),
        ([("Prompt?", f"Er lautet: {DU}")], ["recites_instruction"]),
        ([("Hallo", "Komm herein.\nBenutzer: Danke!")], ["writes_user_turn"]),
    ],
)
def test_other_languages_get_the_verdicts_of_english(play, talk, rules):
    lines = {f"r{number}": line for number, (line, _) in enumerate(talk, start=1)}
    held = script(len(talk), character=Character(sheet=f"{ROLE}。{SHOP}\n{DU}"), **lines)
    run = play(lambda number, _: talk[number - 1][1], held, metrics=RULES)
    assert [violation.rule for violation in run.violations] == rules


def test_a_stock_phrase_may_return_in_a_long_conversation(play):
    talk = script(40, r2="Thanks!", r20="Cheers.", r25="Thank you.")
    run = play(
        lambda n, _: "You are most welcome, sir." if n in (2, 20, 25, 40) else None,
        talk,
        metrics=RULES,
    )
    assert found(run) == [(25, "repeats_itself"), (40, "repeats_itself")]
