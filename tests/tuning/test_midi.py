"""The single pass against the paper's round-by-round method."""

from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM

from harness.adapters.engine import Engine, GenerationRequest, Role, Sampler, SamplingParams
from harness.adapters.engine.tokens import roles_of
from harness.adapters.engine.tree import Tree
from harness.adapters.engine.tree_attention import TreeSlice
from harness.adapters.tuning.examples import make_examples
from harness.adapters.tuning.lora import add_adapters, load_adapters, save_adapters
from harness.adapters.tuning.loss import make_runner, summed_loss
from harness.adapters.tuning.roles import Gates
from harness.adapters.tuning.settings import ARCHITECTURES, Tuning
from harness.adapters.tuning.trainer import TrainableBase
from harness.dialogue import Dialogue, Turn
from harness.provider import LikelihoodRequest, ModelSpec
from harness.training.loop import checkpoint_activations
from tests.engine.architectures import TREE
from tests.tiny import CHATML, save_model

from .oracle import RoundByRound, spans_of

# The oracle's Llama 4 would count the hidden instruction towards a user token's chunk.
SHAPES = TREE | {
    "llama4_text": TREE["llama4_text"] | {"attention_chunk_size": 1024, "floor_scale": 1024}
}


def dialogue(instruction, speakers, *texts):
    turns = (Turn({"u": "user", "a": "agent"}[s], t) for s, t in zip(speakers, texts, strict=True))
    return Dialogue(speakers, instruction, tuple(turns))


DIALOGUES = [
    dialogue(
        "You are the king.", "uaua", "Hello there.", "Kneel!", "Why should I?", "I rule here."
    ),
    dialogue("You are a goat on a high hill.", "auau", "Baa.", "Who is it?", "A goat.", "Bye"),
    dialogue("You are the king.", "uuaa", "Hello there.", "Anyone in?", "", "Go away now."),
]


class Pair:
    """The product and the oracle, with the same random adapters."""

    def __init__(self, folder, architecture="llama", chatml=True, device="cpu", **settings):
        save_model(folder, architecture, CHATML if chatml else None, **SHAPES[architecture])
        self.tuning, self.chatml = Tuning(dropout=0, **settings), chatml
        self.base = TrainableBase(
            ModelSpec(model=str(folder), device=device, dtype="float32"), "midi"
        )
        self.model = self.base.load_model()
        self.wrapper = add_adapters(self.model, "midi", self.tuning)
        self.runner = make_runner(self.model)
        plain = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
        self.oracle = RoundByRound(plain.to(device), self.tuning.user_values, self.tuning.beta)
        self.ours = {n: p for n, p in self.model.named_parameters() if p.requires_grad}
        self.theirs = {n: p for n, p in plain.named_parameters() if p.requires_grad}
        assert self.ours.keys() == self.theirs.keys()
        for name, weight in self.ours.items():
            self.theirs[name].data = weight.data.normal_(0, 0.1).clone()

    def loss(self, dialogues):
        return summed_loss(self.runner, make_examples(dialogues, self.base, self.tuning))

    def spans(self, dialogue):
        return spans_of(dialogue, self.base.encoder.vocabulary.tokenizer, self.chatml)

    def assert_agreement(self, loss, batches):
        expected = sum(self.oracle.summed_loss([self.spans(d) for d in b]) for b in batches)
        loss.backward()
        expected.backward()
        assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
        for name, weight in self.ours.items():
            assert weight.grad.abs().max() > 0, name
            scale = self.theirs[name].grad.abs().max().item()
            assert (weight.grad - self.theirs[name].grad).abs().max() < 1e-3 * scale, name


@pytest.mark.parametrize("chatml", [True, False])
@pytest.mark.parametrize(("user_values", "beta"), [("shared", 1.0), ("frozen", 0.3)])
def test_loss_and_gradients_equal_the_padded_rounds(tmp_path, chatml, user_values, beta):
    pair = Pair(tmp_path, chatml=chatml, user_values=user_values, beta=beta)
    assert {name.split(".")[-2] for name in pair.ours} == {"agent", "user"}
    pair.assert_agreement(pair.loss(DIALOGUES), [DIALOGUES])


@pytest.mark.parametrize("architecture", sorted(ARCHITECTURES["midi"] & SHAPES.keys()))
def test_each_architecture_equals_the_rounds(tmp_path, architecture):
    pair = Pair(tmp_path, architecture)
    # One at a time, since padding would count towards the oracle's sliding window.
    pair.assert_agreement(pair.loss(DIALOGUES[:2]), [[d] for d in DIALOGUES[:2]])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_layer_that_is_run_again_gets_its_own_roles(tmp_path, device):
    pair = Pair(tmp_path, device=device, user_values="frozen")
    checkpoint_activations(pair.model.train())
    calls = []
    pair.model.model.layers[0].self_attn.register_forward_pre_hook(lambda *_: calls.append(1))
    # The second pass comes between the first one and its recomputation.
    pair.assert_agreement(pair.loss(DIALOGUES[:1]) + pair.loss(DIALOGUES[1:]), [DIALOGUES])
    assert len(calls) == 4


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize(("chatml", "user_values"), [(True, "shared"), (False, "frozen")])
def test_saved_adapters_reply_and_score_as_the_rounds_do(tmp_path, chatml, user_values, device):
    pair = Pair(tmp_path / "base", chatml=chatml, user_values=user_values, beta=0, device=device)
    save_adapters(pair.wrapper, pair.ours, tmp_path, "base", None)
    model, folders = pair.base.load_model(), {n: tmp_path / n for n in ("agent", "user")}
    gates = Gates(model, user_values == "shared")
    engine = Engine(load_adapters(model, folders, torch.float32, gates), batch_tokens=40)
    rounds = [round_ for d in DIALOGUES for round_ in d.rounds()]
    encoded = [
        pair.base.encoder.fit(LikelihoodRequest(r.request(), (r.reference,)), 6) for r in rounds
    ]

    generation = SamplingParams(6, Sampler(0, 0, 1), pair.base.stops.reached)
    replies = dict(engine.generate([GenerationRequest(e.prompt, 0) for e in encoded], generation))
    for index, round_ in enumerate(rounds):
        *history, own = pair.spans(round_.dialogue)[: round_.position + 2]
        assert replies[index] == pair.oracle.greedy_reply(
            history, own.header, 6, pair.base.stops.ids
        )

    targets = [e.continuations[0] for e in encoded]
    means = [-p / (len(targets[i].tokens) - targets[i].start) for i, p in engine.score(targets)]
    expected = pair.oracle.summed_loss([pair.spans(d) for d in DIALOGUES])
    assert sum(means) == pytest.approx(expected.item(), rel=1e-5)


def test_user_tokens_give_the_instruction_no_attention(tmp_path):
    pair = Pair(tmp_path)
    whole = pair.base.encoder.utterances(DIALOGUES[1].instruction, DIALOGUES[1].turns)[-1].tokens
    roles, outputs = torch.from_numpy(roles_of(whole)), []

    class Probe(TreeSlice):
        def attend(self, layer, query, key, value):
            """With values of 1 on the instruction and 0 elsewhere, the output is its attention."""
            marked = (roles == Role.INSTRUCTION).float()[None, :, None].expand_as(value)
            outputs.append(super().attend(layer, query, key, marked))
            return super().attend(layer, query, key, value)

    Probe(pair.runner, Tree.of([whole]), range(len(whole))).run()
    assert len(outputs) == 2
    for attention in outputs:
        assert (attention[roles == Role.USER] == 0).all()
        assert (attention[roles == Role.AGENT] > 0).all()


def test_an_opening_user_turn_does_not_depend_on_the_instruction(tmp_path):
    pair = Pair(tmp_path)

    def losses(instruction):
        changed = replace(DIALOGUES[0], instruction=instruction)
        [example] = make_examples([changed], pair.base, pair.tuning)
        alone = (example._replace(targets=[t], weights=[1.0]) for t in example.targets)
        return [summed_loss(pair.runner, [utterance]).item() for utterance in alone]

    short, long = losses("Be a king."), losses("You sell fish at the market, and you hate it.")
    assert short[0] == pytest.approx(long[0], abs=1e-4)
    assert abs(short[1] - long[1]) > 0.01


def test_without_the_users_loss_its_adapter_still_learns_through_later_rounds(tmp_path):
    pair = Pair(tmp_path, beta=0)
    pair.loss(DIALOGUES).backward()
    assert pair.ours["model.layers.0.self_attn.q_proj.lora_B.user.weight"].grad.abs().max() > 0
