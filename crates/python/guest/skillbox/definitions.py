"""`SKILL_DEFINITION` as Odin reads it: what is optional and wrong is dropped with a warning."""

import json
import re
from typing import Any

from skillbox.errors import Failure

NO_EXECUTE = Failure("invalid_skill", "it has no `execute` function", "Define `async def execute(inp, context)`.")
NO_DEFINITION = Failure(
    "invalid_skill",
    "it has no `SKILL_DEFINITION` dict",
    'Set SKILL_DEFINITION = {"name": ..., "description": ..., "input_schema": {"type": "object", ...}}.',
)

# The host checks these. It must not be kept from one that asks for a safeguard.
_CHECKED = {"name", "description", "input_schema", "config_schema", "sequence", "agents"}
_CHECKED |= {"permissions", "dependencies", "requires_skills"}
_TEXTS = {"author", "homepage", "label", "use_when"}
_APPROVAL = {"requires_approval", "requires_user_approval"}
_VERSION = re.compile(r"(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?")


def tidy(definition: object, warnings: list[str]) -> dict[str, Any]:
    if not isinstance(definition, dict):
        raise NO_DEFINITION
    kept: dict[str, Any] = {}
    for key, value in definition.items():
        if value is None or key == "handoff_to_codex":
            continue
        if key in _APPROVAL:
            kept |= {"requires_user_approval": True} if value else {}
        elif key in _CHECKED or _fits(key, value):
            kept[key] = value
        elif key in _TEXTS | {"version", "tags"}:
            form = {"version": 'a version like "1.2.0"', "tags": "a list of strings"}.get(key, "a string")
            warnings.append(f"`{key}` is ignored, since it is not {form}")
        else:
            warnings.append(f"the key `{str(key)[:50]}` of SKILL_DEFINITION is unknown, and ignored")
    return kept


def as_json(value: object) -> str:
    try:
        return json.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        hint = "Use only dicts, lists, strings, finite numbers, booleans and None."
        raise Failure("invalid_skill", f"`SKILL_DEFINITION` is not JSON: {error}", hint) from None


def _fits(key: object, value: object) -> bool:
    if key == "version":
        return isinstance(value, str) and bool(_VERSION.fullmatch(value))
    if key == "tags":
        return isinstance(value, list | tuple) and all(isinstance(tag, str) for tag in value)
    return key in _TEXTS and isinstance(value, str)
