"""How a run was made, and the command that repeats it."""

from harness.comparison.series import served_names
from harness.options import shell_command
from harness.store.reader import Run

from .privacy import redacted


def decoding(run: Run) -> str:
    """Describe the decoding in a few words. For a remote model, it is what its server took."""
    asked = run.manifest.run.decoding
    if asked is None:
        return "replies made elsewhere"
    if (usage := run.results.usage.get("model")) and usage.sent:
        return "; ".join(_inline(sent) for sent in redacted(usage.sent))
    if not asked.temperature:
        beams = run.manifest.run.identity.settings.get("beams")
        return f"{f'{beams} beams' if beams else 'greedy'}, {asked.max_new_tokens} tokens"
    return (
        f"T {asked.temperature:g}, top-p {asked.top_p:g}, top-k {asked.top_k}, "
        f"{asked.max_new_tokens} tokens, seed {asked.seed}"
    )


def facts(run: Run, setup: bool = True) -> dict[str, str]:
    """List how a run was made. Only with `setup` is it said where the model is kept or reached."""
    manifest, results, key = run.manifest, run.results, run.manifest.run
    found = {
        "created": f"{manifest.created:%Y-%m-%d %H:%M} UTC",
        "data": f"{', '.join(redacted(manifest.data.files))}: {results.dialogues:,} of "
        f"{manifest.data.available:,} dialogues, {results.origin}",
        "hash of dialogues": key.dialogues,
        "hash of instructions": key.instructions,
        f"hash of {'weights' if key.decoding else 'replies'}": key.identity.weights
        or "none: a remote model may change behind its name",
        "decoding": decoding(run),
        "simulated user": key.simulator and redacted(key.simulator.signature),
        **redacted({**key.identity.settings, **manifest.provider} if setup else {}),
        **manifest.versions,
        "turns with history cut": results.truncated or None,
        "replies at the token limit": results.cut_short or None,
        "turns without a reply": results.unanswered or None,
        **{f"signature of {name}": redacted(r.signature) for name, r in results.metrics.items()},
        **{
            f"{name} served as": ", ".join(redacted(served_names(run, name))) or None
            for name in results.metrics
        },
    }
    return {name: _inline(value) for name, value in found.items() if value is not None}


def command(run: Run) -> str:
    """Return the command that repeats a run, with any metrics that were added to it later."""
    options: dict[str, object] = {"task": run.manifest.run.task}
    for name, value in run.manifest.options.items():
        options[name] = value if name == "name" else redacted(value, name)
    options["metrics"] = list(run.results.metrics)
    verb = "simulate" if run.manifest.run.simulator else "run"
    return shell_command("score" if "predictions" in options else verb, options)


def _inline(value: object) -> str:
    if isinstance(value, dict):
        pairs = ((name, _inline(item), isinstance(item, dict)) for name, item in value.items())
        return ", ".join(f"{k} ({v})" if nested else f"{k} {v}" for k, v, nested in pairs)
    return str(value)
