"""The `changes` command."""

from typing import Annotated

import typer

from edgeface.commandline import JsonFlag, create_app, print_json_lines, print_table
from edgeface.management.cli.options import open_site
from edgeface.management.services.events import format_local_time
from edgeface.site.change_log import list_changes
from edgeface.site.people import get_person_by_name

app = create_app()


@app.command("changes")
def print_changes(
    context: typer.Context,
    person: Annotated[str | None, typer.Option(metavar="NAME", help="Only changes to this person.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="The number of newest changes.")] = 50,
    as_json: JsonFlag = False,
) -> None:
    """Show who changed what, from the console, the API or the command line."""
    site = open_site(context)
    subject_id = get_person_by_name(site, person).id if person else None
    changes = reversed(list_changes(site, limit, subject_id=subject_id))
    if as_json:
        print_json_lines(map(vars, changes))
        return
    time_zone = site.time_zone
    rows = [
        (
            format_local_time(change.at, time_zone)[:19],
            change.actor,
            change.source,
            change.action,
            change.subject_label,
            change.detail or "",
        )
        for change in changes
    ]
    print_table(("TIME", "ACTOR", "SOURCE", "ACTION", "PERSON", "DETAIL"), rows)
