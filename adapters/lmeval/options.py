"""The options of `harness run` that our tasks also take inside lm-eval."""

from typing import TYPE_CHECKING, Any

from pydantic import create_model

from harness.options import EvaluationOptions, Settings

_NAMES = """data sample instructions metrics protocol judge rubric concurrency template
context_window temperature top_p top_k max_new_tokens name"""
"""The others describe the model, or are lm-eval's own, as `--limit` and `--seed` are."""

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
