"""The Flask application of `web` and `serve`."""

import sqlite3
from pathlib import Path

from flask import Flask, Response, current_app, g, jsonify, make_response, render_template, request
from flask_limiter import RateLimitExceeded
from flask_wtf.csrf import CSRFError, CSRFProtect
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from edgeface.errors import EdgefaceError
from edgeface.management.services.events import FilterError
from edgeface.management.web.admin import accounts, alerts, change_log, sessions, tokens
from edgeface.management.web.api.registration import register_api
from edgeface.management.web.auth import has_role, is_api_request, may_read_cards, release_actor
from edgeface.management.web.authentication import install_authentication
from edgeface.management.web.forms import FieldError, is_fetch_request
from edgeface.management.web.pages.registration import register_pages
from edgeface.site.database import DamagedSiteError, is_corruption_error
from edgeface.site.names import NotFoundError

MAX_REQUEST_BYTES = 250 * 2**20
MAX_FORM_PARTS = 1000
MAX_FORM_BYTES = 256 * 2**10
"""The limit of every route but _UPLOAD_ENDPOINTS."""
_UPLOAD_ENDPOINTS = ("importing.upload_files", "photos.upload_photos", "photos.upload_webcam_frames")

_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",  # Faces and names must not outlive their erasure in the browser's cache.
}


def create_app(site_directory: Path) -> Flask:
    """Create the console without authentication. It must be given a `KeyGuard` before it is served."""
    app = Flask(__name__)
    app.config.update(
        SITE_DIRECTORY=site_directory,
        IS_SERVER=False,
        MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES,
        MAX_FORM_PARTS=MAX_FORM_PARTS,
        WTF_CSRF_CHECK_DEFAULT=False,  # Checked after authentication, so no anonymous body is parsed.
        WTF_CSRF_SSL_STRICT=False,  # It compares Referer with Host, which a reverse proxy may rewrite.
        WTF_CSRF_TIME_LIMIT=None,
    )
    app.before_request(_limit_body_size)
    CSRFProtect(app)
    register_pages(app)
    for module in (accounts, tokens, alerts, change_log):
        app.register_blueprint(module.pages)
    app.jinja_env.globals.update(has_role=has_role, may_read_cards=may_read_cards)
    for error_type in (EdgefaceError, OSError, sqlite3.DatabaseError, HTTPException):
        app.register_error_handler(error_type, _handle_error)
    app.after_request(_add_security_headers)
    app.teardown_request(release_actor)
    app.teardown_appcontext(_close_site)
    # Compile every template now, so that the first request for a page is not slower than the rest.
    for template_name in app.jinja_env.list_templates():
        app.jinja_env.get_template(template_name)
    return app


def create_server_app(site_directory: Path, secret_key: bytes) -> Flask:
    """Create the console with accounts, and the API. `secret_key` signs the cookies."""
    app = create_app(site_directory)
    app.config["IS_SERVER"] = True
    install_authentication(app, secret_key)
    sessions.register_session_pages(app)
    register_api(app)
    return app


def _limit_body_size() -> None:
    if request.endpoint not in _UPLOAD_ENDPOINTS:
        request.max_content_length = MAX_FORM_BYTES


def _add_security_headers(response: Response) -> Response:
    response.headers.update(_SECURITY_HEADERS)
    return response


def _close_site(_error: BaseException | None) -> None:
    if "site" in g:
        g.pop("site").db.close()


def _describe_http_error(error: HTTPException) -> str:
    match error:
        case RequestEntityTooLarge() if request.max_content_length == MAX_REQUEST_BYTES:
            return f"Send at most {MAX_REQUEST_BYTES >> 20} MB and {MAX_FORM_PARTS:,} files at once."
        case RequestEntityTooLarge():
            return (
                f"The request body exceeds the limit of {request.max_content_length:,} bytes"
                f" or {request.max_form_parts:,} fields."
            )
        case RateLimitExceeded():
            return f"Too many failed attempts: the limit is {error.description}. Try again later."
        case CSRFError():
            return f"{error.description} Reload the page and try again."
        case _:
            return vars(error).get("description") or f"{error.name}."


def _classify_error(error: Exception) -> tuple[int, str]:
    """Return the HTTP status and the message for `error`."""
    if isinstance(error, HTTPException):
        return error.code or 500, _describe_http_error(error)
    if isinstance(error, NotFoundError):
        return 404, str(error)
    if is_corruption_error(error):
        return 500, str(DamagedSiteError(current_app.config["SITE_DIRECTORY"], error))
    if isinstance(error, sqlite3.IntegrityError):
        return 409, "A record that this change refers to has been removed. Reload the page."
    return 500 if isinstance(error, DamagedSiteError | OSError | sqlite3.Error) else 400, str(error)


def _get_field_name(error: Exception) -> str | None:
    if isinstance(error, FieldError):
        return error.name
    return error.field if isinstance(error, FilterError) else None


def _handle_error(error: Exception) -> Response:
    status, message = _classify_error(error)
    if is_fetch_request() or is_api_request():
        response = make_response(jsonify(error=message, field=_get_field_name(error)), status)
    elif "role" in g or not current_app.config["IS_SERVER"]:
        response = make_response(render_template("error.html", message=message, status=status), status)
    elif status < 500:
        response = make_response(sessions.render_sign_in_page(message), status)
    else:
        current_app.logger.error(message)
        response = Response("Internal server error. See the server's log.\n", status, mimetype="text/plain")
    if isinstance(error, HTTPException):
        response.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
    return response
