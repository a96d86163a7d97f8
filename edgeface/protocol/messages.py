"""Messages between a site and a door, over TLS or a USB drive. Field names are the JSON keys."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, FiniteFloat

from edgeface.access.health import Health
from edgeface.protocol.hash_chain import Position
from edgeface.storage.codec import Int64
from edgeface.vision.pipeline_config import Network

PORT = 8443
API_PREFIX = "/v1"
PROTOCOL_VERSION = 2
"""Version 2 adds /changes, /lockdown, /settings, /snapshots, guest limits and the passive classifier."""
MDNS_SERVICE_TYPE = "_edgeface._tcp.local."
MAX_LONG_POLL_SECONDS = 60
MAX_SETTINGS_BYTES = 2**19
MAX_BUNDLE_BYTES = 128 * 2**20
MAX_MODEL_BYTES = 64 * 2**20
MAX_MESSAGE_BYTES = 16 * 2**10


@dataclass(frozen=True)
class PairingRequest:
    """A site's request to pair."""

    secret: str
    site_id: str
    door_id: str
    certificate: str


@dataclass(frozen=True)
class DoorInventory:
    """What a door has stored."""

    door_id: str
    serial: Int64
    revision: Int64 | None
    """None if there is no bundle or a copy of it is damaged. The site must then send one."""
    networks: tuple[Network, ...]


@dataclass(frozen=True)
class DoorReport:
    holdings: DoorInventory
    health: Health
    protocol_version: int = 1
    version: str = "0.1.0"
    missing_models: tuple[str, ...] = ()
    """Networks that the stored bundle or the passive classifier needs, and that are not installed."""
    settings: str | None = None
    """The door's settings without passwords, in the form that `PUT /settings` accepts."""
    change_token: str = ""
    """Differs whenever the door's events, health or bundle do."""


@dataclass(frozen=True)
class ChangeRequest:
    """A long poll, answered with a DoorReport once the door's token differs or the timeout expires."""

    change_token: str
    timeout_seconds: Annotated[float, Field(ge=0, le=MAX_LONG_POLL_SECONDS)]


@dataclass(frozen=True)
class LockdownRequest:
    """Start or end a lockdown that is independent of the bundle."""

    active: bool


@dataclass(frozen=True)
class SettingsReceipt:
    """The response to `PUT /settings`. The settings apply when the terminal next starts."""

    missing_secrets: tuple[str, ...]
    """The passwords, as SECTION.KEY, that the operator must add to the door's settings file."""


@dataclass(frozen=True)
class TimeMessage:
    """The site's Unix time, sent at the start of a sync."""

    now: FiniteFloat


@dataclass(frozen=True)
class EventRequest:
    after: Position | None


@dataclass(frozen=True)
class UnlockRequest:
    asked_by: str


@dataclass(frozen=True)
class UsbRequest:
    after: Position | None
    serial: int
    """The serial number of the accompanying bundle, or 0."""
    introduction: PairingRequest | None
    doubt: str | None
    """If set, a token that the door echoes together with its stored bundle."""


@dataclass(frozen=True)
class UsbResponse:
    """Followed by the door's bundle (empty unless asked for), and then by pages of events."""

    holdings: DoorInventory
    doubt: str | None
    refusal: str | None
    protocol_version: int = 1
    version: str = "0.1.0"
    settings: str | None = None
