"""Operations on groups, by id. Each raises NotFoundError for an id that no longer exists."""

from collections.abc import Iterable

from edgeface.site import groups, names, people, schedules
from edgeface.site.change_log import record_change
from edgeface.site.database import Site
from edgeface.site.doors import get_door
from edgeface.site.groups import Group, Permit


def create_group(site: Site, name: str, *, exist_ok: bool = False) -> str:
    """Create a group without permits and return its id. A `name` in use is an error, unless `exist_ok`."""
    with site.write() as db:
        if exist_ok and (group_id := names.find_id(db, "groups", name)):
            return group_id
        names.require_unused(db, "groups", names.clean_name(name))
        record_change(site, "group.add", names.clean_name(name))
        return groups.ensure_group(site, name)


def rename_group(site: Site, group_id: str, name: str) -> None:
    with site.write():
        old_name = groups.get_group(site, group_id).name
        groups.rename_group(site, group_id, name)
        record_change(site, "group.rename", f"{old_name} to {names.clean_name(name)}")


def remove_group(site: Site, group_id: str) -> int:
    """Return how many members are left without a group, and so without a door."""
    with site.write():
        record_change(site, "group.remove", groups.get_group(site, group_id).name)
        return groups.remove_group(site, group_id)


def allow_door(
    site: Site, group_id: str, door_id: str | None, schedule_id: str | None, *, replace: bool = False
) -> None:
    """Add a permit. None means every door, or any time.

    `replace` deletes the group's other permits with the same `door_id`; by default they all apply.
    """
    with site.write():
        group = groups.get_group(site, group_id)
        door_name = None if door_id is None else get_door(site, door_id).name
        schedule_name = None if schedule_id is None else schedules.get_schedule(site, schedule_id).name
        permit = Permit(door_id, door_name, schedule_name, schedule_id)
        if replace:
            replaced = [other for other in group.permits if other.door_id == door_id and other != permit]
            if replaced:
                _revoke_permits(site, group, replaced)
        if permit not in group.permits:
            groups.add_permit(site, group_id, door_id, schedule_id)
            record_change(site, "group.allow", f"{group.name}: {permit}")


def disallow_door(site: Site, group_id: str, door_id: str | None) -> None:
    """Delete all of the group's permits with this `door_id`. None selects those for every door."""
    with site.write():
        group = groups.get_group(site, group_id)
        _revoke_permits(site, group, [permit for permit in group.permits if permit.door_id == door_id])


def disallow_schedule(site: Site, group_id: str, door_id: str | None, schedule_id: str | None) -> None:
    """Delete the one permit with this `door_id` and `schedule_id`."""
    with site.write():
        group = groups.get_group(site, group_id)
        matches = [p for p in group.permits if (p.door_id, p.schedule_id) == (door_id, schedule_id)]
        _revoke_permits(site, group, matches)


def _revoke_permits(site: Site, group: Group, permits: list[Permit]) -> None:
    if not permits:
        raise names.NotFoundError(f"{group.name} has no such rule. Its rules: {format_permits(group)}.")
    groups.delete_permits(site, group.id, permits)
    for permit in permits:
        record_change(site, "group.disallow", f"{group.name}: {permit}")


def set_membership(site: Site, group_id: str, subject_ids: Iterable[str], *, is_member: bool) -> None:
    """Add the subjects to the group or remove them, in one transaction."""
    with site.write():
        group_name = groups.get_group(site, group_id).name
        for subject_id in subject_ids:
            if (group_name in people.get_person(site, subject_id).groups) != is_member:
                groups.set_member(site, subject_id, group_id, is_member)
                record_change(
                    site, "group.join" if is_member else "group.leave", group_name, subject_id=subject_id
                )


def format_permits(group: Group) -> str:
    return "; ".join(map(str, group.permits)) or "no door"


def find_overriding_permit(group: Group, door_id: str | None, schedule_id: str | None) -> Permit | None:
    """Return a permit that opens `door_id` at any time, which makes the limit `schedule_id` ineffective."""
    if schedule_id is None:
        return None
    return next((p for p in group.permits if p.schedule_id is None and p.door_id in (None, door_id)), None)
