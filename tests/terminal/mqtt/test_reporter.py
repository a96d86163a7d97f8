import signal
import stat
from contextlib import ExitStack, closing
from dataclasses import replace

import jinja2
import pytest
from pydantic import ValidationError

from edgeface.access.events import Event, Kind, Method
from edgeface.access.health import Health, LockdownSource
from edgeface.access.reasons import Reason
from edgeface.errors import EdgefaceError
from edgeface.terminal.mqtt import reporter as reporter_module
from edgeface.terminal.mqtt.commands import CommandHandler
from edgeface.terminal.mqtt.reporter import MAX_QUEUE_LENGTH, start_reporter
from edgeface.terminal.mqtt.settings import MqttSettings, load_mqtt_id
from tests.support.broker import PASSWORD, Broker, LossyRelay, create_ca
from tests.support.waiting import wait_until

NAMES = ["José", "Jose\u0301", "王小明", "علی\u200cمحمد", "O'Neil", "a/b", "#+", "=1+1", "<b>", "{{ 1 }}"]
IDLE_HEALTH = Health(True, False, False, (), (), "ok", True, 1.8e9)
DURESS_ALARM = Event(Kind.ALARM, 1.8e9, reason=Reason.DURESS, subject_id="0")
EVENT_TIME = "2027-01-15T08:00:00+00:00"
MQTT_ID = "0123456789ab"
COMMAND_TOPIC = f"edgeface/{MQTT_ID}/command"


class FakeDoor:
    """A DoorInterface that records the calls to it."""

    def __init__(self):
        self.health = IDLE_HEALTH
        self.listeners, self.snapshot_listeners, self.commands, self.records = [], [], [], []
        self.subscribe, self.subscribe_snapshots = self.listeners.append, self.snapshot_listeners.append

    def get_health(self):
        return self.health

    def get_subject_name(self, subject_id):
        return NAMES[int(subject_id)]

    def unlock(self, requester):
        self.commands.append(("unlock", requester))

    def set_lockdown(self, source, active):
        self.commands.append((source, active))

    def record(self, kind, reason, detail=None):
        self.records.append((reason, detail))

    def emit_update(self, event=None, **health_changes):
        self.health = replace(self.health, **health_changes)
        for listener in self.listeners:
            listener(event, self.health)


def build_grant(index):
    return Event(Kind.GRANTED, 1.8e9, method=Method.CARD, subject_id=str(index), detail="card 8106606")


def get_entities(subscriber):
    return {entity["unique_id"].split("_", 2)[2]: entity for entity in subscriber.list_json("/config")}


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as broker:
        yield broker


@pytest.fixture
def door():
    return FakeDoor()


@pytest.fixture
def run_reporter(door, tmp_path):
    with ExitStack() as stack:

        def run_reporter(settings, **options):
            reporter = start_reporter(MqttSettings(**settings), door, tmp_path, **options)
            stack.callback(reporter.stop)
            return reporter

        yield run_reporter


@pytest.fixture
def connect_door(broker, run_reporter):
    """Start a reporter, and return a subscriber that has seen it come online."""

    def connect_door(has_bell=False, **settings):
        subscriber = broker.create_subscriber()
        subscriber.reporter = run_reporter(broker.build_settings(**settings), has_bell=has_bell)
        subscriber.wait_until_availability("online")
        return subscriber

    return connect_door


@pytest.mark.parametrize("tls", [True, False])
def test_events_carry_names_intact_and_are_not_retained(tmp_path, door, run_reporter, tls):
    with Broker(tmp_path, tls) as broker:
        subscriber = broker.create_subscriber()
        topics = run_reporter(broker.build_settings(name="Front / #1")).topics
        subscriber.wait_until_availability("online")
        for index in range(len(NAMES)):
            door.emit_update(build_grant(index))
        wait_until(lambda: len(subscriber.list_json("/event")) == len(NAMES))
        assert [event["name"] for event in subscriber.list_json("/event")] == NAMES
        assert all(topics.door_id in message.topic for message in subscriber.messages)
        assert not any(b"8106606" in message.payload for message in subscriber.messages)
        late_subscriber = broker.create_subscriber()
        late_subscriber.wait_until_availability("online")
        door.emit_update(locked=False)
        wait_until(lambda: len(late_subscriber.list_json("/state")) == 2)
        assert not late_subscriber.list_payloads("/event")


def test_names_and_discovery_disabled_publishes_neither(door, connect_door):
    subscriber = connect_door(names=False, discovery=False)
    door.emit_update(build_grant(1))
    [event] = wait_until(lambda: subscriber.list_json("/event"))
    assert (event["name"], event["subject_id"], event["time"]) == (None, "1", EVENT_TIME)
    assert not subscriber.list_payloads("/config")


def test_discovery_templates_render_each_state(door, connect_door):
    subscriber = connect_door(remote_unlock=True, remote_lockdown=True)
    door.emit_update(
        locked=False, door_open=True, lockdown=True, alarms=("tamper",), faults=("camera_fault",)
    )
    door.emit_update(time=1.9e9)
    door.emit_update(build_grant(0))
    [event] = wait_until(lambda: subscriber.list_json("/event"))
    states, entities = subscriber.list_json("/state"), get_entities(subscriber)
    assert event["event_type"] in entities.pop("activity")["event_types"]
    rendered = {
        key: [jinja2.Template(entity["value_template"]).render(value_json=state) for state in states]
        for key, entity in entities.items()
    }
    assert rendered.pop("unlock") == ["LOCKED", "UNLOCKED"]
    keys = ("lock", "door", "alarm", "fault", "lockdown", "lockdown_switch")
    assert rendered == {key: ["OFF", "ON"] for key in keys}

    switch = entities["lockdown_switch"]
    subscriber.publish_message(entities["unlock"]["command_topic"], entities["unlock"]["payload_unlock"])
    for payload_key in ("payload_on", "payload_off", "payload_on"):
        subscriber.publish_message(switch["command_topic"], switch[payload_key])
    wait_until(lambda: len(door.commands) == 4)
    assert door.commands == [("unlock", "MQTT"), *((LockdownSource.MQTT, on) for on in (True, False, True))]


def test_bell_and_snapshot_reach_their_entities_and_are_not_retained(broker, door, connect_door):
    subscriber = connect_door(has_bell=True, snapshots=True)
    entities = get_entities(subscriber)
    door.emit_update(Event(Kind.NOTICE, 1.8e9, reason=Reason.BELL))
    door.snapshot_listeners[0](b"\xff\xd8 jpeg")
    [ring] = wait_until(lambda: subscriber.list_json(entities["bell"]["state_topic"]))
    assert [ring["event_type"]] == entities["bell"]["event_types"] == ["ring"]
    assert wait_until(lambda: subscriber.list_payloads(entities["snapshot"]["image_topic"])) == [
        b"\xff\xd8 jpeg"
    ]
    late_subscriber = broker.create_subscriber()
    door.emit_update(build_grant(0))
    wait_until(lambda: late_subscriber.list_json("/event"))
    assert not late_subscriber.list_payloads("/bell") + late_subscriber.list_payloads("/snapshot")


def test_restart_with_fewer_features_removes_entities_under_same_id(
    broker, door, connect_door, run_reporter, tmp_path
):
    subscriber = connect_door(has_bell=True, remote_unlock=True, remote_lockdown=True)
    subscriber.reporter.stop()
    subscriber.wait_until_availability("offline")
    door.health = replace(IDLE_HEALTH, door_open=None)
    assert run_reporter(broker.build_settings()).topics == subscriber.reporter.topics
    subscriber.wait_until_availability("online")
    for key in ("unlock", "door", "bell", "lockdown_switch"):
        assert [bool(payload) for payload in subscriber.list_payloads(f"/{key}/config")] == [True, False]
    assert stat.S_IMODE((tmp_path / "mqtt-id").stat().st_mode) == 0o600
    assert not door.snapshot_listeners


def test_load_mqtt_id_prefers_setting_to_stored_file(tmp_path):
    (tmp_path / "mqtt-id").write_text("ba9876543210\n")
    assert load_mqtt_id(MqttSettings(host="broker"), tmp_path) == "ba9876543210"
    assert load_mqtt_id(MqttSettings(host="broker", id=MQTT_ID), tmp_path) == MQTT_ID


@pytest.mark.parametrize("setting", [None, "remote_unlock", "remote_lockdown"])
def test_commands_run_only_under_their_own_setting(door, connect_door, setting):
    subscriber = connect_door(id=MQTT_ID, **({setting: True} if setting else {}))
    for command in ("UNLOCK", "END_LOCKDOWN", "LOCK", "", b"\xff", "unlock"):
        subscriber.publish_message(COMMAND_TOPIC, command)
    expected = {"remote_unlock": [("unlock", "MQTT")], "remote_lockdown": [(LockdownSource.MQTT, False)]}
    wait_until(lambda: door.commands or not setting)
    for count in (1, 2):  # Two round trips, after which the commands have arrived.
        door.emit_update(build_grant(count))
        wait_until(lambda count=count: len(subscriber.list_payloads("/event")) == count)
    assert door.commands == expected.get(setting, [])


def test_oversized_command_does_not_reach_door(connect_door, monkeypatch):
    payloads = []
    monkeypatch.setattr(CommandHandler, "handle_payload", lambda _, payload, __: payloads.append(payload))
    subscriber = connect_door(id=MQTT_ID, remote_unlock=True)
    for command in (bytes(reporter_module.MAX_INBOUND_PACKET_BYTES), b"UNLOCK"):
        subscriber.publish_message(COMMAND_TOPIC, command)
    assert wait_until(lambda: payloads) == [b"UNLOCK"]


@pytest.mark.parametrize(
    ("command", "is_stored"), [("UNLOCK", True), ("UNLOCK", False), ("END_LOCKDOWN", True)]
)
def test_retained_command_is_ignored_and_logged(broker, door, connect_door, command, is_stored):
    if is_stored:
        broker.create_subscriber().publish_message(COMMAND_TOPIC, command, retain=True)
    subscriber = connect_door(id=MQTT_ID, remote_unlock=True, remote_lockdown=True)
    if not is_stored:
        subscriber.publish_message(COMMAND_TOPIC, command, retain=True)
    assert wait_until(lambda: door.records) == [(Reason.RETAINED_IGNORED, COMMAND_TOPIC)]
    assert not door.commands
    subscriber.publish_message(COMMAND_TOPIC, command)
    assert len(wait_until(lambda: door.commands)) == 1


def test_wrong_password_is_logged_once_without_password(broker, door, run_reporter, caplog):
    run_reporter(broker.build_settings(password="wrong " + PASSWORD))
    [(reason, detail)] = wait_until(lambda: door.records)
    assert reason == Reason.NETWORK_FAULT
    assert "Not authorized" in detail
    assert PASSWORD not in detail + caplog.text


@pytest.mark.parametrize("mismatch", ["ca", "host"])
def test_certificate_of_other_ca_or_host_is_rejected(tmp_path, door, run_reporter, mismatch):
    with Broker(
        tmp_path, alternative_name="DNS:broker.invalid" if mismatch == "host" else "IP:127.0.0.1"
    ) as broker:
        ca_file = create_ca(tmp_path, "other")[0] if mismatch == "ca" else broker.ca_file
        run_reporter(broker.build_settings(ca_file=ca_file))
        [(_, detail)] = wait_until(lambda: door.records)
        assert "certificate verify failed" in detail


def test_missing_ca_file_error_names_path(run_reporter, tmp_path):
    with pytest.raises(EdgefaceError, match=r"ca_file.*missing\.pem"):
        run_reporter({"host": "127.0.0.1", "ca_file": tmp_path / "missing.pem"})


def test_silent_cut_resends_alarm_but_no_grant_or_old_state(broker, door, connect_door):
    with closing(LossyRelay(broker.port)) as relay:
        subscriber = connect_door(port=relay.port)
        relay.is_cut = True
        door.emit_update(build_grant(1), locked=False)
        door.emit_update(DURESS_ALARM)
        door.emit_update(locked=True)
        unacknowledged = subscriber.reporter._client._out_messages
        wait_until(lambda: not subscriber.reporter._updates and len(unacknowledged) >= 4)
        relay.reset_connections()
        relay.is_cut = False
        wait_until(lambda: subscriber.list_json("/event"))
        door.emit_update(build_grant(2))
        wait_until(lambda: len(subscriber.list_json("/event")) >= 2)
    alarm, grant = subscriber.list_json("/event")
    assert (alarm["reason"], alarm["time"], grant["subject_id"]) == ("duress", EVENT_TIME, "2")
    assert all(state["locked"] for state in subscriber.list_json("/state"))


def test_broker_restart_delivers_alarm_but_no_expired_grant(broker, door, connect_door, monkeypatch):
    reporter = connect_door().reporter
    broker.kill()
    wait_until(lambda: door.records)
    monkeypatch.setattr(reporter_module, "MAX_EVENT_AGE_SECONDS", 0)
    door.emit_update(DURESS_ALARM)
    for _ in range(2 * MAX_QUEUE_LENGTH):
        door.emit_update(build_grant(1), locked=not door.health.locked)
    assert len(reporter._updates) == MAX_QUEUE_LENGTH
    with reporter._client._in_callback_mutex:  # Delays the reconnection until the subscriber is ready.
        broker.start()
        subscriber = broker.create_subscriber()
    subscriber.wait_until_availability("online")
    reporter.stop()
    subscriber.wait_until_availability("offline")
    assert [event["reason"] for event in subscriber.list_json("/event")] == ["duress"]
    assert [state["locked"] for state in subscriber.list_json("/state")] == [True]
    assert subscriber.list_json("/config")
    assert [reason for reason, _ in door.records] == [Reason.NETWORK_FAULT, Reason.CLEARED]


def test_frozen_broker_bounds_queue_and_keeps_alarm(broker, door, connect_door):
    subscriber = connect_door()
    reporter = subscriber.reporter
    broker.process.send_signal(signal.SIGSTOP)
    for _ in range(3):
        for _ in range(MAX_QUEUE_LENGTH):
            door.emit_update(build_grant(1))
        wait_until(lambda: not reporter._updates)
    door.emit_update(DURESS_ALARM)
    reporter.stop()
    assert len(reporter._client._out_messages) <= 2 * MAX_QUEUE_LENGTH
    assert len(reporter._alarm_payloads) == 1


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"host": "broker:1883"}, "give it as `port`"),
        ({"host": "mqtt://broker"}, "name or address alone"),
        ({"password": PASSWORD}, "needs a username"),
        ({"remote_unlock": True}, "anyone on the network"),
        ({"remote_lockdown": True}, "remote_lockdown needs tls"),
        ({"remote_unlock": True, "username": "a", "password": PASSWORD, "tls": False}, "tls = true"),
        ({"topic_prefix": "doors/#"}, "topic_prefix"),
        ({"id": "front/#"}, "id"),
    ],
)
def test_settings_reject_unsafe_values(settings, expected_message):
    with pytest.raises(ValidationError, match=expected_message) as error:
        MqttSettings(**{"host": "broker"} | settings)
    assert PASSWORD not in str(error.value)
