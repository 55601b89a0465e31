"""`harness lm-eval`: lm-eval's own command line, with our tasks and our engine added."""

import json
import sys
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import create_model

from harness.cli.flags import passes_on_unknown_flags
from harness.errors import HarnessError, InputError, RunError
from harness.options import EvaluationOptions, Settings
from harness.plugins import registry

from . import require_lm_eval

PREFIX = "harness_"
COMMAND_LINE: ContextVar[dict[str, Any]] = ContextVar("options")
"""The options for a `ListedTask`. They are not put in its file, as a judge's may hold a key."""

_NAMES = """data sample instructions metrics protocol judge rubric concurrency template
context_window temperature top_p top_k max_new_tokens name"""
"""The options of `harness run` that are neither the model's nor lm-eval's own, as `--seed` is."""

if TYPE_CHECKING:
    TaskOptions = Settings
else:
    _fields: dict[str, Any] = {
        name: EvaluationOptions.model_fields[name] for name in _NAMES.split()
    }
    TaskOptions = create_model(
        "TaskOptions",
        __base__=Settings,
        __doc__="For the harness_* tasks, as in harness run",
        **{name: (field.annotation, field) for name, field in _fields.items()},
    )
    TaskOptions.open_to = frozenset({"task", "metric"})


@passes_on_unknown_flags
def lm_eval(
    options: TaskOptions,
    arguments: Annotated[
        list[str] | None, typer.Argument(help="lm-eval's own. See: lm-eval run --help")
    ] = None,
) -> None:
    """Run lm-eval, with our tasks as harness_TASK and our engine as --model harness."""
    require_lm_eval()
    if not arguments:
        raise InputError(
            "Give lm-eval's arguments, as in: harness lm-eval --model harness --model_args "
            "pretrained=smollm2 --tasks harness_personachat --apply_chat_template --sample"
        )
    COMMAND_LINE.set(options.given())
    with TemporaryDirectory() as folder:
        _write_tasks(Path(folder))
        _hand_over(arguments, folder)


def _write_tasks(folder: Path) -> None:
    """Write a file for each task, plugins' included, since lm-eval finds tasks only as files."""
    for number, name in enumerate(registry.TASKS.names()):
        lines = [
            f"task: {json.dumps(PREFIX + name)}",
            f"class: !function {__package__}.task.ListedTask",
            f"harness_task: {json.dumps(name)}",
        ]
        (folder / f"{number}.yaml").write_text("\n".join(lines), encoding="utf-8")


def _hand_over(arguments: list[str], tasks: str) -> None:
    from lm_eval._cli import HarnessCLI
    from lm_eval.config.evaluate_config import EvaluatorConfig
    from lm_eval.utils import setup_logging

    from . import model  # noqa: F401  (it registers itself with lm-eval)

    setup_logging()
    ours, sys.argv = sys.argv, ["lm-eval", *arguments]  # the only place where it looks
    try:
        parser = HarnessCLI()
        parsed = parser.parse_args()
    finally:
        sys.argv = ours
    try:
        config = getattr(parsed, "config", None)
        stored = EvaluatorConfig.load_yaml_config(config) if config else {}
        own = getattr(parsed, "include_path", None) or stored.get("include_path") or []
        parsed.include_path = [tasks, *([own] if isinstance(own, str) else own)]
        parser.execute(parsed)
    except (ValueError, FileNotFoundError) as error:  # how it refuses bad input
        raise InputError(f"lm-eval: {error}") from error
    except KeyboardInterrupt:
        raise RunError("Interrupted. lm-eval keeps finished work only with --use_cache.") from None
    except HarnessError:
        raise
    except Exception as error:
        raise RunError(f"lm-eval: {type(error).__name__}: {error}") from error
