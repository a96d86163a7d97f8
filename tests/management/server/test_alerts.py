import socket
import time
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from edgeface.access.events import Event, Kind, Method
from edgeface.access.reasons import Reason
from edgeface.errors import EdgefaceError
from edgeface.management.alerts import dispatcher as dispatcher_module
from edgeface.management.alerts.dispatcher import AlertDispatcher, send_due_alerts
from edgeface.management.services.alerts import create_alert_rule
from edgeface.management.services.people import create_person, remove_person
from edgeface.management.sync.status import list_stored_statuses
from edgeface.site.alerts import AlertKind, get_alert_rule, list_alert_rules
from tests.support.server import create_session_client, store_events, submit_form
from tests.support.sites import add_offline_door
from tests.support.waiting import wait_until
from tools.stress.server import WebhookReceiver


@pytest.fixture
def webhook():
    with WebhookReceiver() as webhook:
        yield webhook


@pytest.fixture
def dispatcher(site):
    return AlertDispatcher(site.directory)


@pytest.fixture
def collect_events(site, dispatcher):
    door_id = add_offline_door(site, "Front")

    def collect_events(*events):
        dispatcher.handle_events(site, store_events(site, door_id, events))

    return collect_events


def build_alarm(reason=Reason.FORCED_OPEN, age_seconds=0.0, subject_id=None):
    return Event(Kind.ALARM, time.time() - age_seconds, reason=reason, subject_id=subject_id)


def send_and_list_titles(site, rule, webhook):
    send_due_alerts(site, rule.id)
    return [notification["title"] for notification in webhook.notifications]


def test_default_rule_alerts_on_each_alarm_lockout_and_bell(site, webhook, collect_events):
    [old_event] = store_events(site, add_offline_door(site, "Back"), [build_alarm()])
    rule, now, subject_id = create_alert_rule(site, webhook.url), time.time(), create_person(site, "Zoë <b>")
    AlertDispatcher(site.directory).handle_events(site, [old_event])
    collect_events(
        build_alarm(Reason.DURESS, subject_id=subject_id),
        *map(build_alarm, (Reason.FORCED_OPEN, Reason.HELD_OPEN, Reason.TAMPER, Reason.FIRE)),
        *(
            Event(Kind.NOTICE, now, reason=reason)
            for reason in (Reason.LOCKOUT_BEGAN, Reason.BELL, Reason.CLEARED)
        ),
        Event(Kind.GRANTED, now, method=Method.EXIT_BUTTON),
        Event(Kind.GRANTED, now, method=Method.CARD, subject_id=subject_id),
    )
    assert [title.removeprefix("Front: ") for title in send_and_list_titles(site, rule, webhook)] == [
        *("Duress PIN entered", "Door forced open", "Door held open", "Tamper switch opened"),
        *("Fire alarm input active", "Lockout after repeated failures", "Doorbell pressed"),
    ]
    assert "(Zoë <b>)" in webhook.list_messages()[0]


def test_repeated_alarm_is_deduplicated_within_window_only(site, webhook, collect_events):
    rule = create_alert_rule(site, webhook.url)
    collect_events(build_alarm(age_seconds=100), build_alarm(age_seconds=90))
    assert len(send_and_list_titles(site, rule, webhook)) == 1
    collect_events(build_alarm(age_seconds=50), build_alarm())
    assert len(send_and_list_titles(site, rule, webhook)) == 2


def test_late_alarm_is_sent_with_its_time_and_late_bell_is_not(site, webhook, collect_events):
    rule, alarm = create_alert_rule(site, webhook.url), build_alarm(age_seconds=7200)
    collect_events(Event(Kind.NOTICE, alarm.at, reason=Reason.BELL), alarm)
    assert send_and_list_titles(site, rule, webhook) == ["Front: Door forced open"]
    assert (
        f"{datetime.fromtimestamp(alarm.at, ZoneInfo('Europe/Paris')):%Y-%m-%d %H:%M:%S}"
        in webhook.list_messages()[0]
    )


def test_hours_apply_in_site_time_zone(site, webhook, collect_events):
    rule = create_alert_rule(site, webhook.url, hours="daily 22:00-06:00")
    day = datetime.fromtimestamp(time.time() - 2 * 86_400, ZoneInfo("Europe/Paris"))
    times = [day.replace(hour=hour, minute=30).timestamp() for hour in (5, 6, 21, 22)]
    collect_events(*(replace(build_alarm(), at=timestamp) for timestamp in times))
    send_due_alerts(site, rule.id)
    assert [message.split()[-2][:5] for message in webhook.list_messages()] == ["05:30", "22:30"]


def test_arrival_rule_matches_one_person_and_is_erased_with_them(site, webhook, collect_events):
    ann_id, bob_id, now = create_person(site, "Ann"), create_person(site, "Bob"), time.time()
    rule = create_alert_rule(site, webhook.url, subject_id=ann_id)
    collect_events(
        Event(Kind.DENIED, now, subject_id=ann_id),
        *(Event(Kind.GRANTED, now, subject_id=subject_id) for subject_id in (bob_id, ann_id, ann_id, None)),
        build_alarm(),
    )
    assert send_and_list_titles(site, rule, webhook) == ["Front: Arrival"]
    assert "(Ann)" in webhook.list_messages()[0]
    remove_person(site, ann_id)
    assert not list_alert_rules(site)


def test_outage_and_undelivered_restriction_alert_once_after_grace_period(site, webhook, dispatcher):
    rule, now = create_alert_rule(site, webhook.url), time.time()
    add_offline_door(site, "Front")
    [status] = list_stored_statuses(site)

    def report_status(since):
        current = replace(status, unreachable_since=since, undelivered_since=since, restrictions=("removal",))
        dispatcher.handle_statuses(site, [status, current])
        return send_and_list_titles(site, rule, webhook)

    assert report_status(now + 60) == []
    assert (
        report_status(now - 500)
        == report_status(now - 500)
        == ["Front: Door offline", "Front: Restriction undelivered"]
    )
    assert len(report_status(now - 100)) == 4


def test_backlog_is_sent_as_one_digest(site, webhook, collect_events):
    rule = create_alert_rule(site, webhook.url)
    collect_events(*(build_alarm(age_seconds=100 * index) for index in range(30, 0, -1)))
    assert send_and_list_titles(site, rule, webhook) == ["30 door alerts"]
    assert "Door forced open: 20 more" in webhook.list_messages()[0]


def test_failed_alert_is_retried_after_restart_and_until_accepted(site, webhook, collect_events, monkeypatch):
    rule = create_alert_rule(site, webhook.url)
    webhook.status = 503
    monkeypatch.setattr(dispatcher_module, "MIN_RETRY_SECONDS", 300)
    collect_events(build_alarm())
    send_due_alerts(site, rule.id)
    rule = get_alert_rule(site, rule.id)
    assert (rule.pending_count, "503" in rule.last_error, "secret-path" in rule.last_error) == (
        1,
        True,
        False,
    )
    monkeypatch.setattr(dispatcher_module, "MIN_RETRY_SECONDS", 0.01)
    with AlertDispatcher(site.directory):
        wait_until(lambda: site.db.execute("SELECT attempt_count FROM alert_queue").fetchone()[0] >= 2)
        webhook.status = 200
        wait_until(lambda: not get_alert_rule(site, rule.id).pending_count)
    assert len(webhook.notifications) == 1
    assert get_alert_rule(site, rule.id).last_error is None


def test_unresponsive_destination_delays_no_other_rule(site, webhook, dispatcher, collect_events):
    with socket.create_server(("127.0.0.1", 0)) as silent_server, dispatcher:
        blocked_rule = create_alert_rule(site, f"json://127.0.0.1:{silent_server.getsockname()[1]}/?rto=60")
        create_alert_rule(site, webhook.url)
        collect_events(build_alarm())
        wait_until(lambda: webhook.notifications)
        blocked_rule = get_alert_rule(site, blocked_rule.id)
        assert (blocked_rule.pending_count, blocked_rule.last_error) == (1, None)
        silent_server.accept()[0].close()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"url": "https://hooks.invalid/secret-path"}, "jsons://HOST/PATH"),
        ({"url": "json://" + "a" * 2000}, "at most 2000"),
        ({"url": "json://127.0.0.1/", "hours": "9-5"}, "ambiguous"),
        ({"url": "json://127.0.0.1/", "kinds": [AlertKind.ARRIVAL]}, "requires a person"),
    ],
)
def test_invalid_rule_is_rejected_without_repeating_url(site, arguments, message):
    with pytest.raises(EdgefaceError, match=message) as error:
        create_alert_rule(site, **arguments)
    assert "secret-path" not in str(error.value)
    assert not list_alert_rules(site)


def test_alerts_page_adds_tests_and_removes_rule_without_showing_url(app, site, webhook):
    client = create_session_client(app, site, "admin")
    assert submit_form(client, "/alerts", url=webhook.url).status_code == 400
    for _ in range(2):
        assert submit_form(client, "/alerts", url=webhook.url, kinds=["tamper", "bell"]).status_code == 200
    [rule] = list_alert_rules(site)
    assert rule.kinds == (AlertKind.TAMPER, AlertKind.BELL)
    assert "secret-path" not in client.get("/alerts").text + client.get("/changes").text
    assert submit_form(client, f"/alerts/{rule.id}/test").status_code == 200
    assert len(webhook.notifications) == 1
    assert submit_form(client, f"/alerts/{rule.id}/remove").status_code == 200
    assert not list_alert_rules(site)
