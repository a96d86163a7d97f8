"""JSON serialization of dataclasses, with type validation when decoding."""

from functools import cache
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from edgeface.errors import EdgefaceError

Int64 = Annotated[int, Field(ge=-(2**63), lt=2**63)]
"""An integer that SQLite can store."""


class MalformedError(EdgefaceError):
    pass


@cache
def _get_adapter(value_type: type) -> TypeAdapter[Any]:
    return TypeAdapter(value_type)


def encode_json(value: object) -> bytes:
    value_type: type = type(value)
    return _get_adapter(value_type).dump_json(value)


def decode_json[Value](value_type: type[Value], text: bytes | str) -> Value:
    """Parse `text` as `value_type`. Raises MalformedError, whose message never quotes the input."""
    hashable_type: type = value_type
    try:
        value: Value = _get_adapter(hashable_type).validate_json(text)
    except ValidationError as error:
        detail = error.errors(include_input=False)[0]
        location = ".".join(map(str, (value_type.__name__, *detail["loc"])))
        raise MalformedError(f"Malformed data in {location}: {detail['msg']}.") from None
    return value
