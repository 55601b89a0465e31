"""Reasoning models and SentencePiece's tokens, through lm-eval."""

from pathlib import Path

import lm_eval
import pytest
from lm_eval.models.huggingface import HFLM

from harness.adapters.lmeval.layouts import layout_of
from harness.adapters.lmeval.model import EngineLM
from harness.adapters.lmeval.task import DialogueTask
from tests.hf.test_thinking import SCRIPTS, run, write_dialogue
from tests.thinkers import save_thinker, script
from tests.tuning.test_sentencepiece import VICUNA, save, scored, spec


@pytest.mark.parametrize(("template", "text"), SCRIPTS.values(), ids=SCRIPTS)
def test_its_model_gives_the_reply_without_the_thought(monkeypatch, template, text):
    script(monkeypatch, save_thinker(Path("m"), template), text)
    sample = run("lm-eval:hf,pretrained=./m")
    assert (sample.response, sample.cut_short) == ("Hello there.", False)


@pytest.mark.parametrize("kind", ["hf", "harness"])
def test_our_task_there_scores_the_reply_without_the_thought(monkeypatch, kind):
    template, text = SCRIPTS["opened transcript"]
    script(monkeypatch, save_thinker(Path("m"), template), text)
    write_dialogue()
    task = DialogueTask("custom", data="one.jsonl", metrics="f1")
    lm_eval.simple_evaluate(
        kind, "pretrained=./m", tasks=[task], device="cpu", apply_chat_template=True
    )
    assert [sample.response for sample in task.run.samples.values()] == ["Hello there."]


def test_a_thought_in_vllms_text_is_not_cut_at_the_next_speakers_marker(monkeypatch, vllm):
    template, text = SCRIPTS["opened transcript"]
    save_thinker(Path("m"), template)

    def answer(_, ids, settings):
        ends = [text.index(stop) for stop in settings.stop if stop in text]
        output = vllm.SimpleNamespace(text=text[: min(ends, default=None)])
        return vllm.SimpleNamespace(outputs=[output])

    monkeypatch.setattr(vllm.LLM, "_answer", answer)
    assert run("lm-eval:vllm,pretrained=./m").response == "Hello there."


@pytest.mark.parametrize("kind", [HFLM, EngineLM])
def test_our_tasks_get_sentencepieces_tokens_and_its_own_keep_theirs(tmp_path, kind):
    expected, lm = save(tmp_path)(VICUNA), kind(pretrained=str(tmp_path), device="cpu")
    assert scored(layout_of(lm, spec(tmp_path))) == expected
    assert lm.tokenizer.encode(VICUNA, add_special_tokens=False) != expected
