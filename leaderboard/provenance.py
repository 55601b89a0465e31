"""How a row's runs were made, and the commands that repeat its figures."""

import os
import shlex
from collections.abc import Iterator

from harness.comparison.seeds import Seeds
from harness.comparison.series import served_names
from harness.metric import Metric
from harness.options import DeviceOptions, ScoringOptions, shell_command
from harness.plugins import registry
from harness.plugins.options import with_plugins
from harness.store.reader import Run

from .entries import Entry, Member
from .privacy import redacted

Options = dict[str, object]


def describe(entry: Entry) -> str:
    """Describe an entry's decoding and seeds in a few words."""
    if entry.references:
        return "the reference replies"
    if len(entry.members) == 1:
        return _decoding(entry.run)
    trainings = len({Seeds.of(member.run).training for member in entry.members})
    kind = "training seeds" if trainings == len(entry.members) else "seeds"
    return f"{_decoding(entry.run, seed=False)}, {len(entry.members)} {kind}"


def _decoding(run: Run, seed: bool = True) -> str:
    """For a remote model, this is what its server took."""
    asked = run.manifest.run.decoding
    if asked is None:
        return "replies made elsewhere"
    if (usage := run.results.usage.get("model")) and usage.sent:
        sent = [{k: v for k, v in found.items() if seed or k != "seed"} for found in usage.sent]
        return "; ".join(map(_inline, redacted(sent)))
    if not asked.temperature:
        beams = run.manifest.run.identity.settings.get("beams")
        return f"{f'{beams} beams' if beams else 'greedy'}, {asked.max_new_tokens} tokens"
    sampling = f"T {asked.temperature:g}, top-p {asked.top_p:g}, top-k {asked.top_k}"
    return f"{sampling}, {asked.max_new_tokens} tokens" + (f", seed {asked.seed}" if seed else "")


def facts(entry: Entry) -> dict[str, str]:
    """List how an entry's runs were made. What differs between seeds has a line for each."""
    every = [(member.seed, _facts(member)) for member in entry.members]
    merged = {}
    for name in dict.fromkeys(name for _, found in every for name in found):
        lines = [f"{seed}: {found[name]}" for seed, found in every if name in found]
        same = len({found.get(name) for _, found in every}) == 1
        merged[name] = every[0][1][name] if same else "\n".join(lines)
    return merged


def _facts(member: Member) -> dict[str, str]:
    """Where a service keeps or reaches a model is left out."""
    run = member.run
    manifest, results, key = run.manifest, run.results, run.manifest.run
    found = {
        "created": f"{manifest.created:%Y-%m-%d %H:%M} UTC",
        "data": f"{', '.join(redacted(manifest.data.files))}: {results.dialogues:,} of "
        f"{manifest.data.available:,} dialogues, {results.origin}",
        "hash of dialogues": key.dialogues,
        "hash of instructions": key.instructions,
        f"hash of {'weights' if key.decoding else 'replies'}": key.identity.weights
        or "none: a remote model may change behind its name",
        "decoding": _decoding(run),
        "simulated user": key.simulator and redacted(key.simulator.signature),
        **redacted({} if member.submitted else {**key.identity.settings, **manifest.provider}),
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
    if not member.submitted and any(r.options is None for r in results.metrics.values()):
        found["command"] = "the run's first. The options of a later scoring were not recorded"
    return {name: _inline(value) for name, value in found.items() if value is not None}


def commands(entry: Entry) -> str:
    """Return the commands that repeat an entry's figures, one on each line."""
    lines = ([m.submitted] if m.submitted else _commands(m.run) for m in entry.members)
    return "\n".join(line for own in lines for line in own)


def _commands(run: Run) -> Iterator[str]:
    scoring = with_plugins(ScoringOptions).model_fields
    made: Options = {k: v for k, v in run.manifest.options.items() if k not in scoring}
    task, argument = run.manifest.run.task, None
    if "lm-eval" in made:  # lm-eval's own arguments are not stored, but the answers are
        verb, argument, made = "score", os.path.relpath(run.path), {}
    elif task == "character" and "data" in made and "predictions" not in made:
        verb, argument = "audit", str(made.pop("data"))
    else:
        live = "simulate" if run.manifest.run.simulator else "run"
        verb, made = live if "model" in made else "score", {"task": task, **made}
    start = f"{verb} {shlex.quote(redacted(argument))}" if argument else verb
    for metrics, options in _scorings(run):
        every = made | options | {"metrics": metrics}
        shown = {k: value if k == "name" else redacted(value, k) for k, value in every.items()}
        yield shell_command(verb, shown).replace(verb, start, 1)


def _scorings(run: Run) -> list[tuple[list[str], Options]]:
    """The run's metrics with the options of their latest scoring, in the fewest groups.

    A metric shares a command with others unless they disagree on an option that matters to it.
    """
    known, names = registry.METRICS.all(), with_plugins(ScoringOptions).model_fields
    shared = set(names) - {"metrics"} - {name for m in known.values() for name in _own_options(m)}
    # A later `score` has no use for the model's own precision, but a repeat of the run has.
    of_model = {k: v for k, v in run.manifest.options.items() if k in DeviceOptions.model_fields}
    groups: list[tuple[list[str], Options]] = []
    for name, result in run.results.metrics.items():
        if name not in known:
            continue
        given = run.manifest.options if result.options is None else result.options | of_model
        own = _own_options(known[name])
        # Other metrics can ask the judge too. One that did has to again, and one that could have
        # and did not has to go without.
        asked = "judge" in result.signature or name in run.results.usage
        if asked or (known[name].about_character and "judge" not in given):
            own.add("judge")
        needs: Options = {option: given.get(option) for option in sorted(shared | own)}
        fits = (g for g in groups if all(g[1].get(k, v) == v for k, v in needs.items()))
        if (home := next(fits, None)) is None:
            groups.append(home := ([], {}))
        home[0].append(name)
        home[1].update(needs)
    return groups


def _own_options(metric: Metric) -> set[str]:
    names = set(metric.options.model_fields if metric.options else ())
    names |= {"judge", "rubric"} if metric.option == "judge" else {metric.option or ""}
    return names - {""}


def _inline(value: object) -> str:
    if isinstance(value, dict):
        pairs = ((name, _inline(item), isinstance(item, dict)) for name, item in value.items())
        return ", ".join(f"{k} ({v})" if nested else f"{k} {v}" for k, v, nested in pairs)
    return str(value)
