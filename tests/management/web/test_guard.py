from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from edgeface.management.web.app import MAX_REQUEST_BYTES
from edgeface.management.web.server import serve_console
from edgeface.site.people import count_people
from tests.support.sites import create_lbp_site


@pytest.fixture(scope="module")
def guarded_site(tmp_path_factory):
    with (
        create_lbp_site(tmp_path_factory.mktemp("guard") / "site") as site,
        serve_console(site.directory, 0) as guard,
    ):
        yield site, guard


def send_request(url, path=None, body=None, **headers):
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc, timeout=30)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    headers["Content-Type"] = "application/x-www-form-urlencoded"
    connection.request("GET" if body is None else "POST", path or f"/?{parts.query}", body, headers)
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


def test_guard_requires_key_and_same_origin(guarded_site):
    site, guard = guarded_site
    url = guard.create_url()
    assert urlsplit(url).hostname == "127.0.0.1"
    cookie, *attributes = send_request(url).getheader("Set-Cookie").split("; ")
    [prefix] = (attribute.removeprefix("Path=") for attribute in attributes if attribute.startswith("Path="))
    assert {"HttpOnly", "SameSite=Strict"} <= set(attributes)
    for path in (
        "/",
        "/?key=wrong",
        "/?key=%C3%A9",
        "/missing",
        f"{prefix}/people",
        f"{prefix}/static/forms.js",
    ):
        response = send_request(url, path)
        assert response.status == 401
        assert prefix not in response.text
    assert send_request(url, Host="doors.example").status == 403
    assert send_request(url, Origin="http://doors.example").status == 403
    assert send_request(url, f"{prefix}/people", Cookie=cookie, Sec_Fetch_Site="same-site").status == 403

    form, origin = (f"{prefix}/people/new", "name=A&access=all"), url.partition("/?")[0]
    assert send_request(url, *form, Origin=origin).status == 401
    assert send_request(url, *form, Cookie=cookie).status == 403
    assert send_request(url, *form, Cookie=cookie, Origin="http://127.0.0.1:1").status == 403
    oversized = send_request(
        url,
        f"{prefix}/people/import",
        "",
        Cookie=cookie,
        Origin=origin,
        Content_Length=str(MAX_REQUEST_BYTES + 1),
    )
    assert oversized.status == 413
    assert "250 MB" in oversized.text
    assert not count_people(site)
    assert send_request(url, *form, Cookie=cookie, Origin=origin).status == 303
    assert count_people(site) == 1


def test_single_use_url_is_rejected_on_second_request(guarded_site):
    url = guarded_site[1].create_url(single_use=True)
    assert [send_request(url).status, send_request(url).status] == [200, 401]
