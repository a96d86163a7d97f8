"""Finding doors that are waiting to be paired, by mDNS."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from zeroconf import BadTypeInNameException, InterfaceChoice, IPVersion, ServiceBrowser, ServiceInfo, Zeroconf

from edgeface.errors import EdgefaceError
from edgeface.protocol.messages import MDNS_SERVICE_TYPE

MAX_DISCOVERED_DOORS = 100
_RESOLVE_TIMEOUT_SECONDS = 1.0


@dataclass(frozen=True, order=True)
class DiscoveredDoor:
    """Unauthenticated. The pairing code, not this record, proves which device is the door."""

    name: str
    address: str


def discover_doors(
    timeout_seconds: float = 2, interfaces: Sequence[str] | None = None
) -> list[DiscoveredDoor]:
    """Browse for `timeout_seconds` on the interfaces with these IP addresses, or on all."""
    service_names: dict[str, None] = {}

    def add_service(name: str, **_details: object) -> None:
        if len(service_names) < MAX_DISCOVERED_DOORS:
            service_names[name] = None

    try:
        zeroconf = Zeroconf(interfaces or InterfaceChoice.All, ip_version=IPVersion.V4Only)
    except (OSError, RuntimeError) as error:
        raise EdgefaceError(f"Cannot search the network by mDNS: {error}.") from None
    with zeroconf:
        browser = ServiceBrowser(zeroconf, MDNS_SERVICE_TYPE, handlers=[add_service])
        time.sleep(timeout_seconds)
        browser.cancel()
        deadline = time.monotonic() + _RESOLVE_TIMEOUT_SECONDS

        def request_records(service: ServiceInfo) -> bool:
            return service.request(zeroconf, max(0.0, 1000 * (deadline - time.monotonic())))

        return sorted(filter(None, (resolve_door(name, request_records) for name in service_names)))


def resolve_door(service_name: str, load_records: Callable[[ServiceInfo], bool]) -> DiscoveredDoor | None:
    """Return None if the untrusted `service_name` is invalid, or its records give no address."""
    try:
        service = ServiceInfo(MDNS_SERVICE_TYPE, service_name)
    except BadTypeInNameException:
        return None
    name = service_name.removesuffix(f".{MDNS_SERVICE_TYPE}")
    if not (name != service_name and name.isprintable() and load_records(service) and service.port):
        return None
    hosts = service.parsed_addresses(IPVersion.V4Only)
    return DiscoveredDoor(name, f"{hosts[0]}:{service.port}") if hosts else None
