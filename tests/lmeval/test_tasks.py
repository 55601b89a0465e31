"""Our tasks inside lm-eval."""

import json
import logging
from pathlib import Path

import lm_eval
import pytest
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks._index import TaskIndex

import harness
from harness.adapters.lmeval.model import EngineLM
from harness.adapters.lmeval.task import DialogueTask
from harness.stats.interval import critical_value
from tests.openai_server import Server

QUICK = {"sample": True, "max_new_tokens": 6}


@pytest.fixture(autouse=True)
def quick_start(monkeypatch):
    """lm-eval would spend seconds on listing its own tasks and the installed packages."""
    build, own = TaskIndex.build, Path(lm_eval.tasks.__file__).parent
    others = staticmethod(lambda paths: build([path for path in paths if path != own]))
    monkeypatch.setattr(TaskIndex, "build", others)
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)
    monkeypatch.setattr(HFLM, "get_model_info", lambda lm: {})  # it asks the Hub
    monkeypatch.setattr("lm_eval.utils._LOGGING_CONFIGURED", True)
    monkeypatch.setattr(logging.getLogger("lm_eval"), "level", logging.WARNING)
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false")


def evaluate(model, folder, task, **more):
    return lm_eval.simple_evaluate(
        model=model,
        model_args={"pretrained": str(folder)},
        tasks=[task],
        **{"apply_chat_template": True, "device": "cpu", "batch_size": 8, "limit": 2} | more,
    )


def assert_same_scores(run, scores):
    # lm-eval takes all requests at once, so it cannot ask the probes that follow from replies.
    expected = {name: result for name, result in run.results.metrics.items() if name != "recall"}
    assert {key for key in scores if "," in key and "_stderr" not in key} == {
        f"{name},none" for name in expected
    }
    for name, result in expected.items():
        assert scores[f"{name},none"] == pytest.approx(result.value, rel=1e-4)


@pytest.mark.parametrize("model", ["hf", "harness"])
@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        ("personachat", "chatml", {"metrics": "hits@1,ppl,word_ppl,f1,sacrebleu"}),
        ("light_unseen", "strict", {}),
        ("topdial", "plain", {"context_window": 700}),
    ],
)
def test_scores_equal_those_of_harness_run(models, model, name, kind, options):
    run = harness.run(name, models[kind], limit=2, device="cpu", **QUICK, **options)
    task = DialogueTask(name, **QUICK, **options)
    assert_same_scores(run, evaluate(model, models[kind], task)["results"][f"harness_{name}"])
    for key, sample in run.samples.items():
        inside = task.run.samples[key]
        assert (inside.response, inside.truncated) == (sample.response, sample.truncated)
        assert inside.candidate_logprobs == pytest.approx(sample.candidate_logprobs, abs=1e-3)


def test_the_command_line(cli, tiny_model):
    Path("own").mkdir()
    Path("own/short.yaml").write_text(
        "task: short\nclass: !function harness.adapters.lmeval.task.ListedTask\n"
        "harness_task: custom"
    )
    outcome = cli(
        "lm-eval --model hf --tasks harness_light_seen,short --apply_chat_template --sample -b 4 "
        "--metrics f1,dist1,ppl --limit 3 --seed 7 --gen_kwargs max_gen_toks=40 temperature=0.9 "
        "--include_path own --device cpu --output_path out --log_samples --model_args",
        f"pretrained={tiny_model}",
    )
    assert outcome.code == 0, outcome.err
    options = {"limit": 3, "seed": 7, "max_new_tokens": 40, "temperature": 0.9, "device": "cpu"}
    run = harness.run("light_seen", tiny_model, sample=True, metrics="f1,dist1,ppl", **options)
    results = json.loads(next(Path("out").rglob("results_*.json")).read_text())["results"]
    assert_same_scores(run, scores := results["harness_light_seen"])
    assert results["short"]["ppl,none"] > 1
    assert f"{scores['ppl,none']:.4f}" in outcome.out
    ppl = run.results.metrics["ppl"]
    assert 0 < scores["ppl_stderr,none"] < ppl.high - ppl.low
    dist = run.results.metrics["dist1"]
    assert scores["dist1_stderr,none"] * critical_value(3) == pytest.approx(dist.value - dist.low)

    [logged] = Path("out").rglob("samples_harness_light_seen_*.jsonl")
    first = json.loads(logged.read_text().splitlines()[0])
    prompt = list(first["arguments"].values())[-1]["arg_0"]
    assert all(text in prompt for _, text in first["doc"]["turns"][:-2])
    assert prompt.count("<|im_start|>assistant") == len(first["doc"]["turns"]) // 2 > 1


def test_chosen_dialogues_and_the_response_cache(tiny_model):
    options = QUICK | {"metrics": "f1,ppl"}
    whole = harness.run("personachat", tiny_model, limit=3, device="cpu", **options)
    for _ in range(2):
        task = DialogueTask("personachat", **options)
        chosen = {"limit": None, "samples": {"harness_personachat": [0, 2]}, "use_cache": "cache"}
        evaluate("hf", tiny_model, task, **chosen)
        assert [d.id for d in task.run.dialogues] == [d.id for d in whole.dialogues[::2]]
        assert all(whole.samples[k].response == s.response for k, s in task.run.samples.items())


def test_a_chat_api_with_a_judge(monkeypatch):
    def answer(call):
        if call.body["model"] != "judge":
            return "Well met."
        return '{"violations": []}' if "violations" in str(call.body) else "7"

    with Server(answer) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        scores = lm_eval.simple_evaluate(
            model="local-chat-completions",
            model_args={"model": "bot", "base_url": f"{server.url}/chat/completions"},
            tasks=[DialogueTask("personachat", judge="openai:judge", **QUICK)],
            apply_chat_template=True,
            limit=1,
        )["results"]["harness_personachat"]
    assert (scores["judge,none"], "hits@1,none" in scores) == (7, False)


def test_other_requests_to_the_same_model_are_not_affected(models):
    lm = HFLM(str(models["chatml"]), device="cpu", batch_size=4)

    def answers():
        pair, prompt = ("Who goes there?\n", "A friend"), ("Who goes", {"until": ["."]})
        return [
            lm.loglikelihood([Instance("loglikelihood", {}, pair, 0)]),
            lm.generate_until([Instance("generate_until", {}, prompt, 0)]),
        ]

    before = answers()
    evaluate(lm, "", DialogueTask("light_seen", metrics="f1,ppl", **QUICK), limit=1)
    assert answers() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "needs --apply_chat_template"),
        ("--apply_chat_template --system_instruction Hi", "has its own instruction"),
        ("--apply_chat_template --gen_kwargs num_beams=2", "cannot take num_beams"),
        ("--apply_chat_template --max-new-tokens 1000", "do not fit the model's window"),
        ("--apply_chat_template --metrics hits@1", "needs candidate replies"),
        ("--apply_chat_template --metrics f2", "Unknown metric"),
        ("--tasks harness_light", "Tasks not found: harness_light"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, tiny_model, monkeypatch, arguments, message):
    monkeypatch.setattr(EngineLM, "generate_until", lambda *_: pytest.fail("work began"))
    outcome = cli(
        f"lm-eval --model harness --tasks harness_light_seen --sample {arguments} --model_args",
        f"pretrained={tiny_model}",
    )
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err


def test_every_task_is_listed(cli):
    listed = cli("lm-eval ls tasks").out
    assert all(f"harness_{name} " in listed for name in ("topdial_seen", "personachat", "custom"))
