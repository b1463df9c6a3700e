"""Reads `grammar` and `response_format`, in all the forms that clients send."""

import json
from typing import Any

from diglot.adapters.dialects.shared.body import read_json
from diglot.schemas.errors import InvalidRequest
from diglot.schemas.request import Constraint
from diglot.schemas.wire.fields import OutputFormat

_ANY_OBJECT = {"type": "object"}


def read_constraint(form: OutputFormat, name: str, max_nesting: int) -> Constraint | None:
    given = form.value if form.json_schema is None else form.json_schema
    if form.type == "text":
        if given is not None:
            raise InvalidRequest(f"`{name}` of type text takes no schema or value", name)
        return None
    if form.type == "regex":
        if not isinstance(given, str):
            raise InvalidRequest(f"`{name}` of type regex needs the pattern as `value`", name)
        return Constraint("regex", given)
    if given is None and form.type != "json_schema":
        given = _ANY_OBJECT
    if isinstance(given, str):
        given = read_json(given.encode(), max_nesting, within=name)
    schema = _unwrap(given) if form.type == "json_schema" else given
    if not isinstance(schema, dict):
        raise InvalidRequest(
            f"`{name}` needs a JSON schema, as `value` or as `json_schema.schema`", name
        )
    return Constraint("json", json.dumps(schema, ensure_ascii=False, separators=(",", ":")))


def _unwrap(given: Any) -> Any:
    """The schema comes inside {name, schema}, though people also send it bare."""
    if isinstance(given, dict) and ("schema" in given or "name" in given):
        return given.get("schema")
    return given
