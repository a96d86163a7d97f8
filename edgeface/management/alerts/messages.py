"""The text of an alert."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, tzinfo

from edgeface.site.alerts import AlertKind, QueuedAlert

ALERT_TITLES = {
    AlertKind.FORCED_OPEN: "Door forced open",
    AlertKind.HELD_OPEN: "Door held open",
    AlertKind.DURESS: "Duress PIN entered",
    AlertKind.TAMPER: "Tamper switch opened",
    AlertKind.FIRE: "Fire alarm input active",
    AlertKind.LOCKOUT: "Lockout after repeated failures",
    AlertKind.OFFLINE: "Door offline",
    AlertKind.UNDELIVERED: "Restriction undelivered",
    AlertKind.BELL: "Doorbell pressed",
    AlertKind.ARRIVAL: "Arrival",
}
_MAX_BODY_LINES = 10


def _format_line(queued: QueuedAlert, time_zone: tzinfo) -> str:
    alert = queued.alert
    subject = f" ({queued.subject_name})" if queued.subject_name else ""
    local_time = datetime.fromtimestamp(alert.occurred_at, time_zone)
    return f"{alert.door_name}: {ALERT_TITLES[alert.kind]}{subject}, {local_time:%Y-%m-%d %H:%M:%S %Z}"


def format_notification(alerts: Sequence[QueuedAlert], time_zone: tzinfo) -> tuple[str, str]:
    """Return the title and the body of one notification for `alerts`."""
    lines = [_format_line(queued, time_zone) for queued in alerts[:_MAX_BODY_LINES]]
    if len(alerts) == 1:
        return f"{alerts[0].alert.door_name}: {ALERT_TITLES[alerts[0].alert.kind]}", lines[0]
    counts = Counter(queued.alert.kind for queued in alerts[_MAX_BODY_LINES:])
    lines += [f"{ALERT_TITLES[kind]}: {count} more" for kind, count in counts.items()]
    return f"{len(alerts)} door alerts", "\n".join(lines)
