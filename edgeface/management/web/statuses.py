"""The doors' statuses for the current request, and the warnings that every page shows."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice

from flask import current_app, g

from edgeface.management.services.alarms import count_open_alarms, list_open_alarms
from edgeface.management.sync.permissions import RestrictionKind
from edgeface.management.sync.status import DeliveryState, DoorStatus, list_stored_statuses
from edgeface.management.web.forms import get_site
from edgeface.site.doors import Door
from edgeface.site.events import SiteEvent

_MAX_LISTED_ALARMS = 3
_MAX_LISTED_RESTRICTIONS = 5
_RANK_BY_KIND = {kind: rank for rank, kind in enumerate(RestrictionKind)}


@dataclass(frozen=True)
class Warnings:
    doors_by_restriction: dict[str, list[Door]]
    """The doors that lack each of the most urgent restrictions, by its description."""
    unlisted_restriction_count: int
    delayed_statuses: list[DoorStatus]
    """Doors with undelivered changes that the reconcile loop cannot deliver now."""
    alarms: list[SiteEvent]
    alarm_count: int


def get_door_statuses() -> list[DoorStatus]:
    """Return the last known status of every door, without using the network."""
    if "door_statuses" not in g:
        loop = current_app.extensions.get("reconcile_loop")
        g.door_statuses = loop.list_statuses(get_site()) if loop else list_stored_statuses(get_site())
    statuses: list[DoorStatus] = g.door_statuses
    return statuses


def collect_warnings() -> Warnings:
    statuses = get_door_statuses()
    # A door's restrictions are sorted by urgency, and there can be thousands.
    candidates = [
        (restriction, status.door)
        for status in statuses
        for restriction in status.restrictions[:_MAX_LISTED_RESTRICTIONS]
    ]
    doors_by_description = defaultdict(list)
    for restriction, door in sorted(candidates, key=lambda pair: _RANK_BY_KIND[pair[0].kind]):
        doors_by_description[restriction.description].append(door)
    listed = dict(islice(doors_by_description.items(), _MAX_LISTED_RESTRICTIONS))
    return Warnings(
        listed,
        sum(len(status.restrictions) for status in statuses) - sum(map(len, listed.values())),
        [
            status
            for status in statuses
            if not status.up_to_date and status.state is not DeliveryState.PENDING
        ],
        list_open_alarms(get_site(), _MAX_LISTED_ALARMS),
        count_open_alarms(get_site()),
    )
