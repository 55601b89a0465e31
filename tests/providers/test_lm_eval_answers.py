import pytest

from tests.openai_server import completion

pytest.importorskip("lm_eval")


def test_an_echoed_key_is_hidden_and_a_broken_answer_is_no_reply(monkeypatch):
    from lm_eval.models.openai_completions import LocalChatCompletion

    from harness.adapters.lmeval.arguments import Arguments
    from harness.adapters.lmeval.guard import with_checked_answers

    monkeypatch.setenv("OPENAI_API_KEY", "sk-sesame-1234")
    plain = LocalChatCompletion(model="bot")
    parse = with_checked_answers(
        plain, Arguments("lm-eval:local-chat-completions")
    ).parse_generations
    assert parse(outputs=completion("Yours is sk-sesame-1234").body) == ["Yours is [hidden]"]
    assert parse(outputs=completion("Half", "content_filter").body) == [None]
    with pytest.raises(ValueError, match="broke off"):
        parse(outputs=completion("Half", "abort").body)
