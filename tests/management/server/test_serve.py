import hashlib
import json
import re
import socket
import ssl
import stat
import struct
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from http.cookiejar import CookieJar
from ipaddress import ip_network
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPCookieProcessor, HTTPSHandler, ProxyHandler, build_opener

import pytest
from flask import Flask, request
from playwright.sync_api import expect

from edgeface.errors import EdgefaceError
from edgeface.management.services.accounts import create_account
from edgeface.management.services.alerts import create_alert_rule
from edgeface.management.services.backup import restore_backup
from edgeface.management.services.doors import pair_door
from edgeface.management.services.people import create_person
from edgeface.management.services.tokens import create_token
from edgeface.management.web import server as server_module
from edgeface.management.web.server import BACKUP_PASSPHRASE_PATH, ServerOptions, serve_site
from edgeface.site.accounts import Role
from edgeface.site.change_log import list_changes
from edgeface.site.database import Site
from edgeface.site.people import count_people
from edgeface.site.tokens import find_enabled_token
from tests.support.broker import create_ca, create_server_certificate
from tests.support.console import open_browser
from tests.support.server import PASSWORD, extract_csrf_token
from tests.support.waiting import wait_until
from tools.harness.terminal import Terminal
from tools.stress.server import ServerProcess, WebhookReceiver


@pytest.fixture
def reuse_app(app, monkeypatch):
    """Make `serve_site` use the shared application, and undo its changes afterwards."""
    monkeypatch.setattr(server_module, "create_server_app", lambda *_: app)
    monkeypatch.setattr(app, "wsgi_app", app.wsgi_app)
    yield
    app.extensions.pop("reconcile_loop", None)


def send_request(connection, method, path, body=None, headers=None):
    with closing(connection):
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        response.text = response.read().decode()
    return response


def test_non_loopback_address_gets_tls_with_stable_printed_fingerprint(site, reuse_app):
    fingerprints = []
    for _ in range(2):
        with serve_site(site.directory, ServerOptions("0.0.0.0:0")) as address:
            assert address.url.startswith("https://")
            port, pem_path = urlsplit(address.url).port, site.directory / "server" / "tls.pem"
            der = ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate(("127.0.0.1", port)))
            assert address.fingerprint == hashlib.sha256(der).digest().hex(":").upper()
            fingerprints.append(address.fingerprint)
            context = ssl.create_default_context(cadata=der)
            response = send_request(HTTPSConnection("127.0.0.1", port, context=context), "GET", "/login")
            assert {"Secure", "HttpOnly", "SameSite=Lax"} <= set(response.getheader("Set-Cookie").split("; "))
            response = send_request(HTTPConnection("127.0.0.1", port), "GET", "/login")
            assert (response.status, response.text) == (400, "This port requires https://.\n")
    assert fingerprints[0] == fingerprints[1]
    assert stat.S_IMODE(pem_path.stat().st_mode) == 0o600


def test_operator_certificate_is_reloaded_and_idle_clients_use_no_worker(site, reuse_app, tmp_path):
    old_ca, new_ca = create_ca(tmp_path, "old"), create_ca(tmp_path, "new")
    certificate, key = create_server_certificate(tmp_path, *old_ca)
    with serve_site(site.directory, ServerOptions("127.0.0.1:0", certificate, key)) as address:
        port = urlsplit(address.url).port
        idle_connections = [socket.create_connection(("127.0.0.1", port)) for _ in range(40)]

        def fetch_status(ca):
            context = ssl.create_default_context(cafile=ca[0])
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            return send_request(HTTPSConnection("127.0.0.1", port, context=context), "GET", "/login").status

        assert fetch_status(old_ca) == 200
        for connection in idle_connections:  # None has been served or timed out in the meantime.
            with connection, pytest.raises(BlockingIOError):
                connection.recv(1, socket.MSG_DONTWAIT)
        certificate.write_text("incomplete")
        assert fetch_status(old_ca) == 200
        create_server_certificate(tmp_path, *new_ca)
        assert fetch_status(new_ca) == 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (ServerOptions("8444"), "HOST:PORT"),
        (ServerOptions("https://127.0.0.1:8444"), "HOST:PORT"),
        (ServerOptions("127.0.0.1:70000"), "HOST:PORT"),
        (ServerOptions("127.0.0.1:0", certificate_path=__file__), "given together"),
        (ServerOptions("127.0.0.1:0", trusted_proxies=["proxy"]), "--trusted-proxy"),
        (ServerOptions("127.0.0.1:0", backup_count=1, backup_passphrase="short"), "at least 8"),
    ],
)
def test_invalid_option_is_named(site, reuse_app, options, message):
    with pytest.raises(EdgefaceError, match=message), serve_site(site.directory, options):
        pass


def test_mismatched_key_and_used_port_are_named(site, reuse_app, tmp_path):
    options = ServerOptions("127.0.0.1:0", create_ca(tmp_path, "a")[0], create_ca(tmp_path, "b")[1])
    with pytest.raises(EdgefaceError, match="match the certificate"), serve_site(site.directory, options):
        pass
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ServerOptions(f"127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(EdgefaceError, match="already in use"), serve_site(site.directory, options):
            pass


def test_sign_in_works_behind_proxy_with_path_prefix(site, reuse_app):
    create_account(site, "ann", Role.VIEWER, PASSWORD)
    headers = {
        "X-Forwarded-For": "198.51.100.9, 192.0.2.7",
        "X-Forwarded-Proto": "https",
        "X-Forwarded-Prefix": "/doors",
        "Origin": "https://doors.example",
        "Content-Type": "application/x-www-form-urlencoded",
    }
    with serve_site(site.directory, ServerOptions("127.0.0.1:0")) as address:
        assert (urlsplit(address.url).scheme, address.fingerprint) == ("http", None)
        connection = HTTPConnection(urlsplit(address.url).netloc)
        assert (
            send_request(connection, "GET", "/people", headers=headers).getheader("Location")
            == "/doors/login?next=/people"
        )
        page = send_request(connection, "GET", "/login", headers=headers)
        assert all(
            url.startswith(("/doors/", "#"))
            for url in re.findall(r'(?:href|src|action)="([^"]*)"', page.text)
        )
        cookie, *attributes = page.getheader("Set-Cookie").split("; ")
        assert {"Secure", "Path=/doors"} <= set(attributes)
        body = f"name=ann&password={PASSWORD}&csrf_token={extract_csrf_token(page.text)}"
        response = send_request(connection, "POST", "/login?next=/people", body, headers | {"Cookie": cookie})
        assert response.getheader("Location") == "/doors/people"
    assert list_changes(site)[0].detail == "from 192.0.2.7"


@pytest.mark.parametrize("use_tls", [False, True])
def test_loopback_session_cookie_is_confined_to_new_secret_path(site, reuse_app, tmp_path, use_tls):
    create_account(site, "ann", Role.VIEWER, PASSWORD)
    ca = create_ca(tmp_path, "ca")
    context, cookies = ssl.create_default_context(cafile=ca[0]), CookieJar()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=context), HTTPCookieProcessor(cookies))

    def fetch_page(url, body=None):
        with opener.open(url, body) as response:
            return response.url, response.read().decode()

    def sign_in(root_url):
        token = extract_csrf_token(fetch_page(f"{root_url}login")[1])
        body = urlencode({"name": "ann", "password": PASSWORD, "csrf_token": token})
        return fetch_page(f"{root_url}login", body.encode())[0]

    tls_paths = create_server_certificate(tmp_path, *ca) if use_tls else ()
    with serve_site(site.directory, ServerOptions("127.0.0.1:0", *tls_paths)) as address:
        first_url = sign_in(address.url)
        second_url = sign_in(first_url)
        assert re.fullmatch(rf"{address.url}s-[0-9a-f]{{24}}/", second_url)
        assert second_url != first_url
        assert fetch_page(f"{second_url}account")[0] == f"{second_url}account"
        # These carry the same cookies as a request to another port would.
        for root_url in (address.url, f"{address.url}s-{'0' * 24}/"):
            assert fetch_page(f"{root_url}account")[0] == f"{root_url}login?next=/account"


@pytest.mark.parametrize(
    ("peer", "expected"),
    [
        ("10.0.0.5", "192.0.2.7"),
        ("::ffff:10.0.0.5", "192.0.2.7"),
        ("10.0.1.5", "10.0.1.5"),
        ("fe80::1", "fe80::1"),
    ],
)
def test_forwarded_headers_apply_only_from_trusted_proxy(peer, expected):
    app = Flask(__name__)
    app.add_url_rule("/", "address", lambda: request.remote_addr)
    app.wsgi_app = server_module._apply_proxy_headers(app.wsgi_app, [ip_network("10.0.0.0/24")])
    response = app.test_client().get(
        "/", headers={"X-Forwarded-For": "192.0.2.7"}, environ_base={"REMOTE_ADDR": peer}
    )
    assert response.text == expected


def reset_connections_during_response(url):
    for _ in range(20):
        with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as connection:
            connection.sendall(b"GET /login HTTP/1.1\r\nHost: localhost\r\n\r\n")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def test_serve_delivers_alerts_backs_up_and_prints_no_traceback(site, tmp_path):
    secret, subject_id = (
        create_token(site, "old", Role.ADMIN),
        create_person(site, "Ann", {"cards": ["1:100"]}),
    )
    with WebhookReceiver() as webhook, Terminal(tmp_path / "door") as door:
        door_id = pair_door(site, "Front", door.address, door.create_code()).door.id
        with ServerProcess(site) as server:
            reset_connections_during_response(server.url)
            create_alert_rule(site, webhook.url)
            wait_until(server.is_delivered)
            door.send("tamper on")
            assert wait_until(webhook.list_messages)[0].startswith("Front: Tamper switch opened")
            server.call_api("POST", f"/doors/{door_id}/unlock")
            door.wait_for(event="granted", method="remote")
            assert server.call_api("PUT", "/lockdown", {"active": True})["confirmed"]
            with pytest.raises(RuntimeError, match="lockdown"):
                server.call_api("POST", f"/doors/{door_id}/unlock")
            assert server.call_api("PUT", "/lockdown", {"active": False})["confirmed"]
            door.send("card 1:100")
            door.wait_for(event="granted", method="card")

            door.kill()
            [backup_path] = wait_until(lambda: list((site.directory / "backups").glob("*.backup")))
            server.call_api("DELETE", f"/people/{subject_id}")
            assert "Ann" in json.dumps(server.call_api("GET", f"/doors/{door_id}")["restrictions"])
            door.start()
            wait_until(server.is_delivered)
            door.send("card 1:100")
            door.wait_for(event="denied", reason="unknown_card")
            assert server.stop() == 0
    restore_backup(
        backup_path, tmp_path / "restored", (site.directory / BACKUP_PASSPHRASE_PATH).read_text().strip()
    )
    with Site.open(tmp_path / "restored") as restored_site:
        assert count_people(restored_site) == 1
        assert find_enabled_token(restored_site, secret) is None


def test_browser_at_phone_width_signs_in_uses_admin_pages_and_is_signed_out(site, reuse_app):
    account = create_account(site, "ann", Role.ADMIN, PASSWORD)
    with (
        serve_site(site.directory, ServerOptions("127.0.0.1:0")) as address,
        open_browser(address.url) as page,
    ):
        page.set_viewport_size({"width": 360, "height": 740})

        def sign_in():
            page.get_by_label("Name").fill("ann")
            page.get_by_label("Password").fill(PASSWORD)
            page.keyboard.press("Enter")

        sign_in()
        page.get_by_role("link", name="Accounts").click()
        form = page.locator("#new-account")
        form.get_by_label("Name").fill("bob")
        form.get_by_label("Password").fill(PASSWORD)
        form.get_by_role("button").click()
        expect(page.get_by_role("heading", name="bob")).to_be_visible()
        page.get_by_role("link", name="API tokens").click()
        page.get_by_label("Name").fill("payroll")
        page.get_by_role("button", name="Create token").click()
        assert find_enabled_token(site, page.get_by_label("New token").input_value()).created_by == "ann"
        for link_name in ("Alerts", "Your account", "Changes"):
            page.get_by_role("link", name=link_name).click()
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
        site.db.execute("DELETE FROM sessions WHERE account_id = ?", (account.id,))
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        sign_in()
        expect(page.get_by_role("heading", name="Changes")).to_be_visible()
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
