"""Per-door settings, and the `Rules` that a door receives. Free of NumPy."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from edgeface.access.rules import DEFAULT_SNAPSHOT_RETENTION_DAYS, Mode, Rules, Subject
from edgeface.errors import EdgefaceError
from edgeface.site.database import Site
from edgeface.site.names import NotFoundError, build_name_key
from edgeface.site.revisions import track_changes
from edgeface.site.schedules import list_holidays, list_schedules
from edgeface.site.subject_table import GroupSchedule, SubjectTable
from edgeface.storage.database import run_transaction

MAX_SNAPSHOT_RETENTION_DAYS = 365
_DOOR_NAME_SQL = "(SELECT name FROM doors WHERE id = ?)"


@dataclass(frozen=True)
class DoorRules:
    mode: Mode = Mode.ANY
    lockdown: bool = False
    unlocked_schedule_id: str | None = None
    skip_turn: bool = False
    snapshots: bool = False
    snapshot_retention_days: int = DEFAULT_SNAPSHOT_RETENTION_DAYS


def get_door_rules(site: Site, door_id: str) -> DoorRules:
    """Raise NotFoundError if `door_id` does not exist."""
    row = site.db.execute(
        "SELECT mode, lockdown, unlocked_schedule_id, skip_turn, snapshots, snapshot_retention_days"
        " FROM doors LEFT JOIN door_rules ON door_name = name WHERE id = ?",
        (door_id,),
    ).fetchone()
    if row is None:
        raise NotFoundError("That door is no longer part of this site.")
    mode, lockdown, schedule_id, skip_turn, snapshots, retention_days = row
    if mode is None:
        return DoorRules()
    return DoorRules(
        Mode(mode), bool(lockdown), schedule_id, bool(skip_turn), bool(snapshots), retention_days
    )


def migrate_door_rules(site: Site, door_id: str) -> None:
    """Give a newly paired door the rules of a removed door with an equivalent name.

    The table's NOCASE collation folds only ASCII, so the join alone does not find them.
    """
    with site.write() as db:
        (door_name,) = db.execute("SELECT name FROM doors WHERE id = ?", (door_id,)).fetchone()
        orphan_query = "SELECT door_name FROM door_rules WHERE door_name NOT IN (SELECT name FROM doors)"
        for (old_name,) in db.execute(orphan_query).fetchall():
            if build_name_key(old_name) == build_name_key(door_name):
                db.execute(
                    "UPDATE OR IGNORE door_rules SET door_name = ? WHERE door_name = ?", (door_name, old_name)
                )


def _set_column(site: Site, door_id: str, column: str, value: object) -> None:
    with track_changes(site) as db:
        if getattr(get_door_rules(site, door_id), column) == value:
            return
        db.execute(
            f"INSERT OR IGNORE INTO door_rules (door_name, mode, lockdown) VALUES ({_DOOR_NAME_SQL}, ?, 0)",
            (door_id, Mode.ANY),
        )
        db.execute(f"UPDATE door_rules SET {column} = ? WHERE door_name = {_DOOR_NAME_SQL}", (value, door_id))


def set_mode(site: Site, door_id: str, mode: Mode) -> None:
    _set_column(site, door_id, "mode", mode)


def set_unlocked_hours(site: Site, door_id: str, schedule_id: str | None) -> None:
    _set_column(site, door_id, "unlocked_schedule_id", schedule_id)


def set_skip_turn(site: Site, door_id: str, enabled: bool) -> None:
    _set_column(site, door_id, "skip_turn", enabled)


def set_snapshots(site: Site, door_id: str, enabled: bool) -> None:
    _set_column(site, door_id, "snapshots", enabled)


def set_snapshot_retention(site: Site, door_id: str, days: int) -> None:
    if not 1 <= days <= MAX_SNAPSHOT_RETENTION_DAYS:
        raise EdgefaceError(
            f"Snapshot retention must be 1 to {MAX_SNAPSHOT_RETENTION_DAYS} days, not {days}."
        )
    _set_column(site, door_id, "snapshot_retention_days", days)


def set_lockdown(site: Site, door_id: str | None, on: bool) -> None:
    """Start or end a lockdown of one door or, if `door_id` is None, of the whole site."""
    with track_changes(site) as db:
        if door_id is None:
            site.configure(lockdown=on)
            db.execute("UPDATE door_rules SET lockdown = lockdown AND ?", (on,))
            return
        if not on and site.get_setting("lockdown"):
            # Convert the site lockdown to per-door lockdowns, so that the other doors stay in it.
            site.configure(lockdown=False)
            for (other_id,) in db.execute("SELECT id FROM doors").fetchall():
                _set_column(site, other_id, "lockdown", True)
        _set_column(site, door_id, "lockdown", on)


def is_in_lockdown(site: Site, door_id: str | None) -> bool:
    return bool(site.get_setting("lockdown")) or (
        door_id is not None and get_door_rules(site, door_id).lockdown
    )


def build_rules(site: Site, door_id: str | None, subject_ids: Collection[str] | None = None) -> Rules:
    """Build the rules of `door_id`, for all subjects or only `subject_ids`.

    A `door_id` of None is a door with default settings. It lists every subject, and grants access to those
    who are permitted at all doors.
    """
    return RulesBuilder(site, [door_id], subject_ids).build_rules(door_id)


class RulesBuilder:
    """Reads the site once, in one transaction. `build_rules` then needs no database.

    Doors with equal permits share one tuple of subjects.
    """

    def __init__(
        self, site: Site, door_ids: Iterable[str | None], subject_ids: Collection[str] | None = None
    ) -> None:
        self._subjects_by_permits: dict[tuple[frozenset[GroupSchedule], bool], tuple[Subject, ...]] = {}
        with run_transaction(site.db, write=False):
            self._schedules = {named.id: named.schedule for named in list_schedules(site)}
            self._site_rules = Rules(
                time_zone=site.get_setting("time_zone"),
                holidays=frozenset(list_holidays(site)),
                lockdown=is_in_lockdown(site, None),
                pin_salt=site.get_setting("pin_salt"),
            )
            self._door_rules = {
                door_id: DoorRules() if door_id is None else get_door_rules(site, door_id)
                for door_id in door_ids
            }
            query = "SELECT group_id, schedule_id FROM permits WHERE door_id IS NULL OR door_id = ?"
            self._permits = {
                door_id: frozenset(map(tuple, site.db.execute(query, (door_id,))))
                for door_id in self._door_rules
            }
            self._table = SubjectTable(site, subject_ids)

    def build_rules(self, door_id: str | None) -> Rules:
        """`door_id` must be one of the constructor's `door_ids`."""
        door_rules, key = self._door_rules[door_id], (self._permits[door_id], door_id is None)
        if key not in self._subjects_by_permits:
            self._subjects_by_permits[key] = self._table.select_subjects(*key)
        subjects = self._subjects_by_permits[key]
        used_ids = {key for keys in {subject.schedules for subject in subjects} for key in keys or ()}
        return replace(
            self._site_rules,
            subjects=subjects,
            mode=door_rules.mode,
            schedules={key: schedule for key, schedule in self._schedules.items() if key in used_ids},
            unlocked_hours=self._schedules.get(door_rules.unlocked_schedule_id or ""),
            lockdown=self._site_rules.lockdown or door_rules.lockdown,
            skip_turn=door_rules.skip_turn,
            snapshots=door_rules.snapshots,
            snapshot_retention_days=door_rules.snapshot_retention_days,
        )
