"""Text templates that users can replace, such as instructions."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from harness.data.files import canonical, read_text
from harness.dialogue import Dialogue
from harness.errors import InputError

Render = Callable[[Mapping[str, object]], str]

_SUFFIXES = {"jinja", "jinja2", "j2"}
_TAG = re.compile(r"\{[{%]([^{}]*)")
_QUOTED = re.compile(r"\"[^\"]*\"|'[^']*'")
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")
_SHEET_USER = re.compile(r"\{\{user\}\}", re.IGNORECASE)
_SINGLE_BRACES = re.compile(r"\{(\w+)(?:\.[\w.]*)?\}")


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


def load_template(path: Path, known: Collection[str] = ()) -> Render:
    """The function that gives a file's text for some fields.

    The file is a Jinja template if it is named as one or uses a field. Otherwise it is plain text,
    whose braces mean nothing. `known` names the fields that only some calls will have.
    """
    source = read_template(path)
    named = bool(_SUFFIXES.intersection(path.name.lower().split(".")[1:]))
    template = _compile(source, path, "") if named else None
    single = [] if "{{" in source else _SINGLE_BRACES.findall(source.replace("{user}", ""))

    @cache
    def renderer(names: tuple[str, ...]) -> Render:
        if slip := next((name for name in single if name in names), None):
            raise InputError(f"{path}: a field takes two braces, as in {{{{ {slip} }}}}.")
        if template:
            return template
        if used := _field_in(source, [*names, *known]):
            return compiled(used)
        return lambda _: source.strip()

    @cache
    def compiled(used: str) -> Render:
        why = f" It is read as a template because it has {used!r} in braces."
        return _compile(source, path, why)

    return lambda fields: renderer(tuple(fields))(fields)


def wording(path: Path, dialogues: Iterable[Dialogue]) -> object:
    """What a signature has to cover of a template: its source, and the extra fields that it shows.

    The dialogues' hashes leave those fields out, so a stored result would outlive a change to them.
    """
    source = read_template(path)
    names = _names_in(source)
    shown = [{name: d.extras[name] for name in names if name in d.extras} for d in dialogues]
    return [source, shown] if any(shown) else source


def _names_in(source: str) -> list[str]:
    """The names in a text's Jinja tags, among them every field that it uses."""
    tags = (_QUOTED.sub("", tag) for tag in _TAG.findall(source))
    return list(dict.fromkeys(name for tag in tags for name in _NAME.findall(tag)))


def _field_in(source: str, fields: Collection[str]) -> str | None:
    """A name in the text's tags that is a field, or a slip for one and so worth an error."""
    # Character sheets write {{user}} for whoever is chatting, and never mean LIGHT's field.
    names = _names_in(_SHEET_USER.sub("", source))
    close = (n for n in names if n in fields or get_close_matches(n.lower(), fields, 1, 0.85))
    return next(close, None)


def _compile(source: str, path: Path, why: str) -> Render:
    """A Jinja template, in a sandbox. Values are only ever inserted, never evaluated."""
    import jinja2
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_as_lines
    )
    try:
        template = environment.from_string(source)
    except jinja2.TemplateSyntaxError as error:
        problem = str(error.message).removesuffix(".")
        raise InputError(f"{path}, line {error.lineno}: {problem}.{why}") from None
    except RecursionError, SyntaxError:
        raise InputError(f"{path}: the template is nested too deeply.{why}") from None

    def render(fields: Mapping[str, object]) -> str:
        try:
            return template.render(fields).strip()
        except RecursionError:
            raise InputError(f"{path}: the template or a field is nested too deeply.") from None
        except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError) as error:
            problem = str(error).removesuffix(".")
            listed = ", ".join(fields)
            raise InputError(f"{path}: {problem}. The fields are: {listed}.{why}") from None

    return render


def _as_lines(value: object) -> object:
    """A list of texts as lines, so that `{{ persona }}` does not show Python's spelling."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(value)
    return value
