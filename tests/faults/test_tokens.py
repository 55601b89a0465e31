"""The ids that reach the network, and where a reply ends."""

import json

import pytest
import torch

from harness.adapters.engine import Engine
from harness.adapters.hf.provider import LocalModel
from harness.dialogue import Request, Turn
from harness.provider import Decoding, LikelihoodRequest, ModelSpec
from tests.hf.test_prompts import HELLO, HI, START, STRICT
from tests.tiny import CHATML, VOCABULARY, make_model, make_tokenizer, save_model


@pytest.mark.parametrize("history", [(), (HELLO,), (HELLO, HI), (HI,)], ids=len)
@pytest.mark.parametrize(
    ("own", "adds_start", "starts"),
    [
        (None, True, 1),
        (None, False, 0),
        (STRICT, True, 1),
        (STRICT, False, 1),
        ("{{ bos_token }}" + CHATML, True, 1),
        (CHATML, False, 0),
    ],
    ids=["plain+", "plain", "no system turn+", "no system turn", "chat+", "chat"],
)
def test_the_engine_gets_one_start_token_whoever_speaks_first(
    tmp_path, monkeypatch, own, adds_start, starts, history
):
    given = []

    def keep(_, items, *settings):
        given.extend(item.tokens.tolist() for item in items)
        return iter(())

    monkeypatch.setattr(Engine, "generate", keep)
    monkeypatch.setattr(Engine, "score", keep)
    folder = save_model(tmp_path / "m", template=own, adds_start=adds_start)
    model, request = LocalModel(ModelSpec(model=str(folder))), Request(("d", 1), "Rule.", history)
    list(model.reply([request], Decoding()))
    list(model.likelihoods([LikelihoodRequest(request, ("yes",))], Decoding()))
    prompt, scored = given
    assert scored[: len(prompt)] == prompt
    assert (scored[:starts], scored.count(START)) == ([START] * starts, starts)
    assert "Rule." in make_tokenizer().decode(prompt)


@pytest.mark.parametrize("architecture", ["llama", "bloom"], ids=["tree", "plain"])
def test_each_reply_of_a_batch_stops_at_any_of_the_checkpoints_end_ids(tmp_path, architecture):
    ends = [2, 3, 4, *range(5, VOCABULARY, 4)]
    folder = save_model(tmp_path / "m", architecture)
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": ends}))
    model, decoding = LocalModel(ModelSpec(model=str(folder))), Decoding(max_new_tokens=12)
    texts = ["hi", "who goes there", "a sword", "the king is dead", "rain", "no", "my dog", "why"]
    requests = [Request((text, 1), "", (Turn("user", text),)) for text in texts]
    plain, tokenizer, lengths = make_model(architecture), make_tokenizer(), set()
    for index, reply in model.reply(requests, decoding):
        prompt = tokenizer(
            model.prompt(LikelihoodRequest(requests[index], ()), decoding).text
        ).input_ids
        alone = plain.generate(torch.tensor([prompt]), max_new_tokens=12, eos_token_id=ends)
        ids = alone[0, len(prompt) :].tolist()
        stopped = ids[-1] in ends
        assert reply.text == model.encoder.vocabulary.decode(ids[: len(ids) - stopped]).strip()
        assert reply.cut_short != stopped
        lengths.add(len(ids))
    assert len(lengths) > 2
