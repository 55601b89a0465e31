"""Prints what API models were asked, or would be asked, and what that costs."""

import json

from harness.cli.console import say, show, show_table
from harness.provider import Usage


def report_usage_estimate(usage: dict[str, Usage], as_json: bool) -> None:
    if as_json:
        counts = {"requests", "prompt_tokens", "completion_tokens"}
        print(json.dumps({n: u.model_dump(include=counts) for n, u in usage.items()}, indent=2))
    elif usage:
        rows = [
            [n, f"{u.requests:,}", f"about {u.prompt_tokens:,}", f"up to {u.completion_tokens:,}"]
            for n, u in usage.items()
        ]
        show_table(["For", "Requests", "Prompt tokens", "Completion tokens"], rows, numbers=3)
        say("Nothing was sent. Retries and a model's hidden reasoning would come on top.", "dim")
    else:
        show("This run uses no API model, so it would send no requests.")


def say_usage(name: str, usage: Usage, reused: Usage | None = None) -> None:
    """Report an API model's usage, of which an earlier command had stored the part `reused`."""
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
