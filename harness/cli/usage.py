"""Prints what API models were asked, or would be asked, and what that costs."""

import json

from harness.cli.console import say, show, show_table
from harness.provider import Usage
from harness.util.text import counted

_FEWER, _MORE = 0.75, 1.35
"""How far a tokenizer's count of a prompt may be from the estimate, at 3 to 5 bytes a token."""
_NOT_KNOWN = "not known"


def report_usage_estimate(usage: dict[str, Usage], as_json: bool) -> None:
    if as_json:
        print(json.dumps({name: _estimate(each) for name, each in usage.items()}, indent=2))
    elif usage:
        total = Usage.total(usage.values())
        rows = [[name, *_cells(each)] for name, each in usage.items()]
        if len(usage) > 1 and all(each.cost for each in usage.values()):
            rows.append(["total", *_cells(total)])
        columns = ["For", "Requests", "Prompt tokens", "Completion tokens", "Cost"]
        width = len(columns) if total.cost else len(columns) - 1
        show_table(columns[:width], [row[:width] for row in rows], numbers=width - 1)
        say(
            "Nothing was sent. Retries and a model's hidden reasoning would come on top, and a "
            "judge's cached answers would come off.",
            "dim",
        )
    else:
        show("This run uses no API model, so it would send no requests.")


def say_usage(name: str, usage: Usage, reused: Usage | None = None) -> None:
    """Report an API model's usage, of which an earlier command had stored the part `reused`."""
    old = reused or Usage()
    name = name if name in ("model", "simulator", "judge") else f"{name} judge"
    if earlier := old.requests + old.reused:
        say(f"Reused the {name}'s stored answers to {earlier:,} earlier requests.", "dim")
    if cached := usage.reused - old.reused:
        say(f"Reused {counted(cached, 'answer')} that the {name} gave in other runs.", "dim")
    if requests := usage.requests - old.requests:
        message = f"The {name} answered {counted(requests, 'request')}"
        if (uncounted := usage.uncounted - old.uncounted) < requests:
            message += (
                f", of {usage.prompt_tokens - old.prompt_tokens:,} prompt and "
                f"{usage.completion_tokens - old.completion_tokens:,} completion tokens"
            )
            if uncounted:
                message += f". The server gave no counts for {uncounted:,}"
        if (cost := usage.cost - old.cost) > 0:
            message += f". That cost {_money(cost)}"
        if failed := usage.failed - old.failed:
            message += f". Another {failed:,} were refused or failed"
        say(f"{message}.", "dim")
    if len(usage.served) > 1:
        say(f"The {name} changed during this run: {', '.join(usage.served)}.", "yellow")


def _estimate(usage: Usage) -> dict[str, object]:
    figures = usage.model_dump(include={"requests", "prompt_tokens", "completion_tokens"})
    figures["prompt_tokens_range"] = _token_range(usage)
    return figures | ({"cost_range": _cost_range(usage)} if usage.cost else {})


def _cells(usage: Usage) -> list[str]:
    if usage.uncounted:
        return [f"{usage.requests:,}", _NOT_KNOWN, _NOT_KNOWN, _NOT_KNOWN]
    return [
        f"{usage.requests:,}",
        "about {:,} to {:,}".format(*_token_range(usage)),
        f"up to {usage.completion_tokens:,}",
        " to ".join(map(_money, _cost_range(usage))) if usage.cost else "-",
    ]


def _token_range(usage: Usage) -> tuple[int, int]:
    return round(_FEWER * usage.prompt_tokens), round(_MORE * usage.prompt_tokens)


def _cost_range(usage: Usage) -> tuple[float, float]:
    """From few prompt tokens and no reply, to many and every reply at its limit."""
    return _FEWER * usage.prompt_cost, usage.cost + (_MORE - 1) * usage.prompt_cost


def _money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 0.1 else f"{amount:.4f}"
