"""Targets for what a site and a door send each other."""

from contextlib import suppress
from datetime import date
from functools import cache
from math import inf
from types import SimpleNamespace

import numpy as np
from werkzeug.test import Client
from zeroconf import DNSCache, DNSIncoming, DNSOutgoing, DNSPointer, ServiceInfo  # type: ignore[attr-defined]

from edgeface.access.events import Event, FaceEvidence, Kind, Method
from edgeface.access.rules import Rules, Schedule, Span, Subject
from edgeface.biometrics.gallery import Gallery
from edgeface.errors import EdgefaceError
from edgeface.management.sync import delivery
from edgeface.management.sync.discovery import resolve_door
from edgeface.protocol import bundle, messages
from edgeface.protocol.hash_chain import Page, Position, build_next_entry, serialize_event
from edgeface.protocol.http_server import PEER_CERTIFICATE
from edgeface.protocol.identity import Identity
from edgeface.protocol.pairing_code import PairingCode
from edgeface.site.collection import collect_pages
from edgeface.site.database import Site
from edgeface.site.events import iter_events
from edgeface.storage.codec import decode_json, encode_json
from edgeface.terminal.config import load_config
from edgeface.terminal.runtime.roster import Roster
from edgeface.terminal.storage.event_buffer import BufferedAuditLog
from edgeface.terminal.storage.pairing import Pairing, save_pairing
from edgeface.terminal.storage.state import DoorState
from edgeface.terminal.sync import api
from edgeface.vision.pipeline_config import PipelineConfig
from tools.harness.sites import create_synthetic_site
from tools.stress.fuzz.target import FuzzTarget, create_mock_door, create_temporary_directory, decode_text

_REFERENCE_BYTES = 4
_DOOR_ID = "door"
_ROUTES = (
    *(("POST", path) for path in ("/changes", "/time", "/events", "/unlock", "/lockdown", "/pairing")),
    *(("PUT", path) for path in ("/settings", "/bundle")),
)


def fuzz_bundle(data: bytes) -> None:
    # Also behind a correct checksum, which a fuzzer would not find by itself.
    for packed in (data, bundle.add_header(data, max(0, len(data) - _REFERENCE_BYTES))):
        with suppress(bundle.BundleError):
            parsed = bundle.unpack_bundle(packed)
            reparsed = bundle.unpack_bundle(bundle.pack_bundle(parsed))
            assert (reparsed.rules, reparsed.gallery.threshold) == (parsed.rules, parsed.gallery.threshold)
            Roster.from_bundle(parsed)


def create_bundle_seeds() -> list[bytes]:
    day, hours = date(2027, 1, 1), Schedule((Span(0, 480, 1080),))
    subjects = (
        Subject("a", "Ann", ("s",), ("0012",), "00", "11", day, day),
        Subject("g", "Guest", pin_hash="22", valid_from=1.8e9, valid_until=1.9e9, single_use=True),
    )
    rules = Rules(
        subjects, "Europe/Paris", schedules={"s": hours}, holidays=frozenset([day]), unlocked_hours=hours
    )
    gallery = Gallery(("a",), np.ones((1, _REFERENCE_BYTES), np.int8), "lbp", 0.5)
    packed = bundle.pack_bundle(
        bundle.Bundle(PipelineConfig.from_names("lbp"), gallery, rules, erased=("b",))
    )
    return [packed, packed[packed.index(b'{"recipe"') :]]


def fuzz_pairing_code(data: bytes) -> None:
    try:
        code = PairingCode.parse(decode_text(data))
    except EdgefaceError:
        return
    assert PairingCode.parse(str(code)) == code


@cache
def _get_door_client() -> tuple[Client, dict[str, str]]:
    """Return a WSGI client for a door's API, and the environ of a request from its site."""
    state = DoorState(create_temporary_directory())
    certificate = Identity.create(state.directory / "site.pem", "site").certificate
    save_pairing(state, Pairing("site", _DOOR_ID, certificate))
    (config_path := state.directory / "door.toml").touch()
    config = load_config(config_path, state=state.directory)
    door = create_mock_door()
    application = api._Api(state, door, BufferedAuditLog(state), config)
    application.is_serving = lambda: False  # Ends a long poll at once.
    application._site_limiter = api._RateLimiter(1e9)
    door.install = lambda store_bundle: store_bundle()
    return Client(application), {PEER_CERTIFICATE: certificate}


def fuzz_door_request(data: bytes) -> None:
    """Send the input to each of a door's routes that reads a message. It must cause no server error."""
    client, environ = _get_door_client()
    for method, path in _ROUTES:
        response = client.open(messages.API_PREFIX + path, method=method, data=data, environ_base=environ)
        assert response.status_code < 500


def create_request_seeds() -> list[bytes]:
    requests = [
        messages.ChangeRequest("token", 1),
        messages.TimeMessage(1.8e9),
        messages.EventRequest(Position(1, "digest")),
        messages.UnlockRequest("operator"),
        messages.LockdownRequest(True),
        messages.PairingRequest("secret", "site", _DOOR_ID, "certificate"),
    ]
    settings = (
        b'{"values": {"door": {"unlock_seconds": 4}, "pins": {"bell": 16}}, "omitted": ["mqtt.password"]}'
    )
    return [*map(encode_json, requests), settings]


@cache
def _get_paired_site() -> Site:
    site = create_synthetic_site(create_temporary_directory())
    site.db.execute("INSERT INTO doors (id, name) VALUES (?1, ?1)", (_DOOR_ID,))
    site.db.execute("INSERT INTO pairings (door_id, certificate, paired_at) VALUES (?, '', 0)", (_DOOR_ID,))
    site.db.commit()
    return site


def fuzz_door_response(data: bytes) -> None:
    """Store the input as a door's report, as a page of its log, and as one event in a valid chain."""
    site, start = _get_paired_site(), Position(0, "start")
    site.db.execute("BEGIN")
    try:
        with suppress(EdgefaceError):
            report = decode_json(messages.DoorReport, data)
            delivery.record_inventory(site, _DOOR_ID, report.holdings, report.version, report.settings)
        with suppress(EdgefaceError):
            decode_json(messages.UsbResponse, data)
        entry = build_next_entry(start, data.decode(errors="replace"))
        pages = [Page(None, start, (entry,), False)]
        with suppress(EdgefaceError):
            pages = [decode_json(Page, data)]
        collect_pages(site, _DOOR_ID, pages)
        for site_event in iter_events(site):
            assert -inf < site_event.event.at < inf
    finally:
        site.db.rollback()


def create_response_seeds() -> list[bytes]:
    face = FaceEvidence("lbp", 0.5, 10, 1, 1, "a", 0.8, "b", 0.1, 0.9)
    body = serialize_event(Event(Kind.DENIED, 1.8e9, True, Method.FACE, "no_turn", "a", face, "detail", "00"))
    inventory, start = messages.DoorInventory(_DOOR_ID, 3, 7, ()), Position(4, "start")
    responses = [
        messages.DoorReport(inventory, create_mock_door().get_health(), 2, "0.2.0", (), "{}", "token"),
        messages.UsbResponse(inventory, "token", "refusal"),
        Page(None, start, (build_next_entry(start, body),), False),
    ]
    return [body.encode(), *map(encode_json, responses)]


def fuzz_mdns(data: bytes) -> None:
    """Resolve each service in one mDNS packet, from that packet's records."""
    records, responder = DNSIncoming(data).answers(), SimpleNamespace(cache=DNSCache())
    responder.cache.async_add_records(records)
    for name in (record.alias for record in records if isinstance(record, DNSPointer)):
        door = resolve_door(name, lambda service: service.load_from_cache(responder))  # type: ignore[arg-type]
        assert door is None or (door.name + door.address).isprintable()


def create_mdns_seeds() -> list[bytes]:
    service_type = messages.MDNS_SERVICE_TYPE
    service = ServiceInfo(
        service_type, f"porch.{service_type}", 8443, server="porch.local.", parsed_addresses=["127.0.0.1"]
    )
    message = DNSOutgoing(0x8400)
    for record in (
        service.dns_pointer(),
        service.dns_service(),
        service.dns_text(),
        *service.dns_addresses(),
    ):
        message.add_answer_at_time(record, 0)
    return message.packets()


TARGETS = {
    "bundle": FuzzTarget(fuzz_bundle, create_bundle_seeds),
    "pairing-code": FuzzTarget(fuzz_pairing_code, lambda: [b"ABCD-EFGH-IJKL-MNOP-QRST-2345"]),
    "door-request": FuzzTarget(fuzz_door_request, create_request_seeds),
    "door-response": FuzzTarget(fuzz_door_response, create_response_seeds),
    "mdns": FuzzTarget(fuzz_mdns, create_mdns_seeds),
}
