"""Local models from Hugging Face: a Hub id, a folder, or one of the papers' bases by alias."""

import re

from harness.data.files import is_on_disk
from harness.provider import Backend, Job, ModelSpec, Provider
from harness.util.imports import collection_paused

ALIASES = {
    "llama": ModelSpec(model="yahma/llama-7b-hf", template="plain"),
    "vicuna": ModelSpec(model="lmsys/vicuna-7b-v1.3", template="vicuna"),
    "llama2-chat": ModelSpec(model="meta-llama/Llama-2-7b-chat-hf"),
    "smollm2": ModelSpec(model="HuggingFaceTB/SmolLM2-135M-Instruct"),
}


def _claims(name: str) -> bool:
    return not re.match(r"[\w-]{2,}:", name) or is_on_disk(name)


def _open(spec: ModelSpec, job: Job) -> Provider:
    with collection_paused():
        from .provider import LocalModel

    return LocalModel(spec)


BACKEND = Backend(
    names={
        "ORG/NAME": "A language model on the Hugging Face Hub",
        "FOLDER": "A language model that transformers saved",
    },
    claims=_claims,
    open=_open,
    local=True,
    aliases=ALIASES,
    fallback=True,
)
