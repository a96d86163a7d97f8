"""Groups, their memberships, and their permits: which doors they may use on which schedules."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from edgeface.site import names
from edgeface.site.capacity import require_capacity
from edgeface.site.database import Site, generate_id
from edgeface.site.revisions import track_changes


@dataclass(frozen=True)
class Permit:
    door_id: str | None
    door: str | None
    """The door's name. None means every door."""
    schedule: str | None
    """The schedule's name. None means any time."""
    schedule_id: str | None

    def __str__(self) -> str:
        return f"{self.door or 'every door'}, {self.schedule or 'any time'}"


@dataclass(frozen=True)
class Group:
    id: str
    name: str
    members: int
    """The member count."""
    permits: list[Permit]


def _select_groups(site: Site, group_id: str | None) -> list[Group]:
    # Two conditions, because SQLite uses no index for `?1 IS NULL OR group_id = ?1`.
    condition = "? IS NULL" if group_id is None else "group_id = ?"
    permits_by_group = defaultdict(list)
    for row_group_id, *columns in site.db.execute(
        "SELECT group_id, door_id, d.name, s.name, schedule_id FROM permits"
        " LEFT JOIN doors d ON d.id = door_id LEFT JOIN schedules s ON s.id = schedule_id"
        f" WHERE {condition} ORDER BY d.name, s.name",
        (group_id,),
    ):
        permits_by_group[row_group_id].append(Permit(*columns))
    rows = site.db.execute(
        "SELECT id, name, (SELECT count(*) FROM memberships WHERE group_id = id) FROM groups"
        f" WHERE {condition.replace('group_id', 'id')} ORDER BY name_key",
        (group_id,),
    )
    return [Group(row_id, name, count, permits_by_group[row_id]) for row_id, name, count in rows]


def list_groups(site: Site) -> list[Group]:
    return _select_groups(site, None)


def get_group_ids_by_name(site: Site) -> dict[str, str]:
    return dict(site.db.execute("SELECT name, id FROM groups").fetchall())


def get_permitted_group_names(site: Site) -> set[str]:
    """Return the names of the groups that have a permit."""
    return {
        row[0]
        for row in site.db.execute("SELECT name FROM groups WHERE id IN (SELECT group_id FROM permits)")
    }


def get_group(site: Site, group_id: str) -> Group:
    """Raise NotFoundError if `group_id` does not exist."""
    if matches := _select_groups(site, group_id):
        return matches[0]
    raise names.NotFoundError("That group has been removed.")


def get_group_id(site: Site, name: str) -> str:
    return names.require_id(site.db, "groups", name)


def ensure_group(site: Site, name: str) -> str:
    """Return the id of the group called `name`, creating it without permits if it does not exist."""
    with site.write() as db:
        if group_id := names.find_id(db, "groups", name):
            return group_id
        require_capacity(db, "groups")
        row = (generate_id(), names.clean_name(name), names.build_name_key(name))
        db.execute("INSERT INTO groups (id, name, name_key) VALUES (?, ?, ?)", row)
        return row[0]


def rename_group(site: Site, group_id: str, name: str) -> None:
    with site.write() as db:
        names.rename_row(db, "groups", group_id, name)


def remove_group(site: Site, group_id: str) -> int:
    """Delete the group with its permits and memberships. Return how many members had no other group."""
    with track_changes(site) as db:
        query = "SELECT 1 FROM memberships GROUP BY subject_id HAVING count(*) = 1 AND max(group_id) = ?"
        ungrouped_count = len(db.execute(query, (group_id,)).fetchall())
        db.execute("DELETE FROM groups WHERE id = ?", (group_id,))
    return ungrouped_count


def add_permit(site: Site, group_id: str, door_id: str | None, schedule_id: str | None) -> None:
    """Add a permit to the group's others. None means every door, or any time. A duplicate is ignored."""
    with track_changes(site) as db:
        db.execute(
            "INSERT INTO permits (group_id, door_id, schedule_id) SELECT ?1, ?2, ?3 WHERE NOT EXISTS"
            " (SELECT 1 FROM permits WHERE (group_id, door_id, schedule_id) IS (?1, ?2, ?3))",
            (group_id, door_id, schedule_id),
        )


def delete_permits(site: Site, group_id: str, permits: Iterable[Permit]) -> None:
    with track_changes(site) as db:
        db.executemany(
            "DELETE FROM permits WHERE (group_id, door_id, schedule_id) IS (?, ?, ?)",
            [(group_id, permit.door_id, permit.schedule_id) for permit in permits],
        )


def _get_group_ids(site: Site, subject_id: str) -> set[str]:
    rows = site.db.execute("SELECT group_id FROM memberships WHERE subject_id = ?", (subject_id,))
    return {group_id for (group_id,) in rows}


def set_member(site: Site, subject_id: str, group_id: str, is_member: bool) -> None:
    """Add or remove one membership. Joining clears the subject's `all_doors` flag; leaving never sets it."""
    with site.write():
        group_ids = _get_group_ids(site, subject_id)
        if is_member != (group_id in group_ids):
            set_groups(site, subject_id, group_ids ^ {group_id})


def set_groups(site: Site, subject_id: str, group_ids: Iterable[str]) -> None:
    """Limit the subject to the permits of `group_ids`. An empty collection grants no door."""
    with track_changes(site) as db:
        old_ids, new_ids = _get_group_ids(site, subject_id), set(group_ids)
        db.executemany(
            "DELETE FROM memberships WHERE subject_id = ? AND group_id = ?",
            [(subject_id, group_id) for group_id in old_ids - new_ids],
        )
        db.executemany(
            "INSERT INTO memberships (subject_id, group_id) VALUES (?, ?)",
            [(subject_id, group_id) for group_id in new_ids - old_ids],
        )
        db.execute("UPDATE subjects SET all_doors = 0 WHERE id = ? AND all_doors", (subject_id,))


def allow_all_doors(site: Site, subject_id: str) -> None:
    """Delete the subject's memberships, and grant every door at any time."""
    with track_changes(site) as db:
        db.execute("DELETE FROM memberships WHERE subject_id = ?", (subject_id,))
        db.execute("UPDATE subjects SET all_doors = 1 WHERE id = ? AND NOT all_doors", (subject_id,))
