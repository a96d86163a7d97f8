"""The command `events`."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Annotated, BinaryIO
from zoneinfo import ZoneInfo

import typer

from edgeface.access.events import Kind, Method
from edgeface.access.reasons import describe_reason
from edgeface.commandline import (
    JsonFlag,
    create_app,
    print_message,
    print_table,
    print_warning,
)
from edgeface.errors import EdgefaceError
from edgeface.management.cli.delivery import pause_garbage_collection
from edgeface.management.cli.options import open_site
from edgeface.management.services import events
from edgeface.management.services.event_csv import EventCsvEncoder
from edgeface.management.services.event_json import EventJsonEncoder
from edgeface.site.collection import refresh_events
from edgeface.site.database import Site
from edgeface.site.doors import get_logged_door_id
from edgeface.site.events import EventFilter, SiteEvent, find_events
from edgeface.site.snapshots import get_snapshot
from edgeface.storage.files import open_output

app = create_app()

_TABLE_ROW_COUNT = 100
_MAX_TABLE_ROW_COUNT = 100_000
_FOLLOW_ROW_COUNT = 10
_TABLE_HEADINGS = ("ID", "TIME", "DOOR", "EVENT", "METHOD", "NAME", "SCORE", "WHY")

DoorOption = Annotated[str | None, typer.Option(metavar="NAME", help="Only this door's.")]
PersonOption = Annotated[
    str | None, typer.Option("--person", "--name", metavar="NAME", help="A person's name, or part of it.")
]
SinceOption = Annotated[
    str | None, typer.Option(metavar="WHEN", help='Like 2027-03-31, "2027-03-31 14:30", today, 2h or 7d.')
]
UntilOption = Annotated[str | None, typer.Option(metavar="WHEN", help="A date alone includes that day.")]


@app.command("events")
def show_events(
    context: typer.Context,
    door: DoorOption = None,
    person: PersonOption = None,
    kind: Annotated[Kind | None, typer.Option(case_sensitive=False)] = None,
    method: Annotated[Method | None, typer.Option(case_sensitive=False)] = None,
    reason: Annotated[str | None, typer.Option(help="Such as unknown_face or forced_open.")] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1, max=10**9, help=f"Only this many of the newest. A table has {_TABLE_ROW_COUNT} by default."
        ),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Show new events as they happen.")] = False,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write CSV, to standard output for -.")
    ] = None,
    snapshot: Annotated[
        tuple[int, Path] | None, typer.Option(metavar="ID FILE", help="Save one event's snapshot as a JPEG.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the collected events, oldest first."""
    if csv and (as_json or follow):
        raise EdgefaceError("--csv goes with neither --json nor --follow.")
    if (limit or 0) > _MAX_TABLE_ROW_COUNT and (follow or not (csv or as_json)):
        raise EdgefaceError(
            f"--limit is at most {_MAX_TABLE_ROW_COUNT:,}, except with --csv or --json alone."
        )
    site = open_site(context)
    refresh_events(site)
    event_filter = events.build_filter(
        site,
        door_id=door and get_logged_door_id(site, door),
        kind=kind,
        method=method,
        reason=reason,
        person=person,
        since=since,
        until=until,
    )
    if snapshot:
        with open_output(snapshot[1]) as file:
            file.write(get_snapshot(site, snapshot[0]))
        print_warning(f"Wrote {snapshot[1]}.")
    elif follow:
        _follow_events(site, event_filter, limit or _FOLLOW_ROW_COUNT, as_json)
    elif csv:
        encoder = EventCsvEncoder(site)
        with open_csv_output(csv) as file, pause_garbage_collection():
            file.writelines(encoder.iter_chunks(event_filter, limit))
        damage = f" Damaged, and marked so: {encoder.damaged_count:,}." if encoder.damaged_count else ""
        print_warning(f"Events written: {encoder.row_count:,}.{damage}")
    elif as_json:
        with pause_garbage_collection():
            sys.stdout.buffer.writelines(EventJsonEncoder(site).iter_chunks(event_filter, limit))
            sys.stdout.flush()
    else:
        _show_newest_events(site, event_filter, limit or _TABLE_ROW_COUNT)


def open_csv_output(path: Path) -> AbstractContextManager[BinaryIO]:
    return nullcontext(sys.stdout.buffer) if path == Path("-") else open_output(path)


def print_event_json(site: Site, site_events: Sequence[SiteEvent]) -> None:
    sys.stdout.buffer.write(EventJsonEncoder(site).encode_events([each.id for each in site_events]))
    sys.stdout.flush()


def print_event_table(site: Site, site_events: Sequence[SiteEvent]) -> None:
    zone = site.time_zone
    print_table(_TABLE_HEADINGS, (_format_row(site_event, zone) for site_event in site_events))
    if not all(site_event.event.clock_trusted for site_event in site_events):
        print_warning("An event marked ? happened at that time or earlier: its door did not trust its clock.")


def _show_newest_events(site: Site, event_filter: EventFilter, limit: int) -> None:
    matches = find_events(site, event_filter, limit + 1)
    if not matches:
        print_warning("No events. `edgeface-enroll sync` collects them from the doors.")
        return
    print_event_table(site, matches[:limit][::-1])
    if len(matches) > limit:
        print_warning(f"These are the newest {limit:,}. Use --limit for more.")


def _follow_events(site: Site, event_filter: EventFilter, backlog: int, as_json: bool) -> None:
    from edgeface.management.sync.following import follow_events  # It loads NumPy and pydantic.

    zone = site.time_zone
    with suppress(KeyboardInterrupt):
        for site_event in follow_events(site, event_filter, backlog, print_warning):
            if as_json:
                print_event_json(site, [site_event])
            else:
                print_message("  ".join(filter(None, _format_row(site_event, zone))))


def _format_row(site_event: SiteEvent, zone: ZoneInfo) -> tuple[str, ...]:
    event = site_event.event
    score = event.face.score if event.face and event.method is Method.FACE else None
    nearest = f"(nearest: {site_event.nearest_name})" if site_event.nearest_name else ""
    explanation = [describe_reason(event.reason), f"({event.detail})" if event.detail else ""]
    explanation.append("[snapshot]" if site_event.has_snapshot else "")
    return (
        str(site_event.id),
        events.format_local_time(site_event.time, zone)[:19] + ("" if event.clock_trusted else "?"),
        site_event.door,
        event.kind,
        event.method or "",
        events.get_display_name(site_event) or nearest,
        "" if score is None else f"{score:.3f}",
        " ".join(" ".join(explanation).split()),
    )
