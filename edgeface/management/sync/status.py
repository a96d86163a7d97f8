"""Each door's delivery state and health: stored, as last observed, or fetched now."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum

from edgeface.access.health import Health
from edgeface.errors import EdgefaceError
from edgeface.management.sync import delivery
from edgeface.management.sync.client import DoorClient, load_site_identity
from edgeface.management.sync.conflicts import SyncConflictError, find_conflicts
from edgeface.management.sync.network import SYNC_ERRORS, map_doors
from edgeface.management.sync.permissions import Manifest, RestrictionKind
from edgeface.management.sync.restrictions import Restriction, compare_with_site, list_restrictions
from edgeface.protocol.messages import PROTOCOL_VERSION, DoorReport
from edgeface.site.database import Site
from edgeface.site.door_rules import is_in_lockdown
from edgeface.site.doors import Door, is_confirmed, list_doors
from edgeface.site.names import NotFoundError

_LOCKDOWN_KINDS = (RestrictionKind.LOCKDOWN, RestrictionKind.LOCKDOWN_END)


class DeliveryState(StrEnum):
    CURRENT = "current"
    PENDING = "pending"
    OFFLINE = "offline"
    USB = "usb"
    """Changes are waiting for a USB drive."""
    CONFLICT = "conflict"
    FAILED = "failed"
    UPGRADE_NEEDED = "upgrade_needed"


@dataclass(frozen=True)
class Observation:
    """What is known of a door beyond the site's database. Times are Unix times."""

    reachable: bool | None = None
    report: DoorReport | None = None
    reported_at: float | None = None
    unreachable_since: float | None = None
    connection_error: str | None = None
    delivery_error: Exception | None = None


@dataclass(frozen=True)
class DoorStatus:
    door: Door
    state: DeliveryState
    up_to_date: bool
    restrictions: tuple[Restriction, ...]
    """The restrictions that the door has not confirmed."""
    lockdown: bool
    """Whether the site has ordered a lockdown of this door."""
    lockdown_confirmed: bool
    """Whether the door's actual state is known to equal `lockdown`."""
    reachable: bool | None = None
    """None for a door that has not been contacted."""
    health: Health | None = None
    """The last known health, which is stale unless `reachable`."""
    reported_at: float | None = None
    unreachable_since: float | None = None
    undelivered_since: float | None = None
    """When the reconcile loop first saw that `restrictions` was not empty."""
    clock_offset: float | None = None
    """The seconds by which the door's clock is ahead of this machine's."""
    problem: str | None = None
    version: str | None = None
    missing_models: tuple[str, ...] = ()
    unconfirmed_removals: int = 0


def build_status(
    site: Site, door: Door, observation: Observation, restrictions: tuple[Restriction, ...] | None = None
) -> DoorStatus:
    """Combine the database with `observation`, offline. `restrictions` overrides the stored ones."""
    report = observation.report
    live_report = report if observation.reachable else None
    restrictions = list_restrictions(site, door) if restrictions is None else restrictions
    lockdown, up_to_date = is_in_lockdown(site, door.id), is_confirmed(site, door)
    if live_report and live_report.health.lockdown and lockdown:
        restrictions = tuple(each for each in restrictions if each.kind is not RestrictionKind.LOCKDOWN)
    lockdown_confirmed = not any(each.kind in _LOCKDOWN_KINDS for each in restrictions[:2])
    if report and not lockdown and set(report.health.lockdown_sources) - {"bundle"}:
        lockdown_confirmed = False
    if live_report and _needs_repair(site, live_report):
        up_to_date = False
    return DoorStatus(
        door,
        _classify_delivery(door, observation, up_to_date),
        up_to_date,
        restrictions,
        lockdown,
        lockdown_confirmed,
        reachable=observation.reachable,
        health=report.health if report else None,
        reported_at=observation.reported_at,
        unreachable_since=observation.unreachable_since,
        clock_offset=report.health.time - (observation.reported_at or 0) if report else None,
        problem=_describe_problem(observation, up_to_date),
        version=report.version if report else door.version,
        missing_models=report.missing_models if report else (),
        unconfirmed_removals=sum(each.kind is RestrictionKind.REMOVED for each in restrictions),
    )


def list_stored_statuses(site: Site, observations: dict[str, Observation] | None = None) -> list[DoorStatus]:
    """Return every door's status without the network. `observations` maps door ids to what is known."""
    statuses = []
    for door in list_doors(site):
        with suppress(NotFoundError):  # Removed meanwhile.
            statuses.append(build_status(site, door, (observations or {}).get(door.id, Observation())))
    return statuses


def fetch_statuses(site: Site, doors: Sequence[Door] | None = None) -> list[DoorStatus]:
    """Query `doors`, or all, in parallel. Collects their events, for the alarms, and sends them nothing."""
    statuses = map_doors(site, list_doors(site) if doors is None else doors, _fetch_status)
    return sorted(statuses, key=lambda status: status.door.name)


def _fetch_status(site: Site, door: Door) -> DoorStatus:
    if door.address is None:
        return build_status(site, door, Observation())
    try:
        client = DoorClient(door, load_site_identity(site))
        report = client.fetch_report()
    except EdgefaceError as error:
        return build_status(site, door, Observation(reachable=False, connection_error=str(error)))
    observation = Observation(True, report, time.time())
    if report.protocol_version < PROTOCOL_VERSION:
        observation = replace(observation, delivery_error=delivery.UpgradeNeededError(report.version))
    restrictions: tuple[Restriction, ...] | None = None
    is_current = delivery.is_current(site, door, report.holdings)
    try:
        if is_current:
            restrictions = ()
        elif (door.doubt or delivery.is_foreign(site, door, report.holdings)) and (
            held := client.fetch_bundle()
        ):
            restrictions = compare_with_site(site, door, Manifest(held.rules, held.gallery.subject_ids))
            if descriptions := find_conflicts(site, door.id, held):
                observation = replace(observation, delivery_error=SyncConflictError(descriptions))
        client.collect_into(site)
    except SYNC_ERRORS as error:
        observation = replace(observation, connection_error=str(error))
    # The report is more recent than the stored confirmation.
    confirmed_revision = report.holdings.revision if is_current else None
    return build_status(site, replace(door, confirmed_revision=confirmed_revision), observation, restrictions)


def _needs_repair(site: Site, report: DoorReport) -> bool:
    inventory = report.holdings
    return _has_damaged_bundle(report) or not set(site.pipeline_config.networks) <= set(inventory.networks)


def _has_damaged_bundle(report: DoorReport) -> bool:
    return bool(report.holdings.serial) and report.holdings.revision is None


def _classify_delivery(door: Door, observation: Observation, up_to_date: bool) -> DeliveryState:
    if observation.reachable is False:
        return DeliveryState.OFFLINE
    if up_to_date:
        return DeliveryState.CURRENT
    match observation.delivery_error:
        case None:
            return DeliveryState.PENDING if door.address else DeliveryState.USB
        case SyncConflictError():
            return DeliveryState.CONFLICT
        case delivery.UpgradeNeededError():
            return DeliveryState.UPGRADE_NEEDED
        case _:
            return DeliveryState.FAILED


def _describe_problem(observation: Observation, up_to_date: bool) -> str | None:
    report = observation.report
    if observation.connection_error:
        return observation.connection_error
    if observation.delivery_error and not up_to_date:
        return str(observation.delivery_error)
    if report and _has_damaged_bundle(report):
        return "A copy of its gallery is damaged or missing. A sync repairs it."
    return None
