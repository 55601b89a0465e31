"""Text templates that users can replace, such as instructions."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from harness.data.files import canonical, read_text
from harness.errors import InputError


def read_template(path: Path, exact: bool = False) -> str:
    """A template's source, without the unseen differences that editors and pasting leave.

    A chat template's spaces are tokens, so with `exact` only those after a block tag go.
    """
    source = canonical(read_text(path))
    if not source.strip():
        raise InputError(f"{path} is empty.")
    if exact:
        source = re.sub(r"(?<=%\})[ \t]+$", "", source, flags=re.MULTILINE)
        return source.rstrip() + "\n" if source.rstrip().endswith(("%}", "}}")) else source
    lines = source.replace("\xa0", " ").rstrip().split("\n")
    return "".join(line.rstrip() + "\n" for line in lines)


def load_template(path: Path) -> Callable[[Mapping[str, object]], str]:
    """Compile a Jinja file, in a sandbox. Values are only ever inserted, never evaluated."""
    import jinja2
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_as_lines
    )
    source = read_template(path)
    single = [] if "{{" in source else re.findall(r"\{(\w+)[\w.]*\}", source)
    try:
        template = environment.from_string(source)
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.message}") from None

    def render(fields: Mapping[str, object]) -> str:
        if slip := next((name for name in single if name in fields), None):
            raise InputError(f"{path}: a field takes two braces, as in {{{{ {slip} }}}}.")
        try:
            return template.render(fields).strip()
        except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError) as error:
            raise InputError(f"{path}: {error}. The fields are: {', '.join(fields)}.") from None

    return render


def _as_lines(value: object) -> object:
    """`{{ persona }}` gives its sentences, and not Python's spelling of a list."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(value)
    return value
