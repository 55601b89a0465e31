"""The upload form and the API's reference page. Neither loads anything from another site."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from harness.report.page import render_page

_TEMPLATE = Path(__file__).parent / "assets" / "service.html"

router = APIRouter(include_in_schema=False)

Schema = dict[str, Any]


@router.get("/")
def form() -> HTMLResponse:
    return _page(["form"], page="form")


@router.get("/docs")
def reference(request: Request) -> HTMLResponse:
    api = request.app.openapi()
    schemas = api["components"]["schemas"]
    operations = [
        {
            "route": f"{method.upper()} {path}",
            "description": operation["description"],
            "inputs": list(_inputs(operation, schemas)),
            "responses": [
                (status, [_kind(c["schema"]) if c.get("schema") else m for m, c in _content(found)])
                for status, found in sorted(operation["responses"].items())
            ],
        }
        for path, methods in api["paths"].items()
        for method, operation in methods.items()
    ]
    types = {name: list(_fields(schema, "")) for name, schema in schemas.items()}
    return _page([], page="reference", summary=api["info"]["summary"], api=operations, types=types)


def _page(scripts: list[str], **fields: object) -> HTMLResponse:
    return HTMLResponse(
        render_page(_TEMPLATE, scripts, **fields), headers={"X-Frame-Options": "DENY"}
    )


def _inputs(operation: Schema, schemas: dict[str, Schema]) -> Iterator[tuple[str, ...]]:
    for given in operation.get("parameters", ()):
        place = given["in"] + ", required" * given["required"]
        yield given["name"], _kind(given["schema"]), place, given.get("description", "")
    for media, body in _content(operation.get("requestBody", {})):
        yield from _fields(schemas[_kind(body["schema"])], "JSON" if "json" in media else "form")


def _fields(schema: Schema, place: str) -> Iterator[tuple[str, ...]]:
    fields, required = schema.get("properties", {}), schema.get("required", ())
    for name in dict.fromkeys([*required, *fields]):
        field, notes = fields[name], [place, "required" * (name in required)]
        yield name, _kind(field), ", ".join(filter(None, notes)), field.get("description", "")


def _content(part: Schema) -> list[tuple[str, Schema]]:
    return list(part.get("content", {}).items())


def _kind(schema: Schema) -> str:
    match schema:
        case {"$ref": str(target)}:
            return target.rpartition("/")[2]
        case {"anyOf": options}:
            return " or ".join(_kind(option) for option in options if option != {"type": "null"})
        case {"enum": values}:
            return " | ".join(values)
        case {"items": dict(item)}:
            return f"list of {_kind(item)}"
        case {"additionalProperties": dict(item)}:
            return f"map of {_kind(item)}"
        case {"contentMediaType": _}:
            return "file"
    return str(schema.get("const") or schema.get("type", "any"))
