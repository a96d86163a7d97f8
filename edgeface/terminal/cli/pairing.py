"""`edgeface pair`, `unpair` and `usb`."""

import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from edgeface.commandline import create_app, print_message, print_warning
from edgeface.errors import EdgefaceError
from edgeface.terminal.config import NONE, export_settings, load_config, parse_listen_address
from edgeface.terminal.defaults import ConfigOption, StateOption
from edgeface.terminal.privileges import drop_privileges_to_owner
from edgeface.terminal.storage.pairing import create_pairing_code, load_pairing, unpair_door
from edgeface.terminal.storage.state import DoorState
from edgeface.terminal.sync.usb import create_usb_pairing_code, exchange_via_usb

app = create_app()

YesFlag = Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")]


@app.command("pair")
def print_pairing_code(
    config_path: ConfigOption = None,
    state_directory: StateOption = None,
    usb_directory: Annotated[
        Path | None,
        typer.Option("--usb", metavar="DRIVE", help="Pair through this directory, with no network."),
    ] = None,
    minutes: Annotated[
        int | None, typer.Option(min=1, max=1440, help="How long the code is valid: 10, or 60 with --usb.")
    ] = None,
    yes: YesFlag = False,
) -> None:
    """Print a one-time code for `edgeface-enroll door add`."""
    config = load_config(config_path, state=state_directory)
    state = DoorState(config.state)
    if load_pairing(state):
        print_warning(
            "warning: this door is already paired. If another site uses the code, "
            f"{_describe_subjects(state)} and all uncollected events are erased from this door."
        )
        if not yes and sys.stdin.isatty():
            typer.confirm("Create a pairing code?", abort=True, err=True)
    minutes = minutes or (60 if usb_directory else 10)
    if usb_directory:
        code = create_usb_pairing_code(state, usb_directory, minutes * 60)
        print_warning("On the laptop, run `edgeface-enroll door add NAME DRIVE CODE`.")
        print_warning(
            "Then bring the drive back and run `edgeface usb DRIVE`, without restarting this machine."
        )
    else:
        drop_privileges_to_owner(state.directory)
        code = create_pairing_code(state, minutes * 60)
        print_warning(
            f"On the laptop, run `edgeface-enroll door add NAME {_format_address(config.listen)} CODE`."
        )
    print_message(f"Pairing code, good once for {minutes} minutes: {code}")


def _format_address(listen_address: str) -> str:
    """Return the address at which a site is likely to reach a door that listens on `listen_address`."""
    if listen_address == NONE:
        return "HOST:PORT"
    host, port = parse_listen_address(listen_address)
    is_wildcard = host in ("0.0.0.0", "::")
    return f"{socket.gethostname().partition('.')[0]}.local:{port}" if is_wildcard else listen_address


def _describe_subjects(state: DoorState) -> str:
    with suppress(EdgefaceError):
        if bundle := state.load_bundle():
            count = len(bundle.rules.subjects)
            return "its 1 person" if count == 1 else f"its {count:,} people"
    return "its people"


@app.command("unpair")
def remove_pairing(
    config_path: ConfigOption = None, state_directory: StateOption = None, yes: YesFlag = False
) -> None:
    """Erase this door's people and events, and forget its site."""
    state = DoorState(load_config(config_path, state=state_directory).state)
    if not yes:
        typer.confirm("Erase this door's people, and any events not yet collected?", abort=True, err=True)
    drop_privileges_to_owner(state.directory)
    unpair_door(state)
    print_message("This door now admits nobody and belongs to no site.")


@app.command("usb")
def sync_via_usb(
    usb_directory: Annotated[Path, typer.Argument(metavar="DRIVE", help="Where the drive is mounted.")],
    config_path: ConfigOption = None,
    state_directory: StateOption = None,
) -> None:
    """Read people and rules from a USB drive, and write this door's events to it."""
    config = load_config(config_path, state=state_directory)
    result = exchange_via_usb(DoorState(config.state), usb_directory, export_settings(config))
    if result.paired:
        print_message("Paired.")
    if not result.refusal:
        count = result.subject_count
        print_message("No new bundle." if count is None else f"Installed a bundle. People: {count}.")
    print_message("The events are on the drive. Take it back and run `edgeface-enroll sync --usb DRIVE`.")
    if result.refusal:
        raise EdgefaceError(f"The door refused the bundle and keeps what it had. {result.refusal}")
