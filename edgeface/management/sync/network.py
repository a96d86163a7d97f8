"""One synchronization pass over the network, for any number of doors in parallel."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from contextlib import suppress
from functools import partial

from edgeface.errors import EdgefaceError
from edgeface.management.sync import delivery
from edgeface.management.sync.client import DoorClient, RefusedError, UnreachableError, load_site_identity
from edgeface.management.sync.delivery import SignedBundle, SyncResult, UpgradeNeededError
from edgeface.management.sync.desired import is_extractor_outdated
from edgeface.protocol.messages import PROTOCOL_VERSION, DoorInventory, DoorReport
from edgeface.site.collection import refresh_events
from edgeface.site.database import Site
from edgeface.site.delivery import delete_deliveries
from edgeface.site.doors import Door, list_doors
from edgeface.site.revisions import get_revision
from edgeface.vision.pipeline_config import Network

SYNC_ERRORS = (EdgefaceError, OSError, sqlite3.Error)
_MAX_PARALLEL_DOORS = 64  # macOS gives a process 256 file descriptors.
_CONFIRMATION_TIMEOUT_SECONDS = 30


def map_doors[Result](
    site: Site, doors: Sequence[Door], function: Callable[[Site, Door], Result], timeout: float | None = None
) -> Iterator[Result]:
    """Call `function` for each door, with its own thread and connection, and yield results as they complete.

    Raises TimeoutError after `timeout` seconds, and leaves the remaining threads running.
    """
    semaphore = threading.Semaphore(_MAX_PARALLEL_DOORS)

    def run_function(door: Door, future: Future[Result]) -> None:
        try:
            with semaphore, Site.open(site.directory) as thread_site:
                result = function(thread_site, door)
            future.set_result(result)
        except Exception as error:
            future.set_exception(error)

    futures = [Future[Result]() for _ in doors]
    for arguments in zip(doors, futures, strict=True):
        # An executor joins its threads at exit, so Ctrl-C would wait for the slowest door.
        threading.Thread(target=run_function, args=arguments, daemon=True).start()
    for future in as_completed(futures, timeout):
        yield future.result()


def sync_doors(
    site: Site, doors: Sequence[Door] | None = None, *, overwrite: bool = False
) -> Iterator[SyncResult]:
    """Sync `doors`, or all that have an address. A door that fails has an `error`, and delays no other."""
    targets = [door for door in list_doors(site) if door.address] if doors is None else doors
    sync_door = partial(_sync_door, overwrite=overwrite)
    initial_revision, reached_names = get_revision(site), set()
    for result in map_doors(site, targets, sync_door):
        if result.error is None or result.is_conflict:
            reached_names.add(result.door)
        yield result
    # One door may have reported a removal after another had received its bundle.
    if get_revision(site) != initial_revision:
        stale = [
            door
            for door in list_doors(site)
            if door.name in reached_names and door.sent_revision != get_revision(site)
        ]
        yield from map_doors(site, stale, sync_door)
    with suppress(sqlite3.OperationalError):  # On a full disk, the results matter more than the expiry.
        refresh_events(site)


def push_changes(
    site: Site,
    doors: Sequence[Door],
    function: Callable[[Site, DoorClient, SyncResult], object] | None = None,
) -> list[SyncResult]:
    """Deliver pending changes to `doors` and collect nothing. Returns within 30 s, ordered as `doors`.

    `function` replaces the default delivery step.
    """

    def push_to_door(thread_site: Site, door: Door) -> SyncResult:
        result = SyncResult(door.name)
        try:
            client = DoorClient(door, load_site_identity(thread_site))
            if function:
                function(thread_site, client, result)
            else:
                deliver_changes(thread_site, client, client.send_time(), result)
                result.faults = client.fetch_report().health.faults
        except SYNC_ERRORS as error:
            result.record_error(error)
        return result

    timeout_message = f"No confirmation within {_CONFIRMATION_TIMEOUT_SECONDS} seconds."
    results = {door.name: SyncResult(door.name, error=timeout_message) for door in doors}
    with suppress(TimeoutError):
        for result in map_doors(site, doors, push_to_door, _CONFIRMATION_TIMEOUT_SECONDS):
            results[result.door] = result
    return list(results.values())


def deliver_changes(
    site: Site, client: DoorClient, report: DoorReport, result: SyncResult, *, overwrite: bool = False
) -> None:
    """Bring the door that sent `report` up to date.

    If the full bundle cannot be delivered, for a conflict or any other cause, the site's restrictions are
    applied to the door's own bundle before the error is raised.
    """
    door = record_report(site, client.door_id, report)
    if delivery.is_current(site, door, report.holdings):
        return
    try:
        if door.doubt:
            delivery.verify_door_state(site, door.id, client.fetch_bundle(), result, overwrite)
        if report.protocol_version < PROTOCOL_VERSION:
            raise UpgradeNeededError(report.version)
        if is_extractor_outdated(site):
            raise delivery.OutdatedExtractorError
        if networks := [
            each for each in site.pipeline_config.networks if each not in report.holdings.networks
        ]:
            _send_restrictions(site, client)  # First, because an upload can take minutes.
            for network in networks:
                client.request("PUT", f"/models/{network}", delivery.read_published_model(site, network))
        if not report.holdings.serial:
            # A first bundle restricts nothing, and must not admit faces before the passive check can run.
            send_passive_models(site, client, report)
        signed = delivery.sign_current_bundle(site, door.id)
        inventory = _send_bundle(site, client, signed)
    except UnreachableError:
        raise
    except EdgefaceError:
        with suppress(EdgefaceError):
            if _send_restrictions(site, client):
                result.notes.append("This site's restrictions were delivered.")
            result.restrictions_delivered = True
        raise
    result.people = len(signed.bundle.rules.subjects)
    if inventory.revision is None:
        result.notes.append("The door has no room for a spare copy of its gallery. Free some of its disk.")


def record_report(site: Site, door_id: str, report: DoorReport) -> Door:
    return delivery.record_inventory(
        site, door_id, report.holdings, report.version, report.settings, max_age_seconds=600
    )


def list_unsent_passive_models(site: Site, report: DoorReport) -> list[Network]:
    if report.protocol_version < PROTOCOL_VERSION:
        return []
    return [network for network in delivery.list_passive_models(site) if network in report.missing_models]


def send_passive_models(site: Site, client: DoorClient, report: DoorReport) -> None:
    for network in list_unsent_passive_models(site, report):
        client.request("PUT", f"/models/{network}", delivery.read_published_model(site, network))


def _sync_door(site: Site, door: Door, overwrite: bool) -> SyncResult:
    result = SyncResult(door.name)
    try:
        client = DoorClient(door, load_site_identity(site))
        report = client.send_time()
        delivery.record_inventory(site, door.id, report.holdings, report.version, report.settings)
        try:
            deliver_changes(site, client, report, result, overwrite=overwrite)
        except UnreachableError:
            raise
        except EdgefaceError as error:
            result.record_error(error)
        result.collected = client.collect_into(site)
        client.collect_snapshots(site)
        if report.holdings.serial:
            send_passive_models(site, client, report)
        result.faults = (report if result.people is None else client.fetch_report()).health.faults
    except SYNC_ERRORS as error:
        result.record_error(error)
    return result


def _send_bundle(site: Site, client: DoorClient, signed: SignedBundle) -> DoorInventory:
    serial = signed.bundle.serial
    try:
        inventory = client.send_bundle(signed.content)
    except RefusedError:
        delete_deliveries(site, client.door_id, range(serial, serial + 1))
        inventory = client.fetch_report().holdings
        # A concurrent sync from this site may have delivered a newer bundle.
        door = delivery.record_inventory(site, client.door_id, inventory)
        if inventory.serial <= serial or delivery.is_foreign(site, door, inventory):
            raise
        return inventory
    delivery.record_inventory(site, client.door_id, inventory)
    return inventory


def _send_restrictions(site: Site, client: DoorClient) -> bool:
    """Apply the site's restrictions to the door's own bundle. Returns whether it lacked any."""
    if not (held := client.fetch_bundle()):
        return False
    delivery.record_held_bundle(site, client.door_id, held)
    if not (signed := delivery.sign_restricted_bundle(site, client.door_id, held)):
        return False
    try:
        _send_bundle(site, client, signed)
    except RefusedError:
        if held.gallery.extractor_id == site.get_setting("extractor_id"):
            raise
        if signed := delivery.sign_restricted_bundle(site, client.door_id, held, use_site_references=True):
            _send_bundle(site, client, signed)
    return True
