"""Requests that a door's API refuses. Each refusal leaves its state unchanged."""

import errno
import http.client
import os
import socket
import ssl
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from edgeface.management.sync import delivery
from edgeface.management.sync.client import RefusedError, load_site_identity
from edgeface.protocol.bundle import pack_bundle
from edgeface.protocol.messages import MAX_BUNDLE_BYTES
from edgeface.site.doors import get_door_by_name
from edgeface.terminal.sync import api
from edgeface.terminal.sync.api import SERVER_LIMITS
from edgeface.vision.extractor_id import compute_extractor_id
from edgeface.vision.pipeline_config import PipelineConfig
from tests.support.api_door import corrupt_byte, create_client, get_subject_names, sync_all
from tests.support.waiting import wait_until
from tools.harness.sites import add_people

ALL_NAMES = {"Ann", "Bob", "Cyd"}
SITE_ONLY_ROUTES = ["GET /status", "GET /bundle", "GET /frame", "POST /events", "POST /unlock", "POST /time"]
SITE_ONLY_ROUTES += ["PUT /bundle", "PUT /models/yunet", "DELETE /pairing"]


def open_connection(door, key):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.load_verify_locations(door.state.identity_path)
    if key:
        context.load_cert_chain(key)
    return closing(http.client.HTTPSConnection(door.address, timeout=30, context=context))


def send_request(door, request, key=None, body=b"{}", headers=None):
    method, path = request.split()
    with open_connection(door, key) as connection:
        connection.request(method, f"/v1{path}", body, headers or {})
        return connection.getresponse().status


def sign_next_bundle(site):
    add_people(site, ["Dee"])
    signed = delivery.sign_current_bundle(site, get_door_by_name(site, "front").id)
    return signed.bundle, signed.content


def test_put_bundle_invalid_is_refused_and_old_bundle_kept(site, other_site, door):
    bundle, signed = sign_next_bundle(site)
    sign = load_site_identity(site).sign
    sface = PipelineConfig.from_names("lbp+sface")
    invalid_bundles = [
        ("signature", signed[:-9] + bytes([signed[-9] ^ 1]) + signed[-8:]),
        ("signature", signed[:-1]),
        ("signature", b""),
        ("signature", load_site_identity(other_site, create=True).sign(pack_bundle(bundle))),
        ("not a bundle", sign(b"\x80\x04N.")),
        ("another site", sign(pack_bundle(replace(bundle, site_id="other")))),
        ("another door", sign(pack_bundle(replace(bundle, door_id="other")))),
        ("is old", sign(pack_bundle(replace(bundle, serial=bundle.serial - 1)))),
        (
            "another extractor",
            sign(pack_bundle(replace(bundle, gallery=replace(bundle.gallery, extractor_id="x")))),
        ),
    ]
    neural_bundle = replace(
        bundle,
        pipeline_config=sface,
        gallery=replace(bundle.gallery, extractor_id=compute_extractor_id(sface)),
    )
    for cause, content in [*invalid_bundles, ("lacks the model", sign(pack_bundle(neural_bundle)))]:
        with pytest.raises(RefusedError, match=cause):
            create_client(site).send_bundle(content)
        assert door.get_names() == get_subject_names(door.in_force) == ALL_NAMES
        assert door.recorded.pop() == "bundle_refused"
    create_client(site).send_bundle(signed)
    assert get_subject_names(door.in_force) == ALL_NAMES | {"Dee"}


def test_put_bundle_old_serial_is_refused_when_both_copies_are_damaged(site, door):
    _, older = sign_next_bundle(site)
    sync_all(site)
    corrupt_byte(door.state.bundle_path, -1)
    corrupt_byte(door.state.spare_path, -1)
    with pytest.raises(RefusedError, match="is old"):
        create_client(site).send_bundle(older)


def test_sync_full_door_disk_is_reported_and_retry_succeeds(site, door, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    add_people(site, ["Dee"])
    door.append_notices("still collected")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        result = sync_all(site)["front"]
    assert "No space left" in result.error
    assert (result.collected.events, door.get_names()) == (1, ALL_NAMES)
    assert sync_all(site)["front"].people == 4


def test_oversized_request_is_refused_unread(site, door):
    key = load_site_identity(site).path
    assert send_request(door, "PUT /bundle", key, b"", {"Content-Length": str(MAX_BUNDLE_BYTES + 1)}) == 413
    assert send_request(door, "PUT /bundle", key, None, {"Transfer-Encoding": "chunked"}) == 411
    door.create_code()
    assert send_request(door, "POST /pairing", None, b"", {"Content-Length": str(10**12)}) == 413
    with pytest.raises(RefusedError, match="over the limit"):
        create_client(site).request("POST", "/events", bytes(5_000_000))
    assert door.get_names() == ALL_NAMES


@pytest.mark.parametrize("body", [b"", b"[" * 10_000, b'{"now": NaN}', b'{"now": "soon"}', b"\xff"], ids=len)
def test_malformed_message_is_refused(site, door, body):
    assert send_request(door, "POST /time", load_site_identity(site).path, body) == 422


def test_put_model_wrong_hash_is_refused(site, door):
    with pytest.raises(RefusedError, match="truncated"):
        create_client(site).request("PUT", "/models/yunet", b"not a model")
    assert not create_client(site).fetch_report().holdings.networks


def test_paired_door_rejects_other_client_certificates(other_site, door):
    for key in (None, load_site_identity(other_site, create=True).path):
        with pytest.raises(OSError):
            send_request(door, "GET /status", key)


def test_unauthenticated_client_reaches_only_pairing_route(site, door, new_door):
    door.create_code()
    for target in (door, new_door()):
        assert {send_request(target, request) for request in SITE_ONLY_ROUTES} == {403}


def test_rate_limit_on_strangers_does_not_block_site(site, door, monkeypatch):
    monkeypatch.setattr(api, "OTHER_REQUESTS_PER_SECOND", 0.5)
    with door.pause_server():
        door.create_code()
    assert 429 in {send_request(door, "POST /pairing") for _ in range(20)}
    assert sync_all(site)["front"].error is None


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_client_disconnect_does_not_stop_api(site, door):
    door.append_notices(*range(3000))
    for _ in range(3):
        with open_connection(door, load_site_identity(site).path) as connection:
            connection.request("POST", "/v1/events", b'{"after": null}')
    assert sync_all(site)["front"].collected.events == 3000
    assert sync_all(site)["front"].error is None


def test_idle_connections_are_bounded_and_do_not_block_site(site, door):
    def open_idle_socket():
        return stack.enter_context(socket.create_connection(("127.0.0.1", door.port), timeout=30))

    with ExitStack() as stack:
        open_idle_socket()
        assert sync_all(site)["front"].error is None
        assert {
            connection.recv(1)
            for connection in [
                open_idle_socket() for _ in range(SERVER_LIMITS.max_connections_per_address * 3)
            ]
        } == {b""}
    wait_until(lambda: sync_all(site)["front"].error is None)
