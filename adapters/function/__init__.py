"""A Python function as a model: it takes OpenAI-style messages and returns text."""

from harness.models.names import PYTHON
from harness.provider import Backend, Job, ModelSpec, Provider


def _open(spec: ModelSpec, job: Job) -> Provider:
    from .provider import FunctionModel

    return FunctionModel(spec)


BACKEND = Backend(
    names={f"{PYTHON}FILE:FUNCTION": "A function from messages to text, in a file or a module"},
    claims=lambda name: name.startswith(PYTHON),
    open=_open,
)
