"""A round costs the same however long its dialogue has been."""

import json
import tracemalloc

import pytest

import harness
from harness.adapters.hf.provider import LocalModel
from harness.dialogue import Request, Turn
from harness.provider import LikelihoodRequest, ModelSpec


def request(turns):
    history = tuple(Turn(("user", "agent")[n % 2], "hi " * (n % 5 + 1)) for n in range(turns))
    return LikelihoodRequest(Request(("d", 1), "Be brief.", history), ("Yes.",))


@pytest.mark.parametrize("window", [60, 1000])
@pytest.mark.parametrize("turns", [1, 65, 129, 1999])
def test_as_few_turns_are_dropped_as_must_be(tiny_model, monkeypatch, turns, window):
    encoder = LocalModel(ModelSpec(model=str(tiny_model), context_window=window)).encoder
    item, laid_out, encode = request(turns), [], encoder.encode

    def counted(instruction, history, *rest):
        laid_out.append(len(history))
        return encode(instruction, history, *rest)

    monkeypatch.setattr(encoder, "encode", counted)
    found, history = encoder.fit(item, 10), item.request.history
    assert max(laid_out) <= 128
    options = (encode("Be brief.", history[n:], (), n > 0) for n in range(turns)[-128:])
    expected = next(option for option in options if len(option.prompt) + 10 <= window)
    assert (found.text, found.truncated) == (expected.text, expected.truncated)


def test_memory_follows_the_turns_and_not_the_length_of_dialogues(tmp_path):
    def peak(dialogues, rounds):
        messages = [{"role": role, "content": "hi"} for role in ("user", "assistant")] * rounds
        records = (json.dumps({"id": f"d{n}", "messages": messages}) for n in range(dialogues))
        (path := tmp_path / f"{dialogues}x{rounds}.jsonl").write_text("\n".join(records))
        tracemalloc.start()
        harness.run("custom", "gold", data=path, metrics=["f1"], out=path.with_suffix(""))
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(2, 2)  # the imports
    assert peak(2, 1000) < 2 * peak(200, 10)
