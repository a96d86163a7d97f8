"""The API's blueprint, request validation, paging and OpenAPI document."""

from collections.abc import Callable, Sequence
from functools import wraps
from importlib.metadata import version
from typing import Any

import pydantic_core
import spectree
from flask import Blueprint, Response, jsonify, request, url_for
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from spectree.models import SecureType, SecuritySchemeData
from werkzeug.exceptions import BadRequest, UnsupportedMediaType

from edgeface.management.web.auth import API_PREFIX, Role, require_role

MAX_JSON_BYTES = 64 * 2**10
MAX_PAGE_SIZE = 1000
MAX_ROW_ID = 2**53

blueprint = Blueprint("api", __name__, url_prefix=API_PREFIX)


class RequestModel(BaseModel):
    """Rejects unknown keys, so that a misspelled restriction is never ignored."""

    model_config = ConfigDict(extra="forbid", str_max_length=1000, use_attribute_docstrings=True)


class ResponseModel(BaseModel):
    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True)


class Error(ResponseModel):
    error: str
    field: str | None
    """The request field that caused the error, if there is one."""


class Page[Item](ResponseModel):
    items: list[Item]
    next: str | None
    """The path and query of the next page, or null on the last page."""


class LimitQuery(RequestModel):
    limit: int = Field(100, ge=1, le=MAX_PAGE_SIZE)


class OffsetQuery(LimitQuery):
    offset: int = Field(0, ge=0, le=MAX_ROW_ID)


class CursorQuery(LimitQuery):
    before: int | None = Field(None, ge=1, le=MAX_ROW_ID)
    """The id of the last item of the previous page."""


def _format_validation_error(_request: Any, response: Any, error: Exception | None, *_context: Any) -> None:
    """Replace spectree's error body, which repeats the input and so could contain a PIN."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or None
        message = f"{field}: {first['msg']}" if field else first["msg"]
        response.set_data(jsonify(error=message, field=field).get_data())


_specification = spectree.SpecTree(
    "flask",
    before=_format_validation_error,
    validation_error_model=Error,
    naming_strategy=lambda model: model.__name__.replace("[", "Of").replace("]", ""),
    nested_naming_strategy=lambda _parent, child: child,
    mode="strict",
    title="edgeface",
    version=version("edgeface"),
    security_schemes=[
        spectree.SecurityScheme(name="token", data=SecuritySchemeData(type=SecureType.HTTP, scheme="bearer"))
    ],
    security={"token": []},
)


def _validate_json_syntax() -> None:
    """spectree treats a malformed or form-encoded body as an empty one, which would report success."""
    request.max_content_length = MAX_JSON_BYTES
    if not request.is_json:
        raise UnsupportedMediaType("Send the body as JSON, with Content-Type: application/json.")
    try:
        body = pydantic_core.from_json(request.get_data().removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise BadRequest(f"The body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise BadRequest("The body must be a JSON object.")


_json_endpoints: set[str] = set()


@blueprint.before_request
def validate_body() -> None:
    if request.endpoint in _json_endpoints:
        _validate_json_syntax()


def add_route[View: Callable[..., Any]](
    method: str, path: str, role: Role, response_model: type[BaseModel] | None = None, status: int = 200
) -> Callable[[View], View]:
    """Register a view. Its `query` and `json` parameters are validated against their annotated models.

    Its result is converted to `response_model`. Without one, it returns a Response or None.
    """

    def register_view(view: View) -> View:
        @wraps(view)
        def serialize_result(**arguments: Any) -> Response | tuple[BaseModel, int]:
            result = view(**arguments)
            if response_model is None:
                return result or Response(status=status)
            # spectree serializes a model, but would parse and validate an encoded body again.
            return response_model.model_validate(result), status

        responses = {f"HTTP_{code}": Error for code in (400, 401, 403, 404)} | {
            f"HTTP_{status}": response_model
        }
        serialize_result.__doc__ = f"{view.__doc__}\n\nRequires the role {role}."
        validated_view = _specification.validate(
            resp=spectree.Response(**responses),
            tags=[view.__module__.rpartition(".")[2]],
            operation_id=view.__name__,
        )(serialize_result)
        blueprint.add_url_rule(path, view_func=require_role(role)(validated_view), methods=[method])
        if "json" in view.__annotations__:
            _json_endpoints.add(f"{blueprint.name}.{view.__name__}")
        return view

    return register_view


def _build_next_url(**parameters: int) -> str:
    return url_for(
        str(request.endpoint), **{**request.args.to_dict(), **(request.view_args or {}), **parameters}
    )


def build_offset_page[Item](items: Sequence[Item], query: OffsetQuery) -> dict[str, Any]:
    """`items` starts at `query.offset`, and has more than `query.limit` items if there is another page."""
    has_next = len(items) > query.limit
    return {
        "items": items[: query.limit],
        "next": _build_next_url(offset=query.offset + query.limit) if has_next else None,
    }


def build_cursor_page(items: Sequence[Any], query: CursorQuery) -> dict[str, Any]:
    """`items` have ids, and number more than `query.limit` if there is another page."""
    has_next = len(items) > query.limit
    return {
        "items": items[: query.limit],
        "next": _build_next_url(before=items[query.limit - 1].id) if has_next else None,
    }


@blueprint.get("/openapi.json")
@require_role(Role.VIEWER)
def get_openapi_document() -> Response:
    return jsonify(_specification.spec | {"servers": [{"url": request.script_root or "/"}]})
