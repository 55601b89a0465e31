"""Challenges: tasks on which the organiser, and no entry, decides what is measured and ranked."""

from collections.abc import Iterable

from harness.errors import InputError
from harness.options import ScoreOptions
from harness.plugins import registry
from harness.service.options import ChallengeSetup, ServiceConfig
from harness.service.schema import Challenge, Order

_FIXED = ("judge", "sample", "limit", "protocol")


def challenges_of(settings: ServiceConfig) -> dict[str, Challenge]:
    """Return the challenges by task. A hidden test with none has one for each task it sets up."""
    found: dict[str, Challenge] = {}
    for setup in settings.challenges:
        if setup.task in found:
            raise InputError(
                f"[[service.challenges]]: two have the task {setup.task}. "
                "A server holds one challenge for each task."
            )
        found[setup.task] = _declared(setup)
    if found or not settings.hidden_test:
        return found
    for task, given in settings.tasks.items():
        names = given.metrics or registry.TASKS.get(task).metrics
        leading = sorted(names, key=lambda name: -registry.METRICS.get(name).priority)
        first = leading[0] if given.metrics else None  # not every default applies to every entry
        found[task] = Challenge(task=task, title="", metrics=_explained(leading), rank_by=first)
    return found


def require_entry(order: Order, metrics: Iterable[str] | None) -> None:
    """Refuse an order that would be scored otherwise than the organiser has fixed."""
    fixed = list(metrics or registry.TASKS.get(order.task or "").metrics)
    given = order.model_dump(exclude_defaults=True)
    chosen = [name for name in _FIXED if name in given]
    if set(ScoreOptions.parse({"metrics": order.metrics}).metrics or fixed) != set(fixed):
        chosen.append("metrics")
    if chosen:
        raise InputError(
            f"The organiser has fixed how {order.task} is scored ({', '.join(fixed)}). "
            f"Leave out: {', '.join(chosen)}."
        )


def _declared(setup: ChallengeSetup) -> Challenge:
    registry.TASKS.get(setup.task)
    first = setup.rank_by or setup.metrics[0]
    if first not in setup.metrics:
        raise InputError(f"{setup.title} is ranked by {first}, which is not among its metrics.")
    metrics = _explained([first, *setup.metrics])
    if not setup.judge and any(registry.METRICS.get(name).option == "judge" for name in metrics):
        raise InputError(f'{setup.title} has a judged metric, so it needs judge = "ALIAS".')
    return Challenge(
        task=setup.task,
        title=setup.title,
        description=setup.description,
        metrics=metrics,
        rank_by=first,
    )


def _explained(metrics: Iterable[str]) -> dict[str, str]:
    return {name: registry.METRICS.get(name).summary for name in metrics}
