import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

import harness
from harness.leaderboard import page
from tests.comparison.runs import DAMAGE, Scripted, edit, noisy, score, write_data

LOSS = np.linspace(2, 3, 30)


def ranks(table, metric="f1"):
    return {row["name"]: row["cells"][metric]["rank"] for row in table["rows"]}


def panel(table, title):
    return next(panel for panel in table["panels"] if panel["title"].startswith(title))


def stories(file="board.html"):
    found = re.findall(r'id="transcripts-\d+">(.*?)</script>', Path(file).read_text())
    return list(map(json.loads, found))


def test_ranks_are_shared_where_the_paired_test_cannot_separate(tables):
    score("runs/a", noisy(0, mean=7)), score("runs/b", noisy(1, mean=7)), score("runs/c", noisy(2))
    harness.run("custom", "gold", data="data.jsonl", metrics="f1")
    [table] = tables()
    assert ranks(table) == {"a": 1, "b": 1, "c": 3, "gold": None}
    assert [row["name"] for row in table["rows"]][2:] == ["c", "gold"]


def test_overlapping_intervals_can_still_be_separated(tables):
    kept = np.repeat(np.arange(30) % 9, 4).reshape(30, 4)
    score("runs/a", kept), score("runs/b", kept + np.array([1, 0, 0, 0]))
    [table] = tables()
    best, other = (row["cells"]["f1"] for row in table["rows"])
    assert (ranks(table), best["low"] < other["high"]) == ({"b": 1, "a": 2}, True)


def test_perplexity_ranks_lowest_first_and_only_over_equal_tokens(tables, register):
    Scripted(noisy(0), LOSS).run(register, "runs/a")
    Scripted(noisy(0), LOSS + 0.5).run(register, "runs/b")
    assert ranks(tables()[0], "ppl") == {"a": 1, "b": 2}
    Scripted(noisy(0), LOSS + 1, tokens=40).run(register, "runs/c")
    [table] = tables()
    assert set(ranks(table, "ppl").values()) == {None}
    assert ranks(table, "word_ppl") == {"a": 1, "b": 2, "c": 3}
    assert "tokenizers differ" in table["notes"][0]


def test_only_comparable_runs_share_a_table(tables):
    score("runs/a", noisy(0)), score("runs/b", noisy(1), metrics="f1,dist1")
    score("runs/limit", noisy(0)[:5], data="data.jsonl", limit=5)
    score("runs/data", noisy(0), data=write_data(start=1))
    Path("prompt.jinja").write_text("Be brief.")
    score("runs/prompt", noisy(0), instructions="prompt.jinja")
    score("runs/signature", noisy(0))
    edit("runs/signature/results.json", lambda r: r["metrics"]["f1"].update(signature="other"))
    found = tables()
    assert sorted(sorted(ranks(table)) for table in found) == [
        ["a", "b"], ["data"], ["limit"], ["prompt"], ["signature"],
    ]  # fmt: skip
    assert re.findall("difference in (.*?)\\.", " ".join(found[0]["notes"])) == [
        "dialogues", "instructions", "f1 signature",
    ]  # fmt: skip


def test_runs_of_one_model_are_told_apart_and_listed_once(tables, register):
    for heat in (1, 2):
        Scripted(noisy(0), LOSS).run(register, f"runs/{heat}", name="m", temperature=heat)
    shutil.copytree("runs/2", "runs/3")
    assert sorted(ranks(tables("runs", "runs/1")[0])) == [
        "m (temperature 1.0)",
        "m (temperature 2.0)",
        "m (temperature 2.0) #2",
    ]


def test_a_folder_of_links_to_runs(tables):
    Path("chosen").mkdir()
    Path("chosen/a").symlink_to(score("a", noisy(0)).path.resolve())
    assert ranks(tables("chosen")[0]) == {"a": 1}


def test_midi_is_held_against_ft_on_the_same_base_only(tables, register):
    for name, method, base, mean in [
        ("x", "ft", "A", 4),
        ("y", "midi", "A", 6),
        ("z", "midi", "B", 7),
    ]:
        training = {"method": method, "base": {"model": f"org/{base}", "weights": base}}
        Scripted(noisy(mean, mean=mean), LOSS, about={"training": training}).run(
            register, f"runs/{name}"
        )
    [table] = tables()
    [gain] = table["gains"]
    expected = harness.compare("runs/x", "runs/y").metrics["f1"]
    assert (gain["ft"], gain["midi"]) == ("x (ft)", "y (midi)")
    assert (gain["metrics"]["f1"]["low"], gain["metrics"]["f1"]["p"]) == (expected.low, expected.p)
    relative = f"{expected.second / expected.first - 1:+.1%}"
    assert panel(table, "MIDI's gain over FT on A")["rows"][0][-1] == relative


def test_success_by_domain_on_labelled_sample_data(cli, tables):
    run = harness.run("topdial", "gold", sample=True, metrics="succ")
    [table] = tables()
    domains = [f"{domain} (%)" for domain in run.results.metrics["succ"].parts]
    assert panel(table, "Succ. by domain")["columns"] == ["Model", *domains]
    cli("leaderboard --out b.md --out b.tex --out b.csv")
    assert all("sample" in Path(f"b.{kind}").read_text() for kind in ("md", "tex", "csv"))


def test_estimator_quality_ceiling_and_judge_coverage(tables, scorers):
    score("runs/a", noisy(0), metrics=scorers)
    score("runs/b", noisy(1), metrics=scorers, texts=dict.fromkeys(range(12), "unreadable"))
    [table] = tables()
    assert table["ranked_by"] == "consistency"
    assert ranks(table, "judge") == {"a": 1, "b": None}
    assert panel(table, "Estimator quality")["rows"] == [["tiny-bert", "0.910", "0.080", "0.030"]]
    assert dict(panel(table, "Judge coverage")["rows"]) == {"a": "100.0%", "b": "90.0%"}
    assert [point["value"] for point in table["columns"][0]["ceiling"]] == pytest.approx([0.9] * 4)


def test_the_command_repeats_the_run(cli, tables):
    name = "it's $(odd); --name"
    score("first", noisy(0)[:9], data=write_data(), limit=9, name=name)
    run = score("first", noisy(0)[:9], data="data.jsonl", limit=9, name=name, metrics="dist1")
    program, *arguments = shlex.split(tables("first")[0]["rows"][0]["command"])
    assert program == "harness"
    assert cli("", *arguments, "--json").json == run.results.model_dump(mode="json")


@pytest.mark.parametrize("damage", [*DAMAGE, "unfinished"])
def test_a_damaged_run_is_named_and_skipped(cli, damage):
    score("runs/good", noisy(0))
    DAMAGE.get(damage, lambda run: (run / "results.json").unlink())(
        score("runs/bad", noisy(1)).path
    )
    outcome = cli("leaderboard --json")
    assert list(ranks(outcome.json["tables"][0])) == ["good"]
    assert "Skipping runs/bad" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "There are no runs"),
        ("gone", "gone is not a folder"),
        ("empty", "no finished run in empty"),
        ("a --out board.pdf", "must end in .html"),
        ("a --out data.jsonl/board.html", "Cannot write"),
    ],
)
def test_bad_input(cli, arguments, message):
    score("a", noisy(0)), Path("empty").mkdir()
    outcome = cli(f"leaderboard {arguments}")
    assert (outcome.code, message in outcome.err) == (2, True)


def test_reported_figures_are_asked_for_marked_and_never_ranked(cli):
    for task in ("personachat", "light_seen", "light_unseen", "topdial"):
        harness.run(task, "gold", sample=True, metrics="f1")
    assert cli("leaderboard --json").json["reported"] == []
    board = cli("leaderboard --json --reported --out b.csv --out b.md").json
    papers = {paper["source"].split()[-1]: paper["values"] for paper in board["reported"]}
    assert papers["3"]["Vicuna-7B, MIDI"]["consistency"] == 0.678
    assert papers["4"]["LLaMA-7B, FT"]["word_f1"] == 0.1792
    assert papers["5"]["Llama 2-Chat-7B, MIDI"]["succ"] == 0.7514
    assert papers["6.2"]["LMEDR"] == {"hits@1": 0.895, "ppl": 10.99, "f1": 0.2199}
    assert papers["6.3"]["LMEDR"] == {"c_score": 0.111, "c_score_tuned": 0.4462}
    assert {row["name"] for table in board["tables"] for row in table["rows"]} == {"gold"}
    lines = [
        r for r in csv.DictReader(Path("b.csv").read_text().splitlines()) if r["model"] != "gold"
    ]
    assert {(r["source"][:8], r["table"], r["f1_rank"]) for r in lines} == {("reported", "", "")}
    assert Path("b.md").read_text().count("## Reported, not measured here") == 5


class TestNamesStayText:
    @pytest.fixture
    def export(self, cli):
        def write(name, kind):
            score("runs/a", noisy(0), name=name)
            assert cli(f"leaderboard --out board.{kind}").code == 0
            return Path(f"board.{kind}").read_text()

        return write

    @pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " \r\n=cmd|'a'!b"])
    def test_csv(self, export, name):
        [line] = csv.DictReader(export(name, "csv").splitlines())
        assert line["model"] == "'" + name.strip()
        assert float(line["f1"]) == pytest.approx(noisy(0).mean() / 10)

    def test_markdown(self, export):
        name = r"<img src=x> a|b \| **c** _d_ `e` [f](g) ![h](i) &amp; ~~j~~ $k$ http://l.m :tada:"
        tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(export(name, "md"))
        inline = [token.children for token in tokens if token.type == "inline"]
        assert {child.type for children in inline for child in children} == {"text"}
        assert name in [children[0].content for children in inline]

    def test_latex(self, export):
        text = export("[a] \\input{b} & 5% #1 $c_d^e$ ~<f>\n\nP", "tex")
        assert (
            r"{[}a] \textbackslash{}input\{b\} \& 5\% \#1 \$c\_d\textasciicircum{}e\$ "
            r"\textasciitilde{}\textless{}f\textgreater{} P & 1 & "
        ) in text
        assert [text.count(rule) for rule in (r"\toprule", r"\midrule", r"\bottomrule")] == [2] * 3


def test_transcripts_are_capped_and_keep_the_least_consistent(cli, scorers, monkeypatch):
    kept = np.full((30, 4), 8)
    kept[17], kept[4] = 1, 3
    score("runs/a", kept, metrics=scorers, texts={68: "x" * 5000})
    cli("leaderboard --transcripts 2")
    [story] = stories()
    assert [dialogue["id"] for dialogue in story["dialogues"]] == ["d17", "d4"]
    assert story["note"].startswith("2 of 30 dialogues")
    assert len(story["dialogues"][0]["rounds"][0]["replies"][0]["text"]) == 1000

    monkeypatch.setattr(page, "TRANSCRIPT_BYTES", 12_000)
    cli("leaderboard --transcripts 100")
    [story] = stories()
    assert 9000 < len(json.dumps(story["dialogues"], separators=",:")) < 12_100
    assert story["note"].startswith(f"{len(story['dialogues'])} of 30")

    cli("leaderboard --transcripts 0")
    assert not re.search(r"said\d|question \d|beekeeper", Path("board.html").read_text())
