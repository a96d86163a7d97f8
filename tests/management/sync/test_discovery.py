import socket

import pytest
from zeroconf import IPVersion, ServiceInfo, Zeroconf

from edgeface.management.sync.discovery import resolve_door
from edgeface.protocol.messages import MDNS_SERVICE_TYPE
from tests.support.commands import parse_json_lines
from tests.support.waiting import wait_until

LOOPBACK = "127.0.0.1"


def test_door_discover_lists_door_announced_on_loopback(enroll):
    service = ServiceInfo(
        MDNS_SERVICE_TYPE, f"porch.{MDNS_SERVICE_TYPE}", 8444, addresses=[socket.inet_aton(LOOPBACK)]
    )
    with Zeroconf([LOOPBACK], ip_version=IPVersion.V4Only) as zeroconf:
        zeroconf.register_service(service, cooperating_responders=True)
        arguments = ("door", "discover", "--interface", LOOPBACK, "--seconds", 0.5, "--json")
        wait_until(
            lambda: {"name": "porch", "address": f"{LOOPBACK}:8444"} in parse_json_lines(enroll(*arguments))
        )


@pytest.mark.parametrize(
    "name", ["printer.local.", f"a\x1b[2J.{MDNS_SERVICE_TYPE}", f"a\u202e.{MDNS_SERVICE_TYPE}"]
)
def test_resolve_door_ignores_invalid_or_unprintable_name(name):
    assert resolve_door(name, pytest.fail) is None
