"""The JSON Schema of registry files. `codegen/registry.schema.json` is a copy of it."""

from __future__ import annotations

import json
from typing import Any

from .keys import AMP_LISTS, CHILDREN, KEYS, OPERATORS, RULE

Schema = dict[str, Any]


def _array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


_TEXT_OR_NULL = {"type": ["string", "null"]}
_DEFINITIONS: dict[str, Schema] = {
    "anything": {},
    "text": {"type": "string"},
    "number": {"type": ["string", "number"]},
    "name": {"type": "string", "pattern": "^[A-Za-z_][A-Za-z0-9_]*$"},
    "list": {"anyOf": [_TEXT_OR_NULL, _array(_ref("text"))]},
    "params": {"anyOf": [_TEXT_OR_NULL, _array({"type": ["string", "number", "boolean"]})]},
    "groups": {"anyOf": [_TEXT_OR_NULL, _array(_ref("list"))]},
    "operator": {"enum": list(OPERATORS)},
    "amp": {"enum": list(AMP_LISTS)},
    "python": {"type": ["string", "object"], "additionalProperties": _ref("text")},
    "samples": {"type": ["array", "object", "null"], "items": {"type": "object"}},
}


def _mapping(parent: str) -> Schema:
    properties = {name: _value(path) for name, path in CHILDREN[parent].items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _value(path: str) -> Schema:
    key = KEYS[path]
    forms = [_ref(key.form.schema)] if key.form else [_mapping(path)]
    if path == RULE:
        forms.append(_ref("name"))
    if path == "amp":
        forms.append(_ref("amp"))
    if path.rpartition(".")[2] not in ("op", "backward_op", "forward", "func"):
        forms.append({"type": "null"})
    return {"description": key.help, "anyOf": forms}


def schema_text() -> str:
    named = [{"required": ["op", "args", "output"]}, {"required": ["backward_op", "forward"]}]
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "gradsmith registry, format version 1",
        "type": ["array", "null"],
        "items": {**_mapping(""), "oneOf": named},
        "definitions": _DEFINITIONS,
    }
    return json.dumps(schema, indent=2) + "\n"
