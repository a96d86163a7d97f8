"""The announcer's child process: registers the door's mDNS service until standard input closes."""

import socket
import sys
from ipaddress import ip_address

import zeroconf

from edgeface.protocol.messages import MDNS_SERVICE_TYPE


def publish_service(name: str, host: str, port: int, fingerprint: str) -> None:
    """Announce on the IPv4 interface of `host` or, for a wildcard, on all but loopback."""
    if host in ("0.0.0.0", "::"):
        all_addresses = zeroconf.get_all_addresses()  # type: ignore[attr-defined]
        addresses = [address for address in all_addresses if not ip_address(address).is_loopback]
    else:
        addresses = [socket.gethostbyname(host)]
    service = zeroconf.ServiceInfo(
        MDNS_SERVICE_TYPE,
        f"{name}.{MDNS_SERVICE_TYPE}",
        port,
        properties={"fingerprint": fingerprint},
        server=f"{name}.local.",
        parsed_addresses=addresses,
    )
    with zeroconf.Zeroconf(addresses, ip_version=zeroconf.IPVersion.V4Only) as responder:
        responder.register_service(service, allow_name_change=True)
        sys.stdin.read()


if __name__ == "__main__":
    try:
        publish_service(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4])
    except (OSError, RuntimeError, zeroconf.Error) as error:
        sys.exit(f"warning: the door cannot announce itself by mDNS, so pair it by address: {error}")
