"""Arguments and helpers shared by the `edgeface-enroll` commands."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from edgeface.commandline import print_warning
from edgeface.errors import EdgefaceError
from edgeface.site.database import Site
from edgeface.site.groups import get_group_id
from edgeface.site.people import Person, get_person_by_name

PersonName = Annotated[str, typer.Argument(metavar="NAME", help="The person's name or id.")]
YesFlag = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
GroupNames = Annotated[
    list[str] | None, typer.Option("--group", metavar="GROUP", help="Grant this group's doors. Repeatable.")
]
AllDoorsFlag = Annotated[bool, typer.Option("--all-doors", help="Grant every door at any time.")]


def get_site_directory(context: typer.Context) -> Path:
    """Return the value of `--site`."""
    return Path(context.obj)


def open_site(context: typer.Context) -> Site:
    """Open the site until the command ends."""
    return context.with_resource(Site.open(get_site_directory(context)))


def open_person(context: typer.Context, name: str) -> tuple[Site, Person]:
    site = open_site(context)
    return site, get_person_by_name(site, name)


def resolve_group_ids(site: Site, group_names: list[str] | None, all_doors: bool) -> list[str]:
    if group_names and all_doors:
        raise EdgefaceError("Give either groups or --all-doors.")
    return [get_group_id(site, name) for name in group_names or ()]


def require_confirmation(question: str) -> None:
    """Abort the command unless standard input answers yes."""
    hint = "" if sys.stdin.isatty() else " (--yes skips this question)"
    typer.confirm(f"{question}{hint}?", abort=True, err=True)


def print_sync_reminder(site: Site) -> None:
    if site.db.execute("SELECT 1 FROM doors").fetchone():
        print_warning("A running console delivers this to the doors. Otherwise run `edgeface-enroll sync`.")
