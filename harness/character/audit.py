"""An audit: one run of the `character` task, with a report of where the bot broke character."""

from collections.abc import Mapping
from dataclasses import replace

from harness.character.options import AuditOptions, ConversationOptions
from harness.character.task import TASK, conversations, logged
from harness.errors import InputError
from harness.evaluation.execute import execute
from harness.evaluation.plan import Plan
from harness.evaluation.planner import Planner, StrPath, as_path, with_named_functions
from harness.evaluation.resume import AlreadyFinished
from harness.models.names import Model, model_name
from harness.options import DataOptions, ScoreOptions, SimulationOptions
from harness.plugins.options import with_plugins
from harness.store.reader import Run
from harness.util.progress import Progress, silent


def audit(
    character: StrPath,
    model: Model | None = None,
    *,
    progress: Progress = silent,
    **keywords: object,
) -> Run:
    """Test a bot, or the recorded conversations in `logs`, against a character file.

    The run's `violations` say which turn broke which rule, as does `report.html` in its folder.
    """
    plan = plan_audit(character, model, keywords, progress)
    _refuse_stale_replies(plan)
    return execute(plan)


def plan_audit(
    character: StrPath,
    model: Model | None,
    keywords: Mapping[str, object],
    progress: Progress = silent,
    dry_run: bool = False,
) -> Plan:
    """What an audit will do. Every file is read, and any fault in one is raised, before that."""
    options = with_plugins(AuditOptions).parse(with_named_functions(keywords))
    given = options.given() | {"data": as_path(character, "character")}
    data = DataOptions.parse({k: v for k, v in given.items() if k in DataOptions.model_fields})
    own = {key: str(given.pop(key)) for key in ("logs", "rounds") if key in given}
    if dry_run and options.train:
        raise InputError("--dry-run does no work, so it cannot --train.")
    if options.logs:
        _refuse_with_logs(model, options)
        plan = Planner(TASK, given, progress, logged(data, options.logs), dry_run).score_logs()
    elif model is None:
        raise InputError("Name the bot with --model, or its recorded conversations with --logs.")
    elif options.user:
        dataset = conversations(data, options.rounds, players=True)
        given |= {"rounds": options.rounds} if options.rounds else {}
        plan = Planner(TASK, given, progress, dataset, dry_run).simulate(model_name(model))
    elif unused := given.keys() & SimulationOptions.model_fields.keys():
        raise InputError(f"{_flag(min(unused))} is for simulated players: name a --user.")
    else:
        dataset = conversations(data, options.rounds)
        plan = Planner(TASK, given, progress, dataset, dry_run).run(model_name(model))
    return replace(plan, source=plan.source | own)


def _refuse_with_logs(model: Model | None, options: ConversationOptions) -> None:
    usable = {*with_plugins(ScoreOptions).model_fields, "logs"} - {"instructions"}
    live = ["model"] if model else sorted(options.given().keys() - usable)
    if live:
        raise InputError(f"{_flag(live[0])} is for a live bot, and --logs has recorded replies.")


def _refuse_stale_replies(plan: Plan) -> None:
    """A function or an API may have changed since, so its old replies are for a judge alone.

    That is a new judge, or the same one if it left some unread and --metrics asks for them again.
    """
    out, judge = plan.options.out, plan.options.judge
    if not out or plan.provider.identity().weights or not (run := Run(out.expanduser())).finished:
        return
    unread = any(found.details.get("problems") for found in run.results.metrics.values())
    again = unread and plan.options.metrics
    if judge is None or (judge == run.manifest.options.get("judge") and not again):
        raise AlreadyFinished(
            f"{run.path} holds a finished run, and {plan.model} may have changed since. For a new "
            "audit, choose another --out, or leave it out to get a new folder each time.",
            run,
        )


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"
