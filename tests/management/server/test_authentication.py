import re
import time
from concurrent.futures import ThreadPoolExecutor

import pyotp
import pytest

from edgeface.errors import EdgefaceError
from edgeface.management.services import accounts
from edgeface.management.web.app import create_server_app
from edgeface.management.web.auth import get_required_role
from edgeface.management.web.authentication import SIGN_IN_ENDPOINTS
from edgeface.site.accounts import Role, disable_server_credentials, get_account_by_name
from edgeface.site.change_log import list_changes
from edgeface.site.people import add_person, count_people
from tests.support.server import (
    PASSWORD,
    create_api_client,
    create_session_client,
    extract_csrf_token,
    is_signed_in,
    submit_form,
    submit_sign_in,
)

NEW_PASSWORD = "another pässword"


def list_routes(app):
    """Return (method, path, endpoint) for every route that requires authentication."""
    return [
        (method, re.sub(r"<[^>]+>", "1", re.sub(r"<any\(\W?(\w+)[^>]+>", r"\1", rule.rule)), rule.endpoint)
        for rule in app.url_map.iter_rules()
        if rule.endpoint not in {"static", *SIGN_IN_ENDPOINTS}
        for method in sorted(rule.methods - {"HEAD", "OPTIONS"})
    ]


def test_every_route_declares_role_and_no_viewer_route_writes(app):
    for method, path, endpoint in list_routes(app):
        role = get_required_role(app.view_functions[endpoint])
        assert role, endpoint
        assert method == "GET" or role is not Role.VIEWER or endpoint.startswith("sessions."), endpoint
        if path.startswith(("/accounts", "/tokens", "/alerts", "/changes", "/api/v1/changes")):
            assert role is Role.ADMIN, endpoint


def test_every_route_rejects_anonymous_request(app, site):
    add_person(site, "Ann Lee")
    client = app.test_client()
    headers = {"X-CSRFToken": extract_csrf_token(client.get("/login").text)}
    for method, path, _ in [*list_routes(app), ("GET", "/missing", ""), ("GET", "/api/v1/missing", "")]:
        response = client.open(path, method=method, headers=headers)
        assert response.status_code == 401 or response.location.startswith("/login"), path
        assert "Ann Lee" not in response.text


@pytest.mark.parametrize("role", Role)
def test_every_route_enforces_declared_role(app, site, role):
    console_client, api_client = create_session_client(app, site, role), create_api_client(app, site, role)
    headers = {"X-Console": "1", "X-CSRFToken": extract_csrf_token(console_client.get("/login").text)}
    assert "/doors/discover" in [path for _, path, _ in list_routes(app)]
    for method, path, endpoint in list_routes(app):
        sends_multicast = path == "/doors/discover" and role is Role.ADMIN
        if endpoint == "sessions.sign_out" or sends_multicast:
            continue
        client, other_client = (
            (api_client, console_client) if path.startswith("/api/") else (console_client, api_client)
        )
        status = client.open(path, method=method, headers=headers).status_code
        assert (status == 403) != role.contains_role(get_required_role(app.view_functions[endpoint])), path
        assert status != 401 and status < 500, path
        assert other_client.open(path, method=method, headers=headers).status_code == 401, path


def test_route_without_role_is_denied_to_admin(site):
    app = create_server_app(site.directory, b"key")
    app.add_url_rule("/undeclared", "undeclared", lambda: "content")
    assert create_session_client(app, site, "admin").get("/undeclared").status_code == 403


def test_post_without_own_csrf_token_changes_nothing(app, site):
    client = create_session_client(app, site, "operator")
    own_token, other_token = (extract_csrf_token(c.get("/login").text) for c in (client, app.test_client()))
    for headers in (
        {},
        {"X-CSRFToken": other_token},
        {"X-CSRFToken": own_token, "Sec-Fetch-Site": "same-site"},
    ):
        assert client.post(
            "/people/new", data={"name": "Ann", "access": "all"}, headers=headers
        ).status_code in (400, 403)
    assert not count_people(site)
    assert submit_form(client, "/people/new", name="Ann", access="all").status_code == 200
    change = list_changes(site)[0]
    assert (change.source, change.actor, change.subject_name) == ("console", "operator", "Ann")


def test_sign_in_gives_same_response_for_unknown_name_and_wrong_password(app, site):
    accounts.create_account(site, "Zoë", Role.ADMIN, "caf\u00e9 password")
    client = app.test_client()
    for name, password in (("Zoë", "wrong"), ("nobody", "caf\u00e9 password"), ("", "")):
        response = submit_sign_in(client, name, password)
        assert response.status_code == 401
        assert "The name, password or authenticator code is incorrect." in response.text
    assert not is_signed_in(client)
    assert submit_sign_in(client, " ZOE\u0308 ", "cafe\u0301 password").status_code == 303
    assert is_signed_in(client)


def test_sign_in_rejects_oversized_body(app):
    assert submit_sign_in(app.test_client(), "admin", "x" * 20_000).status_code == 413


@pytest.mark.parametrize(
    ("next_path", "expected"),
    [
        ("/people?page=2", "/people?page=2"),
        ("//doors.example", "/"),
        ("/\\doors.example", "/"),
        ("https://doors.example", "/"),
        ("/\t/doors.example", "/"),
    ],
)
def test_sign_in_redirects_only_to_local_path(app, site, next_path, expected):
    accounts.create_account(site, "ann", Role.VIEWER, PASSWORD)
    assert submit_sign_in(app.test_client(), "ann", query_string={"next": next_path}).location == expected


@pytest.mark.parametrize("cause", ["sign-out", "password", "removal", "restore", "expiry"])
def test_copied_session_cookie_stops_working(app, site, cause):
    client, copy = create_session_client(app, site, "admin"), app.test_client()
    copy.set_cookie("edgeface_session", client.get_cookie("edgeface_session").value)
    assert is_signed_in(copy)
    account_id = get_account_by_name(site, "admin").id
    match cause:
        case "sign-out":
            submit_form(client, "/logout")
        case "password":
            accounts.set_password(site, account_id, NEW_PASSWORD)
        case "removal":
            accounts.remove_account(site, account_id)
            accounts.create_account(site, "admin", Role.ADMIN, PASSWORD)
        case "restore":
            assert "admin" in disable_server_credentials(site)[0]
            assert submit_sign_in(app.test_client(), "admin").status_code == 401
            accounts.enable_account(site, account_id)
        case "expiry":
            site.db.execute("UPDATE sessions SET expires_at = ?", (time.time() - 1,))
    assert not is_signed_in(copy)


def test_create_session_fails_after_concurrent_password_change(site):
    account = accounts.create_account(site, "ann", Role.ADMIN, PASSWORD)
    accounts.set_password(site, account.id, NEW_PASSWORD)
    with pytest.raises(EdgefaceError, match="just been changed"):
        accounts.create_session(site, account)


def test_change_password_requires_current_and_ends_other_sessions(app, site):
    client, other_client = (create_session_client(app, site, "viewer") for _ in range(2))
    fields = {"password": NEW_PASSWORD, "confirmation": NEW_PASSWORD}
    response = submit_form(client, "/account/password", current_password="wrong", **fields)
    assert response.json["field"] == "current_password"
    assert is_signed_in(other_client)
    assert submit_form(client, "/account/password", current_password=PASSWORD, **fields).status_code == 200
    assert (is_signed_in(client), is_signed_in(other_client)) == (True, False)
    assert submit_sign_in(other_client, "viewer", NEW_PASSWORD).status_code == 303
    statuses = [
        submit_form(client, "/account/password", current_password="wrong").status_code for _ in range(5)
    ]
    assert statuses == [400] * 4 + [429]


def test_role_change_applies_to_open_session_and_not_to_own_account(app, site):
    admin, other = create_session_client(app, site, "admin"), create_session_client(app, site, "admin", "bob")
    own_id, other_id = (get_account_by_name(site, name).id for name in ("admin", "bob"))
    assert submit_form(admin, f"/accounts/{other_id}/role", role="viewer").status_code == 200
    assert other.get("/accounts").status_code == 403
    assert submit_form(admin, f"/accounts/{own_id}/role", role="viewer").status_code == 400
    assert submit_form(admin, f"/accounts/{own_id}/remove").status_code == 400
    assert admin.get("/accounts").status_code == 200


def test_address_limit_blocks_correct_password_after_five_failures(app, site):
    accounts.create_account(site, "ann", Role.ADMIN, PASSWORD)
    client = app.test_client()
    assert [submit_sign_in(client, f"name {index}").status_code for index in range(5)] == [401] * 5
    assert submit_sign_in(client, "ann").status_code == 429
    assert submit_sign_in(client, "ann", environ_base={"REMOTE_ADDR": "192.0.2.1"}).status_code == 303


def test_address_limit_holds_for_concurrent_attempts(app, monkeypatch):
    monkeypatch.setattr(accounts, "authenticate_account", lambda *_: time.sleep(0.05))
    with ThreadPoolExecutor(12) as executor:
        statuses = executor.map(lambda _: submit_sign_in(app.test_client(), "ann").status_code, range(12))
    assert sorted(statuses) == [401] * 5 + [429] * 7


def test_account_limit_spans_addresses_and_spares_known_browser(app, site):
    known_client, stranger = create_session_client(app, site, "admin"), app.test_client()
    submit_form(known_client, "/logout")
    statuses = [
        submit_sign_in(
            stranger, "Admin", "wrong", environ_base={"REMOTE_ADDR": f"192.0.2.{index}"}
        ).status_code
        for index in range(61)
    ]
    assert statuses == [401] * 60 + [429]
    assert submit_sign_in(known_client, "admin").status_code == 303


def test_totp_is_required_once_enabled_and_code_is_single_use(app, site):
    client = create_session_client(app, site, "viewer")
    secret = re.search(r'name="secret" value="(\w+)"', client.get("/account").text)[1]
    totp, fields = pyotp.TOTP(secret), {"secret": secret, "current_password": PASSWORD}
    assert submit_form(client, "/account/totp", code="12345é", **fields).json["field"] == "code"
    used_code, next_code = totp.now(), totp.at(time.time() + 30)
    assert submit_form(client, "/account/totp", code=used_code, **fields).status_code == 200
    assert secret not in client.get("/account").text
    codes = ["", used_code, f"{next_code[:3]} {next_code[3:]}", next_code]
    statuses = [submit_sign_in(app.test_client(), "viewer", code=code).status_code for code in codes]
    assert statuses == [401, 401, 303, 401]
    accounts.disable_totp(site, get_account_by_name(site, "viewer").id)
    assert submit_sign_in(app.test_client(), "viewer").status_code == 303


def test_admin_pages_escape_names(app, site):
    client = create_session_client(app, site, "admin", "<b>Ann</b>")
    assert submit_form(client, "/tokens", name="<b>token</b>", role="viewer").status_code == 200
    for path in ("/account", "/accounts", "/tokens", "/changes"):
        html = client.get(path).text
        assert "&lt;b&gt;" in html
        assert "<b>" not in html
