"""The commands `door`, `unlock` and `lockdown`."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from edgeface.commandline import JsonFlag, create_app, print_json, print_message, print_table, print_warning
from edgeface.errors import EdgefaceError
from edgeface.management.cli import sync
from edgeface.management.cli.options import open_site
from edgeface.management.services import doors
from edgeface.management.sync.pairing import NameTakenError
from edgeface.site.doors import get_door_by_name, get_door_settings, list_doors

app = create_app()
door_app = create_app("Pair, list and remove doors.")
app.add_typer(door_app, name="door")

DoorName = Annotated[str, typer.Argument(metavar="DOOR", help="The door's name.")]


@door_app.command("add")
def add_door(
    context: typer.Context,
    name: DoorName,
    address: Annotated[
        str, typer.Argument(metavar="HOST:PORT", help="Where it listens, or the directory of a USB drive.")
    ],
    code: Annotated[
        list[str], typer.Argument(metavar="CODE", help="What `edgeface pair` printed on the door.")
    ],
    replace: Annotated[
        bool, typer.Option("--replace", help="A new device takes over this name and its settings.")
    ] = False,
) -> None:
    """Pair a door with this site, or pair it again."""
    site, usb_directory = open_site(context), Path(address) if address and Path(address).is_dir() else None
    try:
        result = doors.pair_door(site, name, usb_directory or address, " ".join(code), replace=replace)
    except NameTakenError as error:
        raise EdgefaceError(f"{error} Pass --replace for that.") from None
    for note in result.notes:
        print_warning(note)
    if usb_directory:
        print_message(f"Added {result.door.name}. It is paired once the drive reaches it.")
        raise typer.Exit(
            sync.print_results(doors.sync_usb_drive(site, usb_directory, [result.door.id]), via_usb=True)
        )
    print_message(f"Paired {result.door.name}.")
    print_warning("Run `edgeface-enroll sync` to send it its people.")


@door_app.command("discover")
def show_discovered_doors(
    seconds: Annotated[float, typer.Option(min=0.1, max=60, help="How long to search.")] = 2,
    interface: Annotated[
        list[str] | None, typer.Option(metavar="IP", help="Search only from this local address.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the doors on this network that are waiting to be paired."""
    from edgeface.management.sync.discovery import discover_doors  # zeroconf would slow `lockdown`.

    discovered = discover_doors(seconds, interface)
    if as_json:
        for door in discovered:
            print_json(vars(door))
    elif discovered:
        print_table(("DEVICE", "ADDRESS"), [(door.name, door.address) for door in discovered])
    else:
        print_warning("No door responded. Run `edgeface pair` on one while its terminal is running.")


@door_app.command("list")
def show_doors(context: typer.Context, as_json: JsonFlag = False) -> None:
    """List the doors, without contacting them."""
    site_doors = list_doors(open_site(context))
    if as_json:
        for door in site_doors:
            print_json(
                {
                    "door": door.name,
                    "address": door.address,
                    "synced_at": door.synced_at,
                    "version": door.version,
                }
            )
    elif site_doors:
        rows = [(door.name, door.address or "USB drive", door.version or "?") for door in site_doors]
        print_table(("DOOR", "ADDRESS", "VERSION"), rows)
    else:
        print_warning(sync.NO_DOORS)


@door_app.command("settings")
def show_door_settings(context: typer.Context, name: DoorName) -> None:
    """Print the site's copy of a door's settings, which holds no password."""
    site = open_site(context)
    settings = get_door_settings(site, get_door_by_name(site, name).id)
    if settings is None:
        raise EdgefaceError(f"{name} has not reported its settings. Run `edgeface-enroll sync`.")
    with suppress(ValueError, RecursionError):  # The door supplied the text.
        settings = json.dumps(json.loads(settings), indent=2)
    print_message(settings)


@door_app.command("move")
def move_door(
    context: typer.Context, name: DoorName, address: Annotated[str, typer.Argument(metavar="HOST:PORT")]
) -> None:
    """Record a door's new address."""
    site = open_site(context)
    doors.move_door(site, get_door_by_name(site, name).id, address)
    print_message(f"{name} is now at {address}.")


@door_app.command("remove")
def remove_door(
    context: typer.Context,
    name: DoorName,
    force: Annotated[bool, typer.Option("--force", help="Remove it even if it cannot be erased.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Collect a door's last events, erase its people, and remove it from the site."""
    site = open_site(context)
    door = get_door_by_name(site, name)
    if not yes and sys.stdin.isatty():
        typer.confirm(f"{door.name} will admit nobody until it is paired again. Go on?", abort=True, err=True)
    try:
        is_erased = doors.remove_door(site, door.id, force=force)
    except doors.DoorNotErasedError as error:
        raise EdgefaceError(
            f"{error} To remove it anyway, use --force, and run `edgeface unpair` on it."
        ) from None
    if is_erased:
        print_message(f"Removed {door.name}. It has erased its people and admits nobody.")
    else:
        print_message(f"Removed {door.name} from this site.")
        print_warning("It was not reached, and still admits its people. Run `edgeface unpair` on it.")


@app.command("unlock")
def unlock_door(context: typer.Context, name: DoorName) -> None:
    """Release a door's lock for its unlock time. The door logs it."""
    site = open_site(context)
    doors.unlock_door(site, get_door_by_name(site, name).id)
    print_message(f"Unlocked {name}.")


@app.command("lockdown")
def set_lockdown(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[DOOR]", help="Every door if left out.")] = None,
    off: Annotated[bool, typer.Option("--off", help="End the lockdown.")] = False,
) -> None:
    """Deny everyone entry, at once. The exit stays usable."""
    site = open_site(context)
    results = doors.set_door_lockdown(
        site, None if name is None else get_door_by_name(site, name).id, not off
    )
    for result in results:
        for note in result.notes:
            print_warning(f"{result.door}: {note}")
        if result.error:
            state = "may still be in lockdown" if off else "is NOT in lockdown"
            print_warning(f"{result.door}: not confirmed, and {state}. {result.error}")
        else:
            print_message(f"{result.door}: {'lockdown ended' if off else 'in lockdown'}")
    if not results:
        print_message("The lockdown has ended." if off else "The site is in lockdown.")
    if any(result.error for result in results):
        print_warning("`edgeface-enroll sync` tries again, and so does a running `web` or `serve`.")
        raise typer.Exit(1)
