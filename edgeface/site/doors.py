"""The site's doors and their pairings."""

import sqlite3
import time
from dataclasses import dataclass, fields

from edgeface.errors import EdgefaceError
from edgeface.site.collection import LOCAL_DOOR
from edgeface.site.database import Site, generate_id
from edgeface.site.door_rules import migrate_door_rules
from edgeface.site.events import get_event_doors
from edgeface.site.names import NotFoundError, build_name_key, clean_name
from edgeface.site.revisions import get_revision

_SELECT_DOORS = "SELECT * FROM doors JOIN pairings ON door_id = id"


@dataclass(frozen=True)
class Door:
    id: str
    name: str
    address: str | None
    """None for a door that syncs only by USB drive."""
    certificate: str
    secret: str | None
    sent_serial: int
    confirmed_revision: int | None
    doubt: str | None
    """A random token, set while the door may hold changes that this site lacks. A USB response echoes it."""
    paired_at: float
    synced_at: float | None
    sent_revision: int = 0
    lockdown_released: bool = False
    version: str | None = None
    """The edgeface version that the door last reported."""


_DOOR_COLUMNS = tuple(field.name for field in fields(Door))


def list_doors(site: Site) -> list[Door]:
    return [_parse_door_row(row) for row in site.db.execute(f"{_SELECT_DOORS} ORDER BY name")]


def get_door(site: Site, door_id: str) -> Door:
    row = site.db.execute(f"{_SELECT_DOORS} WHERE id = ?", (door_id,)).fetchone()
    if row is None:
        raise NotFoundError("That door has been removed.")
    return _parse_door_row(row)


def get_door_by_name(site: Site, name: str) -> Door:
    doors, name_key = list_doors(site), build_name_key(name)
    for door in doors:
        if build_name_key(door.name) == name_key:
            return door
    choices = f"The doors are: {', '.join(door.name for door in doors)}." if doors else "No door is paired."
    raise NotFoundError(f"There is no door named {name}. {choices}")


def get_logged_door_id(site: Site, name: str) -> str:
    """Return the id under which a door's events are stored, even if the door has been removed."""
    return _find_logged_door_id(site, name) or get_door_by_name(site, name).id


def allocate_door_id(site: Site, name: str) -> str:
    """Return the id to pair under. A previously used name keeps its id, and so its events."""
    if build_name_key(clean_name(name)) == LOCAL_DOOR:
        raise EdgefaceError(f"The name {LOCAL_DOOR} is reserved for `edgeface run --site`. Choose another.")
    return _find_logged_door_id(site, name) or generate_id()


def save_door(
    site: Site, door_id: str, name: str, address: str | None, certificate: str, secret: str | None = None
) -> Door:
    """Record a pairing. Pairing the same device again keeps its delivery state and log position."""
    with site.write() as db:
        db.execute("INSERT INTO doors VALUES (?, ?) ON CONFLICT (id) DO NOTHING", (door_id, clean_name(name)))
        migrate_door_rules(site, door_id)
        db.execute("INSERT OR IGNORE INTO logs (door_id, name) VALUES (?, ?)", (door_id, clean_name(name)))
        if not db.execute("SELECT 1 FROM pairings WHERE certificate = ?", (certificate,)).fetchone():
            # A new device starts a new hash chain, and holds no bundle.
            db.execute("UPDATE logs SET sequence = NULL, digest = NULL WHERE door_id = ?", (door_id,))
            db.execute("DELETE FROM deliveries WHERE door_id = ?", (door_id,))
        db.execute(
            """INSERT INTO pairings (door_id, address, certificate, secret, paired_at)
            VALUES (?1, ?2, ?3, ?4, ?5)
            ON CONFLICT (door_id) DO UPDATE SET address = ?2, certificate = ?3, secret = ?4,
                confirmed_revision = iif(certificate = ?3, confirmed_revision, NULL),
                paired_at = iif(certificate = ?3, paired_at, ?5)""",
            (door_id, address, certificate, secret, time.time()),
        )
    return get_door(site, door_id)


def update_pairing(site: Site, door_id: str, **columns: object) -> None:
    assignments = ", ".join(f"{column} = ?" for column in columns)
    with site.write() as db:
        db.execute(f"UPDATE pairings SET {assignments} WHERE door_id = ?", [*columns.values(), door_id])


def mark_doors_unverified(site: Site) -> None:
    """Mark every door as possibly holding changes that this site lacks."""
    with site.write() as db:
        db.execute("UPDATE pairings SET doubt = ?, lockdown_released = 0", (generate_id(),))


def delete_door(site: Site, door_id: str) -> None:
    """Delete a door and its pairing. Its events stay until they expire."""
    with site.write() as db:
        db.execute("DELETE FROM doors WHERE id = ?", (door_id,))


def is_confirmed(site: Site, door: Door) -> bool:
    """Return whether the door has confirmed the site's current revision."""
    return door.confirmed_revision == get_revision(site) and not door.doubt


def get_door_settings(site: Site, door_id: str) -> str | None:
    """Return the stored copy of a door's settings, which holds no password."""
    row = site.db.execute("SELECT body FROM door_settings WHERE door_id = ?", (door_id,)).fetchone()
    return str(row[0]) if row else None


def save_door_settings(site: Site, door_id: str, settings: str) -> None:
    with site.write() as db:
        db.execute("REPLACE INTO door_settings VALUES (?, ?)", (door_id, settings))


def _find_logged_door_id(site: Site, name: str) -> str | None:
    ids_by_key = {build_name_key(logged): door_id for logged, door_id in get_event_doors(site).items()}
    return ids_by_key.get(build_name_key(name))


def _parse_door_row(row: sqlite3.Row) -> Door:
    return Door(*(row[column] for column in _DOOR_COLUMNS))
