"""Plain, unbatched answers to hold the engine against, and dialogue-shaped inputs."""

import random

import torch

from harness.adapters.engine import Continuation, GenerationRequest, Sampler, SamplingParams, tokens
from tests.tiny import VOCABULARY


def ids(rng, low, high):
    return [rng.randrange(5, VOCABULARY) for _ in range(rng.randint(low, high))]


def dialogue_prompts(seed=0, dialogues=3, rounds=4):
    """Prompts that extend one another, under a preamble that all dialogues share."""
    rng, prompts = random.Random(seed), []
    preamble = ids(rng, 4, 4)
    for _ in range(dialogues):
        prompt = preamble + ids(rng, 10, 40)
        for _ in range(rng.randint(1, rounds)):
            prompt = prompt + ids(rng, 3, 20)
            prompts.append(GenerationRequest(tokens(prompt), rng.getrandbits(64)))
    return prompts


def candidates(prompts, seed=0, count=3):
    rng = random.Random(seed)
    return [
        Continuation(tokens(prompt.tokens.tolist() + ids(rng, 1, 8)), len(prompt.tokens))
        for prompt in prompts
        for _ in range(count)
    ]


def settings(max_new_tokens=8, **sampling):
    """About one token in seven ends a reply, so replies finish at different steps."""
    return SamplingParams(max_new_tokens, Sampler(**sampling), lambda reply: reply[-1] % 7 == 0)


@torch.inference_mode()
def plain_logprob(model, item):
    row = torch.tensor(item.tokens.tolist(), device=model.device)
    logprobs = model(row[None, :-1], use_cache=False).logits[0].float().log_softmax(-1)
    return logprobs.gather(1, row[1:, None])[item.start - 1 :].sum().item()


@torch.inference_mode()
def plain_greedy(model, prompt, generation):
    reply = []
    while not (reply and generation.is_over(reply)):
        row = torch.tensor([prompt.tokens.tolist() + reply], device=model.device)
        reply.append(model(row, use_cache=False).logits[0, -1].argmax().item())
    return reply


def in_order(results):
    pairs = sorted(results)
    assert [index for index, _ in pairs] == list(range(len(pairs)))
    return [result for _, result in pairs]
