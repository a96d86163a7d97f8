"""Creating, testing and removing alert rules."""

from collections.abc import Collection

from edgeface.access.schedules import format_spans, parse_spans
from edgeface.errors import EdgefaceError
from edgeface.management.alerts.transport import describe_destination, send_notification
from edgeface.site import alerts
from edgeface.site.alerts import AlertKind, AlertRule
from edgeface.site.change_log import record_change
from edgeface.site.database import Site

DEFAULT_KINDS = tuple(kind for kind in AlertKind if kind is not AlertKind.ARRIVAL)


def create_alert_rule(
    site: Site, url: str, kinds: Collection[AlertKind] = (), subject_id: str | None = None, hours: str = ""
) -> AlertRule:
    """Send `kinds`, and the arrivals of `subject_id`, to the Apprise `url` during the weekly `hours`.

    With neither `kinds` nor `subject_id`, the rule has DEFAULT_KINDS. Empty `hours` means at any time.
    """
    if AlertKind.ARRIVAL in kinds and not subject_id:
        raise EdgefaceError("An arrival alert requires a person.")
    rule_kinds = {*kinds, AlertKind.ARRIVAL} if subject_id else set(kinds or DEFAULT_KINDS)
    rule_hours = format_spans(parse_spans(hours)) if hours.strip() else None
    url = url.strip()
    destination = describe_destination(url)
    with site.write():
        for rule in alerts.list_alert_rules(site):
            if (rule.url, {*rule.kinds}, rule.subject_id, rule.hours) == (
                url,
                rule_kinds,
                subject_id,
                rule_hours,
            ):
                return rule
        rule = alerts.insert_alert_rule(site, url, destination, rule_kinds, subject_id, rule_hours)
        record_change(site, "alert.add", f"{destination}: {', '.join(rule.kinds)}", subject_id=subject_id)
    return rule


def remove_alert_rule(site: Site, rule_id: int) -> None:
    with site.write():
        record_change(site, "alert.remove", alerts.get_alert_rule(site, rule_id).destination)
        alerts.delete_alert_rule(site, rule_id)


def send_test_alert(site: Site, rule_id: int) -> None:
    url = alerts.get_alert_rule(site, rule_id).url
    send_notification(url, "edgeface test", "This destination receives edgeface alerts.", is_urgent=False)
