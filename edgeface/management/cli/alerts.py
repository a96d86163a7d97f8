"""The `alert` commands."""

from dataclasses import asdict
from typing import Annotated

import typer

from edgeface.commandline import JsonFlag, create_app, print_json, print_message, print_table, print_warning
from edgeface.management.cli.options import open_site
from edgeface.management.services import alerts
from edgeface.site.alerts import AlertKind, AlertRule, list_alert_rules
from edgeface.site.people import get_person_by_name

app = create_app()
alert_app = create_app("Manage alert rules. Alerts are sent while `serve` or `web` runs.")
app.add_typer(alert_app, name="alert")

RuleId = Annotated[int, typer.Argument(metavar="ID", help="The rule's id in `alert list`.")]


def _format_kinds(rule: AlertRule) -> str:
    return ", ".join(
        f"arrival of {rule.subject_name}" if kind is AlertKind.ARRIVAL else kind for kind in rule.kinds
    )


@alert_app.command("add")
def add_rule(
    context: typer.Context,
    url: Annotated[str, typer.Argument(help="An Apprise URL, such as ntfys://HOST/TOPIC.")],
    kinds: Annotated[
        list[AlertKind] | None, typer.Option("--on", help="Repeatable. By default all but arrival.")
    ] = None,
    person: Annotated[str | None, typer.Option(metavar="NAME", help="Report this person's arrival.")] = None,
    hours: Annotated[str, typer.Option(help='Only in these hours, such as "daily 22:00-06:00".')] = "",
) -> None:
    """Send alerts to a URL."""
    site = open_site(context)
    subject_id = get_person_by_name(site, person).id if person else None
    rule = alerts.create_alert_rule(site, url, kinds or (), subject_id, hours)
    print_message(f"Rule {rule.id} sends to {rule.destination}: {_format_kinds(rule)}.")
    print_warning(f"Alerts are sent while `serve` or `web` runs. Try `edgeface-enroll alert test {rule.id}`.")


@alert_app.command("list")
def print_rules(context: typer.Context, as_json: JsonFlag = False) -> None:
    """List the rules, with their unsent alerts and last error. URLs are not shown."""
    rules = list_alert_rules(open_site(context))
    if as_json:
        for rule in rules:
            print_json(
                {key: value for key, value in asdict(rule).items() if key not in ("url", "after_event_id")}
            )
        return
    rows = [
        (
            rule.id,
            rule.destination,
            _format_kinds(rule),
            rule.hours or "any",
            rule.pending_count,
            rule.last_error or "",
        )
        for rule in rules
    ]
    print_table(("ID", "DESTINATION", "ALERTS", "HOURS", "UNSENT", "LAST ERROR"), rows)


@alert_app.command("test")
def send_test_alert(context: typer.Context, rule_id: RuleId) -> None:
    """Send a test alert now."""
    alerts.send_test_alert(open_site(context), rule_id)
    print_message("Sent a test alert.")


@alert_app.command("remove")
def remove_rule(context: typer.Context, rule_id: RuleId) -> None:
    """Delete a rule and its unsent alerts."""
    alerts.remove_alert_rule(open_site(context), rule_id)
    print_message(f"Removed rule {rule_id}.")
