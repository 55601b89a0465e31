"""Prints a finished run, or what one would take."""

import json
from collections.abc import Mapping

from harness.cli.console import say, show, show_table
from harness.errors import RunError
from harness.metric import Metric
from harness.plugins import registry
from harness.provider import Usage
from harness.stats.estimate import Summary
from harness.stats.formatting import format_drift, format_interval, format_value, label
from harness.store.reader import Run, particulars
from harness.store.results import MIN_COVERAGE, Results
from harness.task import ORIGINS

_ROUNDS_SHOWN = 10


def report(run: Run, as_json: bool) -> None:
    hint = f" To try those turns again, repeat the command that scored them with --out {run.path}"
    report_results(run.results, as_json, *particulars(run), run.path, hint, run.reused)


def report_results(
    results: Results,
    as_json: bool,
    rounds: Mapping[int, int],
    failure: str | None,
    place: object,
    hint: str = "",
    reused: Mapping[str, Usage] | None = None,
) -> None:
    """For a run here or on a service. `hint` says how to complete an incomplete one."""
    if as_json:
        print(results.model_dump_json(indent=2, ensure_ascii=True))
    else:
        _show_tables(results, rounds)
    if results.truncated:
        say(
            f"{results.truncated} turns had part of their prompt cut, "
            "to fit the model's window or the protocol's caps.",
            "yellow",
        )
    if results.cut_short:
        say(f"{results.cut_short} replies ran into the token limit.", "dim")
    if results.unanswered:
        lost = f"{results.unanswered} turns got no reply"
        if results.user:
            lost = f"{results.incomplete_dialogues} dialogues are incomplete, and {lost}"
        say(f"{lost}." + f" The first: {failure}" * bool(failure), "yellow")
    for name, usage in results.usage.items():
        say_usage(name, usage, (reused or {}).get(name))
    for note in results.interval_notes:
        say(note, "dim")
    for old in results.replaced:
        say(
            f"An earlier result of {old.metric} is kept under `replaced` in results.json: "
            f"{old.signature}",
            "dim",
        )
    say(f"Saved in {place}", "dim")
    if not results.complete:
        thin = [name for name, found in results.metrics.items() if found.coverage < MIN_COVERAGE]
        raise RunError(
            f"The run is incomplete: {', '.join(thin)} scored under {MIN_COVERAGE:.0%} of turns."
            + (hint if results.usage or results.unanswered else "")  # a local scorer would repeat
        )


def report_usage_estimate(usage: dict[str, Usage], as_json: bool) -> None:
    if as_json:
        counts = {"requests", "prompt_tokens", "completion_tokens"}
        print(json.dumps({n: u.model_dump(include=counts) for n, u in usage.items()}, indent=2))
    elif usage:
        rows = [
            [
                name,
                f"{u.requests:,}",
                f"about {u.prompt_tokens:,}",
                f"up to {u.completion_tokens:,}",
            ]
            for name, u in usage.items()
        ]
        show_table(["For", "Requests", "Prompt tokens", "Completion tokens"], rows, numbers=3)
        say("Nothing was sent. Retries and a model's hidden reasoning would come on top.", "dim")
    else:
        show("This run uses no API model, so it would send no requests.")


def say_usage(name: str, usage: Usage, reused: Usage | None = None) -> None:
    """`reused` is the part of `usage` that an earlier command had stored."""
    old = reused or Usage()
    if old.requests:
        say(f"Reused the {name}'s stored answers to {old.requests:,} earlier requests.", "dim")
    if requests := usage.requests - old.requests:
        message = (
            f"The {name} answered {requests:,} requests, of "
            f"{usage.prompt_tokens - old.prompt_tokens:,} prompt and "
            f"{usage.completion_tokens - old.completion_tokens:,} completion tokens."
        )
        if uncounted := usage.uncounted - old.uncounted:
            message += f" The server gave no counts for {uncounted:,}."
        say(message, "dim")
    if len(usage.served) > 1:
        say(f"The {name} changed during this run: {', '.join(usage.served)}.", "yellow")


def _show_tables(results: Results, turns: Mapping[int, int]) -> None:
    known = registry.METRICS.all()  # an earlier command or a service may have had more plugins
    metrics = {name: known[name] for name in results.metrics if name in known}
    partner = f", with {results.user} as the user" if results.user else ""
    show(f"{results.model} on {results.task}{partner}", "bold")
    counts = {"dialogue": results.dialogues, "turn": results.turns}
    size = ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
    show(f"{size}: {ORIGINS[results.origin]}\n")
    rows = []
    for name, metric in metrics.items():
        found = results.metrics[name]
        rows.append(_row(label(name, metric), found, metric))
        if found.unscored or metric.option:
            rows[-1][-1] += f" ({found.coverage:.1%} scored)"
        for part, summary in found.parts.items():
            own = metric.part(part)
            rows.append(_row(f"  {part if own is metric else label(part, own)}", summary, own))
    show_table(["Metric", "Value", "95% interval", "Drift a round", "Turns"], rows, numbers=4)
    if strangers := [name for name in results.metrics if name not in known]:
        say(f"Not installed here, so shown only by --json: {', '.join(strangers)}.", "yellow")

    curves = {name: {p.round: p for p in results.metrics[name].by_round} for name in metrics}
    rounds = sorted({number for curve in curves.values() for number in curve})
    if not rounds:
        return
    rows = [
        [
            str(number),
            f"{turns[number]:,}",
            *(
                format_value(curve[number].value if number in curve else None, metrics[name])
                for name, curve in curves.items()
            ),
        ]
        for number in rounds[:_ROUNDS_SHOWN]
    ]
    show("")
    show_table(["Round", "Turns", *metrics], rows, numbers=len(metrics) + 2)
    if len(rounds) > _ROUNDS_SHOWN:
        show(f"Rounds up to {rounds[-1]} are in results.json.", "dim")


def _row(name: str, summary: Summary, metric: Metric) -> list[str]:
    return [
        name,
        format_value(summary.value, metric),
        format_interval(summary, metric),
        format_drift(summary.drift, metric),
        f"{summary.turns:,}",
    ]
