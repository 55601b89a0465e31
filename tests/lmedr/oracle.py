"""A tiny checkpoint in the authors' layout, and LMEDR the plain way: one candidate at a time."""

import json

import torch
from transformers import BartConfig, BartForConditionalGeneration

from tests.tiny import VOCABULARY, make_tokenizer

ADDED = {name: VOCABULARY + n for n, name in enumerate(["query", "response", "latent", "persona"])}
END, WIDTH = 2, 32
HEADS = {"latent_head_m1": 10, "latent_head_m2": 10, "classification_head": 1}


def make_bart(vocabulary=VOCABULARY, init_std=0.3, **overrides):
    sizes = {"layers": 2, "attention_heads": 4, "ffn_dim": 48}
    sizes = {f"{side}_{k}": v for k, v in sizes.items() for side in ("encoder", "decoder")}
    tokens = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": END}
    config = BartConfig(
        vocab_size=vocabulary, d_model=WIDTH, init_std=init_std, **sizes | tokens | overrides
    )
    torch.manual_seed(0)
    return BartForConditionalGeneration(config).eval()


class Oracle:
    def __init__(self):
        self.bart, self.tokenizer = make_bart(VOCABULARY + 4), make_tokenizer(None)
        self.bart.final_logits_bias.normal_()[0, END] = 5.0  # so that some replies end
        self.extra = {f"memory{n}": torch.randn(10, WIDTH) for n in (1, 2)}
        layers = {"bow_head": VOCABULARY + 4}
        for head, outputs in HEADS.items():
            layers |= {f"{head}.dense": WIDTH, f"{head}.out_proj": outputs}
        for name, outputs in layers.items():
            self.extra[f"{name}.weight"] = 0.3 * torch.randn(outputs, WIDTH)
            self.extra[f"{name}.bias"] = torch.randn(outputs)

    def save(self, folder):
        """As transformers 4 wrote them: a pickled state dict, and a slow tokenizer's files."""
        torch.save(self.bart.state_dict() | self.extra, folder / "pytorch_model.bin")
        self.tokenizer.backend_tokenizer.model.save(str(folder))
        markers = {f"<{name}>": id_ for name, id_ in ADDED.items()}
        special = dict.fromkeys(["pad_token", "unk_token", "mask_token"], "<pad>")
        summaries = {"num_beams": 4, "forced_bos_token_id": 1, "architectures": ["BartModel"]}
        for name, content in {
            "config.json": self.bart.config.to_diff_dict() | summaries,
            "added_tokens.json": markers,
            "special_tokens_map.json": special | {"additional_special_tokens": list(markers)},
        }.items():
            (folder / name).write_text(json.dumps(content))
        return folder

    def ids(self, text):
        return self.tokenizer(" " + text, add_special_tokens=False)["input_ids"] if text else []

    def linear(self, name, inputs):
        return inputs @ self.extra[f"{name}.weight"].T + self.extra[f"{name}.bias"]

    def head(self, name, state):
        return self.linear(f"{name}.out_proj", self.linear(f"{name}.dense", state).tanh())

    @torch.no_grad()
    def encode(self, request, exchanges=4):
        """The dialogue's encoder states, and the sum of both reads."""
        persona = [ADDED["latent"], ADDED["persona"]]
        for sentence in request.brief.persona:
            persona += [*self.ids(sentence), END]
        dialogue = list(persona)
        for speaker, text in request.history[-(2 * exchanges - 1) :]:
            dialogue += [ADDED["query" if speaker == "user" else "response"], *self.ids(text), END]
        read = 0
        for n, ids in ((1, persona), (2, dialogue)):
            states = self.bart.model.encoder(torch.tensor([ids]))[0]
            weights = self.head(f"latent_head_m{n}", states[0, 0]).softmax(0)
            read = read + weights @ self.extra[f"memory{n}"]
        return states, read

    @torch.no_grad()
    def decode(self, encoded, ids):
        """After each token from the start token on: log-probabilities, and the decoder's state."""
        embedded = self.bart.model.shared(torch.tensor([[ADDED["response"], *ids]]))
        embedded[0, 0] += encoded[1]
        states = self.bart.model.decoder(
            inputs_embeds=embedded, encoder_hidden_states=encoded[0], use_cache=False
        )[0][0]
        return (self.bart.lm_head(states) + self.bart.final_logits_bias).log_softmax(-1), states

    def weigh(self, encoded, text):
        """A reply's score by the head, and its summed log-probability."""
        ids = self.ids(text)
        logprobs, states = self.decode(encoded, ids)
        total = logprobs[range(len(ids) + 1), [*ids, END]].sum()
        return self.head("classification_head", states[-1]).item(), total.item()
