"""HTML pages that hold their data, styles and script, and ask the network for nothing."""

import base64
import hashlib
from collections.abc import Iterable
from pathlib import Path

from pydantic_core import to_json

from harness.data.files import read_text


def to_script(value: object) -> str:
    """JSON for a script element. Without `<`, no text in it can close that or open a comment."""
    return to_json(value).decode().replace("<", "\\u003c")


def render_page(template: Path, scripts: Iterable[str], **fields: object) -> str:
    """The style sheet has the template's name, and it and the scripts lie beside it."""
    from jinja2 import Environment, StrictUndefined

    style = read_text(template.with_suffix(".css"))
    script = "\n".join(read_text(template.with_name(f"{name}.js")) for name in scripts)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.from_string(read_text(template)).render(
        style=style,
        script=script,
        # Scripts build the page from text nodes. The policy is a second line of defence.
        policy=f"default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; "
        f"style-src {_digest(style)}; script-src {_digest(script)}",
        **fields,
    )


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
