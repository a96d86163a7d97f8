"""The base class and value types shared by the sections of the settings file."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, allow_inf_nan=False)


def _normalize_rotation(degrees: int) -> int:
    if degrees % 90:
        raise ValueError("expected 0, 90, 180 or 270")
    return degrees % 360


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number of seconds")
    return value


Rotation = Annotated[int, AfterValidator(_normalize_rotation)]
Seconds = Annotated[float, BeforeValidator(_reject_boolean)]
