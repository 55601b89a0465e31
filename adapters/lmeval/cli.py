"""`harness lm-eval`: lm-eval's own command line, with our tasks and our engine added."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from harness.cli.flags import passes_on_unknown_flags
from harness.errors import HarnessError, InputError, RunError
from harness.plugins import registry

from . import require_lm_eval
from .options import TaskOptions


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
    from .task import COMMAND_LINE

    COMMAND_LINE.set(options.given())
    with TemporaryDirectory() as folder:
        _write_tasks(Path(folder))
        _hand_over(arguments, folder)


def _write_tasks(folder: Path) -> None:
    """lm-eval finds tasks only as files. These are made each time, so they include plugins'."""
    from .task import PREFIX, ListedTask

    for number, name in enumerate(registry.TASKS.names()):
        lines = [
            f"task: {json.dumps(PREFIX + name)}",
            f"class: !function {ListedTask.__module__}.{ListedTask.__name__}",
            f"harness_task: {json.dumps(name)}",
        ]
        (folder / f"{number}.yaml").write_text("\n".join(lines), encoding="utf-8")


def _hand_over(arguments: list[str], tasks: str) -> None:
    from lm_eval._cli import HarnessCLI
    from lm_eval.config.evaluate_config import EvaluatorConfig
    from lm_eval.utils import setup_logging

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
