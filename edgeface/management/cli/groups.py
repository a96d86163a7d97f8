"""The `group` commands."""

from dataclasses import asdict
from typing import Annotated

import typer

from edgeface.commandline import JsonFlag, create_app, print_json, print_message, print_table, print_warning
from edgeface.errors import EdgefaceError
from edgeface.management.cli.delivery import NoSyncFlag, deliver_restriction
from edgeface.management.cli.options import open_site, print_sync_reminder
from edgeface.management.services import groups as group_service
from edgeface.site import groups, people, schedules
from edgeface.site.database import Site
from edgeface.site.doors import get_door_by_name

app = create_app()
group_app = create_app("Manage groups: who may use which doors, and when.")
app.add_typer(group_app, name="group")

DoorArgument = Annotated[str | None, typer.Argument(help="A door's name.")]
AllDoorsFlag = Annotated[bool, typer.Option("--all-doors", help="Every door, including those added later.")]
NamesArgument = Annotated[list[str], typer.Argument(metavar="NAME...")]


def _print_group(site: Site, group_id: str) -> None:
    group = groups.get_group(site, group_id)
    print_message(f"{group.name} (members: {group.members}): {group_service.format_permits(group)}")


def _resolve_door_id(site: Site, door_name: str | None, all_doors: bool) -> str | None:
    if bool(door_name) == all_doors:
        raise EdgefaceError("Give either a door or --all-doors.")
    return get_door_by_name(site, door_name).id if door_name else None


@group_app.command("list")
def list_groups(context: typer.Context, as_json: JsonFlag = False) -> None:
    """List the groups and their doors."""
    all_groups = groups.list_groups(open_site(context))
    if as_json:
        for group in all_groups:
            print_json(asdict(group))
    else:
        rows = ((group.name, group.members, group_service.format_permits(group)) for group in all_groups)
        print_table(("GROUP", "MEMBERS", "DOORS"), rows)


@group_app.command("add")
def add_group(context: typer.Context, group: str) -> None:
    """Create a group. It may use no door until `group allow` gives it one."""
    site = open_site(context)
    _print_group(site, group_service.create_group(site, group, exist_ok=True))


@group_app.command("allow")
def allow_door(
    context: typer.Context,
    group: str,
    door: DoorArgument = None,
    all_doors: AllDoorsFlag = False,
    schedule: Annotated[str | None, typer.Option(help="Only during this schedule's hours.")] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Delete the group's other rules for this door.")
    ] = False,
    no_sync: NoSyncFlag = False,
) -> None:
    """Let a group use a door. Several schedules at one door all apply."""
    site = open_site(context)
    group_id, door_id = groups.get_group_id(site, group), _resolve_door_id(site, door, all_doors)
    schedule_id = None if schedule is None else schedules.get_schedule_id(site, schedule)
    group_service.allow_door(site, group_id, door_id, schedule_id, replace=replace)
    _print_group(site, group_id)
    if permit := group_service.find_overriding_permit(groups.get_group(site, group_id), door_id, schedule_id):
        remedy = "Repeat with --replace" if permit.door_id == door_id else "Use `group disallow --all-doors`"
        print_warning(
            f'The rule "{permit}" still applies, so {schedule} limits nothing. {remedy} to delete it.'
        )
    if replace:
        deliver_restriction(site, no_sync)
    else:
        print_sync_reminder(site)


@group_app.command("disallow")
def disallow_door(
    context: typer.Context,
    group: str,
    door: DoorArgument = None,
    all_doors: AllDoorsFlag = False,
    schedule: Annotated[str | None, typer.Option(help="Delete only the rule with this schedule.")] = None,
    no_sync: NoSyncFlag = False,
) -> None:
    """Delete a group's rules for a door."""
    site = open_site(context)
    group_id, door_id = groups.get_group_id(site, group), _resolve_door_id(site, door, all_doors)
    if schedule is None:
        group_service.disallow_door(site, group_id, door_id)
    else:
        group_service.disallow_schedule(site, group_id, door_id, schedules.get_schedule_id(site, schedule))
    _print_group(site, group_id)
    if any(permit.door_id is None for permit in groups.get_group(site, group_id).permits) and door:
        print_warning(f"{group} may still use {door}, through its rule for every door.")
    deliver_restriction(site, no_sync)


def _set_membership(site: Site, group_name: str, names: list[str], no_sync: bool, *, is_member: bool) -> None:
    group_id = groups.get_group_id(site, group_name)
    members = [people.get_person_by_name(site, name) for name in names]
    group_service.set_membership(site, group_id, [person.id for person in members], is_member=is_member)
    _print_group(site, group_id)
    # Joining is a restriction for a person who had every door.
    if not is_member or any(person.all_doors for person in members):
        deliver_restriction(site, no_sync)
    else:
        print_sync_reminder(site)


@group_app.command("join")
def join_group(context: typer.Context, group: str, names: NamesArgument, no_sync: NoSyncFlag = False) -> None:
    """Add people to a group. From then on, only their groups admit them."""
    _set_membership(open_site(context), group, names, no_sync, is_member=True)


@group_app.command("leave")
def leave_group(
    context: typer.Context, group: str, names: NamesArgument, no_sync: NoSyncFlag = False
) -> None:
    """Remove people from a group. A person with no group left may use no door."""
    _set_membership(open_site(context), group, names, no_sync, is_member=False)


@group_app.command("rename")
def rename_group(context: typer.Context, group: str, new_name: str) -> None:
    """Change a group's name."""
    site = open_site(context)
    group_id = groups.get_group_id(site, group)
    group_service.rename_group(site, group_id, new_name)
    _print_group(site, group_id)


@group_app.command("remove")
def remove_group(context: typer.Context, group: str, no_sync: NoSyncFlag = False) -> None:
    """Delete a group. Its members keep only what their other groups allow."""
    site = open_site(context)
    ungrouped_count = group_service.remove_group(site, groups.get_group_id(site, group))
    print_message(
        f"Removed the group {group}. Members who now have no group, and so no door: {ungrouped_count}."
    )
    deliver_restriction(site, no_sync)
