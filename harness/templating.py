"""Text templates that users can replace, such as instructions."""

from collections.abc import Callable, Mapping
from pathlib import Path

from harness.data.files import read_text
from harness.errors import InputError


def load_template(path: Path) -> Callable[[Mapping[str, object]], str]:
    """Compile a Jinja file, in a sandbox. Values are only ever inserted, never evaluated."""
    import jinja2
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    try:
        template = environment.from_string(read_text(path))
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.message}") from None

    def render(fields: Mapping[str, object]) -> str:
        try:
            return template.render(fields).strip()
        except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError) as error:
            raise InputError(f"{path}: {error}. The fields are: {', '.join(fields)}.") from None

    return render
