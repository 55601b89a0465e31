"""As much of vLLM's interface as lm-eval calls, on transformers, a request at a time."""

from types import SimpleNamespace

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

TokensPrompt = dict
LoRARequest = object


class SamplingParams(SimpleNamespace):
    prompt_logprobs = seed = None


def get_tokenizer(name, **_):
    return AutoTokenizer.from_pretrained(name)


class LLM:
    def __init__(self, model, max_model_len, **_):
        self.model, self.tokenizer = (
            AutoModelForCausalLM.from_pretrained(model),
            get_tokenizer(model),
        )
        self.window = max_model_len or self.model.config.max_position_embeddings
        self.llm_engine = SimpleNamespace(model_config=SimpleNamespace(max_model_len=self.window))

    def generate(self, prompts, sampling_params, **_):
        pairs = zip(prompts, sampling_params, strict=True)
        return [self._answer(prompt["prompt_token_ids"], settings) for prompt, settings in pairs]

    @torch.inference_mode()
    def _answer(self, ids, settings):
        assert len(ids) + settings.max_tokens <= self.window
        inputs = torch.tensor([ids])
        if settings.prompt_logprobs:
            rows = self.model(inputs).logits[0].log_softmax(-1)
            found = [{i: row[i].item()} for i, row in zip(ids[1:], rows, strict=False)]
            return SimpleNamespace(prompt_logprobs=[None, *found])
        if settings.seed is not None:
            assert -(2**63) <= settings.seed < 2**63
            torch.manual_seed(settings.seed)
        output = self.model.generate(
            inputs,
            max_new_tokens=settings.max_tokens,
            do_sample=settings.temperature > 0,
            eos_token_id=settings.stop_token_ids,
        )
        text = self.tokenizer.decode(output[0, len(ids) :])
        return SimpleNamespace(outputs=[SimpleNamespace(text=text)])
