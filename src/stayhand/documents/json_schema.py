"""A JSON Schema for editors. It must not underline anything that the loader accepts."""

import ast
import inspect
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from stayhand.documents.shapes import Section

_NULL = {"type": "null"}
_NUMBER = r"^\s*\+?[0-9_.]+([eE][+-]?[0-9]+)?\s*$"
_YES_OR_NO = "^([Yy]([Ee][Ss])?|[Nn][Oo]?|[Oo]([Nn]|[Ff][Ff])|[Tt]([Rr][Uu][Ee])?|[Ff]([Aa][Ll][Ss][Ee])?|[01])$"


def json_schema(model: type[Section]) -> dict[str, Any]:
    return {"$schema": _AsTyped.schema_dialect, **model.model_json_schema(schema_generator=_AsTyped)}


def _descriptions(section: type[Section]) -> dict[str, str]:
    """Its attributes' docstrings. Pydantic can read these itself, but does so at every import."""
    definition: Any = ast.parse(inspect.getsource(section)).body[0]
    return {
        ast.unparse(field.target): inspect.cleandoc(ast.literal_eval(following.value))
        for field, following in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr)
    }


class _AsTyped(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": ["string", "number"]}

    def int_schema(self, schema: Any) -> dict[str, Any]:
        return {**super().int_schema(schema), "type": ["integer", "string"], "pattern": _NUMBER}

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": ["number", "string"], "minimum": 0, "pattern": _NUMBER}

    def bool_schema(self, schema: Any) -> dict[str, Any]:
        return {"anyOf": [{"type": "boolean"}, {"enum": [0, 1]}, {"type": "string", "pattern": _YES_OR_NO}]}

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])  # whether a key may be blank is its section's choice

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])  # defaults are held parsed, not as they are typed

    def model_schema(self, schema: Any) -> dict[str, Any]:
        found, section = super().model_schema(schema), schema["cls"]
        required = found.get("required", [])
        for key, description in _descriptions(section).items():
            found["properties"][key]["description"] = description
        for key, value in found["properties"].items():
            if key not in required and key not in section.never_blank:
                words = {"description": value.pop("description")} if "description" in value else {}
                found["properties"][key] = {**words, "anyOf": [value, _NULL]}
        return found if required else {**found, "type": ["object", "null"]}
