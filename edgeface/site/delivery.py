"""The record of the bundles that each door may hold: the last confirmed one, and those sent since."""

from typing import NamedTuple

from edgeface.site.database import Site
from edgeface.site.doors import Door

FOREIGN_REVISION = -1
"""Recorded for a bundle that this copy of the site did not build. It matches no revision."""


class Delivery(NamedTuple):
    serial: int
    revision: int
    digest: str
    """Identifies the bundle's manifest."""
    threshold: float


def list_deliveries(site: Site, door_id: str) -> list[Delivery]:
    query = "SELECT serial, revision, digest, threshold FROM deliveries WHERE door_id = ? ORDER BY serial"
    return [Delivery(*row) for row in site.db.execute(query, (door_id,))]


def add_delivery(site: Site, door_id: str, delivery: Delivery, manifest_json: bytes) -> None:
    with site.write() as db:
        db.execute("DELETE FROM deliveries WHERE door_id = ? AND serial = ?", (door_id, delivery.serial))
        if not db.execute("SELECT 1 FROM manifests WHERE digest = ?", (delivery.digest,)).fetchone():
            db.execute("INSERT INTO manifests (digest, body) VALUES (?, ?)", (delivery.digest, manifest_json))
        db.execute("INSERT INTO deliveries VALUES (?, ?, ?, ?, ?)", (door_id, *delivery))


def delete_deliveries(site: Site, door_id: str, serials: range) -> None:
    """Delete the deliveries with these serial numbers, and any manifest that is then unreferenced."""
    with site.write() as db:
        query = "DELETE FROM deliveries WHERE door_id = ? AND serial >= ? AND serial < ?"
        db.execute(query, (door_id, serials.start, serials.stop))


def get_confirmed_thresholds(site: Site) -> dict[str, float]:
    """Map the name of each door that has confirmed a bundle to the threshold in that bundle."""
    query = """SELECT name, threshold, min(serial) FROM deliveries
        JOIN doors ON id = deliveries.door_id JOIN pairings USING (door_id)
        WHERE revision IN (confirmed_revision, ?) GROUP BY door_id"""
    return {row[0]: row[1] for row in site.db.execute(query, (FOREIGN_REVISION,))}


def read_manifest_json(site: Site, digest: str) -> bytes | None:
    row = site.db.execute("SELECT body FROM manifests WHERE digest = ?", (digest,)).fetchone()
    return bytes(row[0]) if row else None


def list_erased_ids(site: Site) -> tuple[str, ...]:
    return tuple(row[0] for row in site.db.execute("SELECT subject_id FROM erasures"))


def list_unconfirmed_erasures(site: Site, door: Door) -> list[str]:
    """Return the ids erased since the door last confirmed. Version 0.1.0 recorded nothing more exact."""
    if not door.sent_serial:
        return []
    query = "SELECT subject_id FROM erasures WHERE iif(?1 IS NULL, at >= ?2, revision > ?1)"
    return [row[0] for row in site.db.execute(query, (door.confirmed_revision, door.paired_at))]
