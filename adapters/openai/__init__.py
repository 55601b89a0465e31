"""Models behind OpenAI's API, or behind any server that speaks it."""

from harness.provider import Backend, Job, ModelSpec, Provider

PREFIX = "openai:"


def _open(spec: ModelSpec, job: Job) -> Provider:
    from .provider import ApiModel

    return ApiModel(spec.model.removeprefix(PREFIX).strip(), spec, job)


BACKEND = Backend(
    names={f"{PREFIX}NAME": "A model on OpenAI's API, or on the server at OPENAI_BASE_URL"},
    claims=lambda name: name.startswith(PREFIX),
    open=_open,
)
