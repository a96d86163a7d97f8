"""The command `alarms`, and the alarm summary that other commands print."""

from collections.abc import Callable
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from edgeface.access.reasons import describe_reason
from edgeface.commandline import JsonFlag, create_app, print_message, print_warning
from edgeface.errors import EdgefaceError
from edgeface.management.cli.events import print_event_json, print_event_table
from edgeface.management.cli.options import open_site
from edgeface.management.services import alarms, events
from edgeface.site.collection import refresh_events
from edgeface.site.database import Site
from edgeface.site.events import SiteEvent

app = create_app()
alarms_app = create_app("Show and acknowledge alarms.")
app.add_typer(alarms_app, name="alarms")

_SUMMARY_ROW_COUNT = 10


@alarms_app.callback(invoke_without_command=True, no_args_is_help=False)
def show_alarms(
    context: typer.Context,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="Show this many of the newest.")] = 100,
    as_json: JsonFlag = False,
) -> None:
    """Show the collected alarms that nobody has acknowledged."""
    if context.invoked_subcommand:
        return
    site = open_site(context)
    refresh_events(site)
    open_alarms = alarms.list_open_alarms(site, limit)[::-1]
    if as_json:
        print_event_json(site, open_alarms)
    elif open_alarms:
        print_event_table(site, open_alarms)
        print_warning(_format_total(site))
    else:
        print_warning("No unacknowledged alarms. `edgeface-enroll sync` collects new ones from the doors.")


@alarms_app.command("acknowledge")
def acknowledge_alarms(
    context: typer.Context,
    event_ids: Annotated[list[int] | None, typer.Argument(metavar="[ID]...")] = None,
    all_alarms: Annotated[bool, typer.Option("--all", help="Acknowledge every alarm.")] = False,
) -> None:
    """Acknowledge alarms, so that they are no longer shown. Their events stay."""
    if all_alarms == bool(event_ids):
        raise EdgefaceError("Give either the ids that `edgeface-enroll alarms` shows, or --all.")
    site = open_site(context)
    count = alarms.acknowledge_alarms(site, event_ids) if event_ids else alarms.acknowledge_all_alarms(site)
    print_message(f"Alarms acknowledged: {count:,}.")
    if unknown_count := len(set(event_ids or ())) - count if event_ids else 0:
        raise EdgefaceError(f"{unknown_count:,} of the ids named no unacknowledged alarm.")


def print_alarm_summary(site: Site, print_line: Callable[[str], None]) -> None:
    """Print the newest unacknowledged alarms, if there are any."""
    open_alarms, zone = alarms.list_open_alarms(site, _SUMMARY_ROW_COUNT), site.time_zone
    for alarm in reversed(open_alarms):
        print_line(_format_alarm(alarm, zone))
    if open_alarms:
        print_warning(_format_total(site))


def _format_alarm(alarm: SiteEvent, zone: ZoneInfo) -> str:
    name, local_time = events.get_display_name(alarm), events.format_local_time(alarm.time, zone)[:19]
    return (
        f"{alarm.door}: ALARM {alarm.id} at {local_time}, {alarm.event.reason}"
        f"{f' ({name})' if name else ''}: {describe_reason(alarm.event.reason)}"
    )


def _format_total(site: Site) -> str:
    return (
        f"Unacknowledged alarms: {alarms.count_open_alarms(site):,}. "
        "Clear them with `edgeface-enroll alarms acknowledge ID...` or `--all`."
    )
