"""HTML pages that hold their data, styles and script, and ask the network for nothing."""

import base64
import hashlib
from collections.abc import Iterable
from pathlib import Path

from pydantic_core import to_json

from harness.data.files import read_text

_ASSETS = Path(__file__).parent / "assets"


def to_script(value: object) -> str:
    """Return JSON for a script element. Without `<`, it cannot close that or open a comment."""
    return to_json(value).decode().replace("<", "\\u003c")


def render_page(
    template: Path, scripts: Iterable[str], *, connect: bool = False, **fields: object
) -> str:
    """Render a template that extends `page.html`, after the shared styles and DOM helper.

    Its own style sheet has the template's name, and lies beside it, as its scripts do. Only with
    `connect` may the page send requests, and then only to the server that it came from.
    """
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    style = "".join(map(read_text, [_ASSETS / "page.css", template.with_suffix(".css")]))
    files = [_ASSETS / "dom.js", *(template.with_name(f"{name}.js") for name in scripts)]
    script = "\n".join(map(read_text, files))
    # Scripts build the page from text nodes. The policy is a second line of defence.
    policy = "default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; "
    policy += f"style-src {_digest(style)}; script-src {_digest(script)}"
    if connect:
        policy += "; connect-src 'self'"
    loader = FileSystemLoader([template.parent, _ASSETS])
    jinja = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    page = jinja.get_template(template.name)
    return page.render(style=style, script=script, policy=policy, **fields)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
