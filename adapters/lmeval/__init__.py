"""lm-eval, both ways: its models as providers here, and our tasks and engine inside it."""

import re
from importlib.util import find_spec

from harness.errors import InputError
from harness.provider import Backend, Job, ModelSpec, Provider

# A slip in the prefix must not lead to "Unknown model", which would repeat a key in the arguments.
PREFIX = re.compile(r"lm[-_]?eval[:,]", re.IGNORECASE)


def require_lm_eval() -> None:
    if not find_spec("lm_eval"):
        raise InputError("This needs lm-eval: pip install 'dialogue-harness[lm-eval]'")


def _open(spec: ModelSpec, job: Job) -> Provider:
    require_lm_eval()
    from .provider import open_provider

    return open_provider(spec, job)


BACKEND = Backend(
    names={"lm-eval:KIND,ARGS": "One of lm-eval's models, as in lm-eval:vllm,pretrained=ORG/NAME"},
    claims=lambda name: bool(PREFIX.match(name)),
    open=_open,
)
