"""Commands that label attempts and tune the threshold."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from edgeface.commandline import JsonFlag, create_app, print_json, print_message, print_table, print_warning
from edgeface.errors import EdgefaceError
from edgeface.management.cli.delivery import NoSyncFlag, deliver_restriction
from edgeface.management.cli.options import open_site
from edgeface.management.rates import parse_rate
from edgeface.management.services import tuning
from edgeface.management.tuning.recent import list_recent_attempts
from edgeface.management.tuning.recommendation import Recommendation, recommend_threshold
from edgeface.management.tuning.report import Section, write_report
from edgeface.management.tuning.sections import build_sections
from edgeface.management.tuning.summary import build_summary
from edgeface.site.collection import refresh_events
from edgeface.site.database import Site
from edgeface.site.labels import Mark, clear_label, set_label
from edgeface.site.people import get_names_by_id, get_person, get_person_by_name

app = create_app()

ReportPath = Annotated[
    Path | None, typer.Option("--report", metavar="FILE", dir_okay=False, help="Also write an HTML report.")
]


@app.command("label")
def label_attempt(
    context: typer.Context,
    event: Annotated[int | None, typer.Argument(help="The attempt's number, as `events` shows it.")] = None,
    mark: Annotated[Mark | None, typer.Argument(case_sensitive=False)] = None,
    was: Annotated[str | None, typer.Option(metavar="NAME", help="Who made the attempt.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove the label.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="How many attempts to list.")] = 20,
    as_json: JsonFlag = False,
) -> None:
    """Record who really made a face attempt. Without arguments, list the newest attempts.

    right: the door decided correctly. someone-else: it was a stranger, or the person given with --was.
    refused: a member was refused; the nearest one, unless --was names another.
    """
    site = open_site(context)
    refresh_events(site)
    if event is None and not (clear or was):
        _print_attempts(site, limit, as_json)
        return
    if event is None or clear == (mark is not None):
        raise EdgefaceError("Give an event's number, then one of right, someone-else, refused or --clear.")
    if mark is None:
        clear_label(site, event)
        name, message = None, f"Event {event} has no label now."
    else:
        label = set_label(site, event, mark, get_person_by_name(site, was).id if was else None)
        name = get_person(site, label.subject_id).name if label.subject_id else None
        message = f"Event {event} is labelled {mark}: it was {name or 'a stranger'}."
    if as_json:
        print_json({"id": event, "label": mark, "who": name})
    else:
        print_message(message)


def _print_attempts(site: Site, limit: int, as_json: bool) -> None:
    attempts = list_recent_attempts(site, limit)
    if as_json:
        for attempt in attempts:
            print_json(attempt)
    elif attempts:
        rows = ([("" if cell is None else cell) for cell in attempt.values()] for attempt in attempts)
        print_table([key.upper() for key in attempts[0]], rows)
        print_warning("Label one with `edgeface-enroll label ID right|someone-else|refused`.")
    else:
        print_warning("There are no face attempts yet. `edgeface-enroll sync` collects them from the doors.")


@app.command("tune")
def tune_threshold(
    context: typer.Context,
    target: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="The FPIR to meet: 0.01, 1% or 1/100. By default the site's."),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="Show the rates at this one, or --apply it.")
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Set the threshold.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Return to the previous threshold.")] = False,
    report: ReportPath = None,
    no_sync: NoSyncFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Report how often the doors admit strangers and refuse members, and recommend a threshold."""
    site = open_site(context)
    if undo:
        if apply or report or target or threshold is not None:
            raise EdgefaceError("Give --undo by itself.")
        undo_message = tuning.undo_threshold(site)
        print_json({"message": undo_message}) if as_json else print_message(undo_message)
        deliver_restriction(site, no_sync)
        return
    target_fpir = None if target is None else parse_rate(target)
    analysis = tuning.refresh_analysis(site) if report else tuning.analyze_site(site)
    recommendation, names = recommend_threshold(analysis, target_fpir), get_names_by_id(site)
    sections = build_sections(analysis, recommendation, names, threshold)
    if report:
        write_report(report, "Tuning", sections)
        print_warning(f"The report is in {report}.")
    message = tuning.apply_threshold(site, analysis, threshold, target_fpir) if apply else None
    if as_json:
        print_json(
            build_summary(analysis, recommendation, names, threshold) | {"applied": apply, "message": message}
        )
    elif message:
        print_message(f"{message}\nTake it back with `edgeface-enroll tune --undo`.")
    else:
        print_sections(sections)
        _print_next_steps(recommendation, report)
    if apply:
        deliver_restriction(site, no_sync)
    elif target and recommendation.threshold is None:
        raise EdgefaceError(recommendation.text)


def print_sections(sections: Sequence[Section]) -> None:
    for section in sections:
        text = "\n".join(textwrap.fill(paragraph, 100) for paragraph in section.text.splitlines())
        print_message(f"{section.title}\n{'-' * len(section.title)}\n{text}\n")
        for table in section.tables:
            print_table(table.header, table.rows)
            print_message("")


def _print_next_steps(recommendation: Recommendation, report: Path | None) -> None:
    if recommendation.threshold is not None:
        print_warning("Add --apply to use the recommended threshold.")
    elif recommendation.precaution is not None:
        command = f"edgeface-enroll tune --threshold {recommendation.precaution!r} --apply"
        print_warning(f"Raise the threshold with `{command}`.")
    if not report:
        print_warning("Add --report FILE.html for the plots.")
