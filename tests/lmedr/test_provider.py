import shutil
from dataclasses import replace

import pytest
import torch

from harness.adapters.lmedr.provider import LmedrProvider
from harness.dialogue import Turn
from harness.errors import InputError, RunError
from harness.provider import Decoding, LikelihoodRequest, ModelSpec
from tests.lmedr.oracle import ADDED, END

SHORT = Decoding(max_new_tokens=8)


def opened(folder, **options):
    return LmedrProvider(ModelSpec(model=str(folder), **{"device": "cpu"} | options))


def ordered(results):
    return [result for _, result in sorted(results)]


def asked(rounds):
    return [LikelihoodRequest(round_.request(), round_.candidates) for round_ in rounds]


@pytest.mark.parametrize(
    "options",
    [{}, {"batch_tokens": 1}, pytest.param({"device": "cuda"}, marks=pytest.mark.cuda)],
    ids=str,
)
def test_scores_equal_a_pass_for_each_candidate(published, oracle, rounds, options):
    questions = asked(rounds)
    # More than one row holds, with an empty reply and one that starts another.
    many = ("", "i like", "i like tea", *(f"{n} {rounds[n % 3].reference}" for n in range(40)))
    questions[0] = questions[0]._replace(continuations=many)
    scores = ordered(opened(published, **options).rank(questions))
    found = ordered(opened(published, **options).likelihoods(questions, SHORT))
    for (request, replies), ranked, weighed in zip(questions, scores, found, strict=True):
        encoded = oracle.encode(request)
        heads, logprobs = zip(*(oracle.weigh(encoded, text) for text in replies), strict=True)
        assert ranked == pytest.approx(heads, abs=1e-3)
        assert weighed.logprobs == pytest.approx(logprobs, abs=1e-3, rel=1e-5)
        assert weighed.tokens == [len(oracle.ids(text)) + 1 for text in replies]


def test_contexts_and_personas_are_encoded_once(published, oracle, rounds):
    provider, rows = opened(published), []
    provider.model.model.encoder.register_forward_hook(lambda _, __, out: rows.append(len(out[0])))
    list(provider.rank(asked(rounds)))
    references = [LikelihoodRequest(r.request(), (r.reference,)) for r in rounds]
    found = ordered(provider.likelihoods(references, SHORT))
    assert sum(rows) == len(rounds) + 2
    expected = [oracle.weigh(oracle.encode(r.request()), r.reference)[1] for r in rounds]
    assert [f.logprobs[0] for f in found] == pytest.approx(expected, abs=1e-3)


def test_the_read_reaches_cached_beam_search_as_in_a_full_pass(published, oracle, rounds):
    provider, request, steps = opened(published), rounds[2].request(), []
    model, prefixes = provider.model, []
    generate = model.generate

    def spy(ids, scores):
        prefixes.append(ids[:, 1:].tolist())
        return scores

    model.generate = lambda **given: generate(**given | {"logits_processor": [spy]})
    model.register_forward_hook(lambda _, __, output: steps.append(output.logits))
    list(provider.reply([request], SHORT))

    encoded = oracle.encode(request)
    assert len(steps) > 2
    for beams, logits in zip(prefixes, steps, strict=True):
        assert logits.shape[:2] == (2, 1)  # two beams, and only the newest token is computed
        for prefix, found in zip(beams, logits[:, 0].log_softmax(-1), strict=True):
            torch.testing.assert_close(
                found, oracle.decode(encoded, prefix)[0][-1], atol=1e-3, rtol=0
            )
    unread = oracle.decode((encoded[0], 0), beams[0])[0][-1]
    assert not torch.allclose(logits[0, 0].log_softmax(-1), unread, atol=1e-2)


@pytest.mark.parametrize("temperature", [0.0, 1.0])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_reply_does_not_depend_on_its_batch(published, rounds, temperature, device):
    requests = [round_.request() for round_ in rounds[:5]]
    decoding = Decoding(max_new_tokens=8, temperature=temperature)
    together = ordered(opened(published, device=device).reply(requests, decoding))
    alone = ordered(opened(published, device=device, batch_tokens=1).reply(requests, decoding))
    assert together == alone
    assert len({reply.text for reply in together}) > 1


def test_the_paper_protocol_takes_the_released_histories(published, oracle, rounds):
    history = tuple(Turn(("user", "agent")[n % 2], f"turn {n}") for n in range(17))
    question = LikelihoodRequest(replace(rounds[0].request(), history=history), ("yes",))
    for protocol, (replies, ranking) in {"default": (4, 4), "paper": (7, 6)}.items():
        provider = opened(published, protocol=protocol)
        [[score]] = ordered(provider.rank([question]))
        [weighed] = ordered(provider.likelihoods([question], SHORT))
        expected = [oracle.weigh(oracle.encode(question.request, n), "yes") for n in (ranking, 4)]
        assert score == pytest.approx(expected[0][0], abs=1e-3)
        assert weighed.logprobs == pytest.approx([expected[1][1]], abs=1e-3)
        assert provider.prompt(question, SHORT).text.count("<query>") == replies
    assert provider.identity() != opened(published).identity()


def test_an_overflow_is_not_a_reply(published, rounds):
    provider = opened(published)
    provider.model.memory2.data.fill_(torch.nan)
    with pytest.raises(RunError, match="not finite"):
        list(provider.reply([rounds[0].request()], SHORT))


def test_markers_in_text_stay_text(published):
    [reply] = opened(published).source.inputs.replies(["a <response> b </s> <latent>"])
    assert (reply[0], reply[-1]) == (ADDED["response"], END)
    assert not set(reply[1:-1]) & {END, *ADDED.values()}


def test_a_small_window_drops_old_turns_and_keeps_the_persona(published, rounds):
    request = rounds[2].request()
    whole = opened(published).source.inputs.context(request)
    cut = opened(published, context_window=len(whole.dialogue) - 1).source.inputs.context(request)
    assert (whole.truncated, cut.truncated) == (False, True)
    assert cut.dialogue[: len(whole.persona)] == whole.persona
    with pytest.raises(InputError, match="LMEDR takes 9"):
        opened(published, context_window=9).check([LikelihoodRequest(request, ())], SHORT)


def test_the_authors_layout_runs_as_a_model_folder(cli, published):
    run = "run --task personachat --sample --limit 2 --max-new-tokens 5 --json --metrics"
    assert cli(run, "hits@1,ppl,f1", "--model", published).json["metrics"]["ppl"]["value"] > 1


def test_a_missing_memory_is_an_error(cli, published, oracle, tmp_path):
    folder = shutil.copytree(published, tmp_path / "partial")
    weights = oracle.bart.state_dict() | oracle.extra
    del weights["memory2"]
    torch.save(weights, folder / "pytorch_model.bin")
    outcome = cli("run --task personachat --sample --metrics ppl --model", folder)
    assert outcome.code == 2
    assert "memory2" in outcome.err


def test_the_leaderboard_shows_its_beams(cli, published):
    flags = "--sample --limit 2 --metrics f1 --max-new-tokens 3"
    assert cli(f"run --task personachat {flags} --model", published).code == 0
    [table] = cli("leaderboard --json").json["tables"]
    assert table["rows"][0]["decoding"] == "2 beams, 3 tokens"
