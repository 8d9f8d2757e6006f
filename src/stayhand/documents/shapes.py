"""Checking a document against its pydantic model."""

from typing import Annotated, Any, ClassVar, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from stayhand.documents.source import Place, Source
from stayhand.model.text import did_you_mean

M = TypeVar("M", bound=BaseModel)

_EXPECTED = {
    "model_type": "expected lines of `key: value` here",
    "dict_type": "expected lines of `key: value` here",
    "list_type": "expected a list here, as in [a, b]",
    "decimal_parsing": "expected a plain number here, as in 1000.50",
    "int_parsing": "expected a whole number here, as in 1000",
    "decimal_type": "expected a plain number here, as in 1000.50",
    "int_from_float": "expected a whole number here, as in 1000",
    "int_type": "expected a whole number here, as in 1000",
    "string_type": "expected one piece of text here; if that is what it is, put it in quotes",
    "bool_parsing": "expected true or false here",
    "bool_type": "expected true or false here",
    "too_short": "this list is empty; put something in it",
    "missing": "this key is required; add it",
}


class Section(BaseModel):
    """A mapping in a document. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)

    never_blank: ClassVar[tuple[str, ...]] = ()
    """Keys whose absence would loosen something. Any other key with nothing after it counts as absent."""

    @model_validator(mode="before")
    @classmethod
    def _skip_blank_keys(cls, data: Any) -> Any:
        if data is None:
            return {}
        if not isinstance(data, dict):
            return data
        for key in cls.never_blank:
            if key in data and data[key] is None:
                raise ValueError(f"`{key}` has nothing after it; give it a value or remove it")
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


def validated(model: type[M], source: Source) -> M:
    try:
        return model(**source.data)
    except ValidationError as error:
        raise source.error([(found["loc"], _explain(model, found)) for found in error.errors()]) from None


def _explain(model: type[BaseModel], found: ErrorDetails) -> str:
    kind, place, context = found["type"], found["loc"], found.get("ctx", {})
    if kind == "extra_forbidden":
        return f"unknown key; {_key_fix(str(place[-1])[:100], _keys_at(model, place[:-1]))}"
    if kind == "literal_error":
        choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"{found['input']!r:.60} is not allowed here; {did_you_mean(str(found['input'])[:100].lower(), choices)}"
    if kind == "value_error":
        return str(context["error"])
    return _EXPECTED.get(kind) or found["msg"][0].lower() + found["msg"][1:]


def _key_fix(key: str, valid: list[str]) -> str:
    if key[:3].isdigit():  # `{worth: 20,000}` is two keys
        return "write numbers without commas, as in 20000.50"
    if ":" in key:
        return "put a space after the colon"
    return did_you_mean(key.lower(), valid)


def _keys_at(model: type[BaseModel], place: Place) -> list[str]:
    steps = iter(place)
    for step in steps:
        annotation: Any = model.model_fields[str(step)].annotation
        while not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
            if get_origin(annotation) in (list, dict):
                next(steps, None)  # the index or name inside it
            parts = [part for part in get_args(annotation) if part is not type(None)]
            annotation = parts[0 if get_origin(annotation) is Annotated else -1]
        model = annotation
    return list(model.model_fields)
