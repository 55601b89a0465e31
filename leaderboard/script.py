"""JSON for the inside of a script element."""

from pydantic_core import to_json


def to_script(value: object) -> str:
    """Without `<`, no text in it can close the element or open a comment."""
    return to_json(value).decode().replace("<", "\\u003c")
