"""Commands for cards and PINs."""

import sys
from typing import Annotated

import typer

from edgeface.commandline import create_app, print_message
from edgeface.management.cli.delivery import NoSyncFlag, deliver_restriction
from edgeface.management.cli.options import PersonName, open_person, print_sync_reminder
from edgeface.management.services import credentials

app = create_app()
card_app = create_app("Add or remove a card.")
pin_app = create_app("Set or remove a PIN.")
app.add_typer(card_app, name="card")
app.add_typer(pin_app, name="pin")

CardNumber = Annotated[
    str, typer.Argument(help="All its digits (0008106606), or FACILITY:NUMBER (123:45678).")
]
DuressFlag = Annotated[
    bool, typer.Option("--duress", help="The PIN that opens the door and raises a silent alarm.")
]
_MAX_INPUT_LENGTH = 100


@card_app.command("add")
def add_card(context: typer.Context, name: PersonName, number: CardNumber) -> None:
    """Give a person a card."""
    site, person = open_person(context, name)
    credentials.add_card(site, person.id, number)
    print_message(f"{person.label} has card {number}.")
    print_sync_reminder(site)


@card_app.command("remove")
def remove_card(
    context: typer.Context, name: PersonName, number: CardNumber, no_sync: NoSyncFlag = False
) -> None:
    """Revoke a card."""
    site, person = open_person(context, name)
    credentials.remove_card(site, person.id, number)
    print_message(f"{person.label} no longer has card {number}.")
    deliver_restriction(site, no_sync)


@pin_app.command("set")
def set_pin(
    context: typer.Context, name: PersonName, duress: DuressFlag = False, no_sync: NoSyncFlag = False
) -> None:
    """Prompt for a PIN of 6 to 12 digits, or read it from standard input."""
    site, person = open_person(context, name)
    if sys.stdin.isatty():
        pin = typer.prompt("PIN", hide_input=True, confirmation_prompt=True, err=True)
    else:
        pin = sys.stdin.readline(_MAX_INPUT_LENGTH)
    credentials.set_pin(site, person.id, pin, duress=duress)
    print_message(f"Set the {'duress ' * duress}PIN of {person.label}.")
    if person.has_duress_pin if duress else person.has_pin:
        deliver_restriction(site, no_sync)
    else:
        print_sync_reminder(site)


@pin_app.command("remove")
def remove_pin(
    context: typer.Context, name: PersonName, duress: DuressFlag = False, no_sync: NoSyncFlag = False
) -> None:
    """Revoke a PIN."""
    site, person = open_person(context, name)
    credentials.remove_pin(site, person.id, duress=duress)
    print_message(f"{person.label} has no {'duress ' * duress}PIN.")
    if person.has_duress_pin and not duress:
        print_message("Their duress PIN still opens doors: --duress removes it.")
    deliver_restriction(site, no_sync)
