"""ParlAI's agents. Its pinned dependencies clash with ours, so it runs in a process of its own."""

from harness.provider import Backend, Job, ModelSpec, Provider

from .world_logs import read_world_log

PREFIX = "parlai:"


def _open(spec: ModelSpec, job: Job) -> Provider:
    from .provider import open_agent

    return open_agent(spec.model.removeprefix(PREFIX), spec, job)


BACKEND = Backend(
    names={f"{PREFIX}AGENT": "A ParlAI agent or model file, run in ParlAI's own environment"},
    claims=lambda name: name.startswith(PREFIX),
    open=_open,
    local=True,
    reply_format=read_world_log,
)
