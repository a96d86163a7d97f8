"""The command `report`."""

from pathlib import Path
from typing import Annotated

import typer

from edgeface.commandline import create_app, print_warning
from edgeface.management.cli.delivery import pause_garbage_collection
from edgeface.management.cli.events import DoorOption, PersonOption, SinceOption, UntilOption, open_csv_output
from edgeface.management.cli.options import open_site
from edgeface.management.services.attendance import AttendanceEncoder
from edgeface.management.services.events import build_filter
from edgeface.site.collection import refresh_events
from edgeface.site.doors import get_logged_door_id

app = create_app()
report_app = create_app("Export reports.")
app.add_typer(report_app, name="report")


@report_app.command("attendance")
def export_attendance(
    context: typer.Context,
    door: DoorOption = None,
    person: PersonOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    csv: Annotated[Path, typer.Option(metavar="FILE", help="The output, or - for standard output.")] = Path(
        "-"
    ),
) -> None:
    """Write each person's first and last entry on each day, as CSV."""
    site = open_site(context)
    refresh_events(site)
    door_id = door and get_logged_door_id(site, door)
    event_filter = build_filter(site, door_id=door_id, person=person, since=since, until=until)
    encoder = AttendanceEncoder(site)
    with open_csv_output(csv) as file, pause_garbage_collection():
        file.writelines(encoder.iter_chunks(event_filter))
    print_warning(f"Rows written: {encoder.row_count:,}.")
