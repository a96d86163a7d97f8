"""MQTT topics and payloads, and Home Assistant's discovery messages."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from importlib.metadata import version

from edgeface.access.events import Event, Kind
from edgeface.access.health import Health
from edgeface.access.reasons import describe_reason
from edgeface.terminal.mqtt.settings import MqttSettings

BELL_EVENT_TYPE = "ring"  # Home Assistant requires this type of a doorbell event entity.

# By key: the name, the device class and the condition for ON. For the lock class, ON means unlocked.
_BINARY_SENSORS = {
    "lock": ("Lock", "lock", "not value_json.locked"),
    "door": ("Door", "door", "value_json.door_open"),
    "alarm": ("Alarm", "safety", "value_json.alarms"),
    "fault": ("Fault", "problem", "value_json.faults"),
    "lockdown": ("Lockdown", None, "value_json.lockdown"),
}


class Command(StrEnum):
    UNLOCK = "UNLOCK"
    LOCKDOWN = "LOCKDOWN"
    END_LOCKDOWN = "END_LOCKDOWN"


@dataclass(frozen=True)
class Topics:
    prefix: str
    door_id: str

    def __getitem__(self, subtopic: str) -> str:
        return f"{self.prefix}/{self.door_id}/{subtopic}"


def build_state_message(health: Health) -> str:
    keys = ("locked", "door_open", "lockdown", "alarms", "faults", "camera", "clock_trusted")
    return json.dumps({key: getattr(health, key) for key in keys})


def build_event_message(event: Event, name: str | None = None, event_type: str | None = None) -> str:
    """Omits scores and `event.detail`, which may be a card number. `event_type` defaults to the kind."""
    return json.dumps(
        {
            "event_type": event_type or event.kind,
            "time": datetime.fromtimestamp(event.at, UTC).isoformat(timespec="seconds"),
            "clock_trusted": event.clock_trusted,
            "method": event.method,
            "reason": event.reason,
            "message": describe_reason(event.reason),
            "subject_id": event.subject_id,
            "name": name,
        }
    )


def build_discovery_messages(
    settings: MqttSettings, topics: Topics, *, has_contact: bool, has_bell: bool
) -> dict[str, str]:
    """Return the payloads by topic. An empty payload removes an entity that earlier settings announced."""
    entities: dict[tuple[str, str], dict[str, object]] = {
        ("binary_sensor", key): {
            "name": name,
            "state_topic": topics["state"],
            "value_template": f"{{{{ 'ON' if {condition} else 'OFF' }}}}",
            **({"device_class": device_class} if device_class else {}),
        }
        for key, (name, device_class, condition) in _BINARY_SENSORS.items()
    }
    entities["event", "activity"] = {
        "name": "Activity",
        "state_topic": topics["event"],
        "event_types": list(Kind),
    }
    entities["lock", "unlock"] = {
        "name": None,
        "state_topic": topics["state"],
        "value_template": "{{ 'LOCKED' if value_json.locked else 'UNLOCKED' }}",
        "command_topic": topics["command"],
        "payload_unlock": Command.UNLOCK,
        "retain": False,
    }
    entities["event", "bell"] = {
        "name": "Bell",
        "device_class": "doorbell",
        "state_topic": topics["bell"],
        "event_types": [BELL_EVENT_TYPE],
    }
    entities["image", "snapshot"] = {
        "name": "Snapshot",
        "image_topic": topics["snapshot"],
        "content_type": "image/jpeg",
    }
    entities["switch", "lockdown_switch"] = {
        "name": "Lockdown",
        "state_topic": topics["state"],
        "value_template": "{{ 'ON' if value_json.lockdown else 'OFF' }}",
        "state_on": "ON",
        "state_off": "OFF",
        "command_topic": topics["command"],
        "payload_on": Command.LOCKDOWN,
        "payload_off": Command.END_LOCKDOWN,
        "retain": False,
    }
    is_enabled = {
        "door": has_contact,
        "bell": has_bell,
        "snapshot": settings.snapshots,
        "unlock": settings.remote_unlock,
        "lockdown_switch": settings.remote_lockdown,
    }
    node_id = f"edgeface_{topics.door_id}"
    software = {"name": "edgeface", "sw_version": version("edgeface")}
    common_fields = {
        "availability_topic": topics["availability"],
        "origin": software,
        "device": {**software, "name": settings.name, "identifiers": [node_id], "model": "edgeface"},
    }
    return {
        f"{settings.discovery_prefix}/{platform}/{node_id}/{key}/config": (
            json.dumps({**entity, **common_fields, "unique_id": f"{node_id}_{key}"})
            if is_enabled.get(key, True)
            else ""
        )
        for (platform, key), entity in entities.items()
    }
