"""A real terminal and a real broker, end to end."""

import json
import signal

import pytest

from edgeface.protocol.bundle import pack_bundle
from tests.support.broker import Broker
from tests.support.controller import make_ada, make_bundle
from tests.support.waiting import wait_until
from tools.harness.terminal import ALL_INPUTS, Terminal

MQTT_ID = "0123456789ab"
COMMAND_TOPIC = f"edgeface/{MQTT_ID}/command"


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as broker:
        yield broker


@pytest.fixture
def door(broker, tmp_path):
    settings = broker.build_settings(id=MQTT_ID, remote_unlock=True, remote_lockdown=True)
    lines = [
        f"[pins]{ALL_INPUTS}[mqtt]",
        *(f"{name} = {json.dumps(value)}" for name, value in settings.items()),
    ]
    door = Terminal(tmp_path / "door", listen=None, config="\n".join(lines))
    door.door_state.store_bundle(pack_bundle(make_bundle(make_ada())))
    return door


def test_terminal_obeys_live_commands_only_and_goes_offline_when_killed(broker, door):
    subscriber = broker.create_subscriber()
    subscriber.publish_message(COMMAND_TOPIC, "UNLOCK", retain=True)
    with door:
        wait_until(lambda: "retained_ignored" in [event.reason for event in door.read_audit_log()])
        assert door.read_lock_history() == [0]
        subscriber.publish_message(COMMAND_TOPIC, "LOCKDOWN")
        wait_until(lambda: subscriber.list_json("/state")[-1]["lockdown"])
        door.send("card 1:100")
        door.wait_for(event="denied", reason="lockdown")
        subscriber.publish_message(COMMAND_TOPIC, "END_LOCKDOWN")
        wait_until(lambda: not subscriber.list_json("/state")[-1]["lockdown"])
        subscriber.publish_message(COMMAND_TOPIC, "UNLOCK")
        assert door.wait_for(event="granted")["method"] == "remote"
        wait_until(lambda: any(not state["locked"] for state in subscriber.list_json("/state")))
        door.stop(signal.SIGKILL)
    wait_until(lambda: subscriber.list_payloads("/availability") == [b"online", b"offline"])


def test_terminal_publishes_bell_and_duress_without_changing_alarm_state(broker, door):
    subscriber = broker.create_subscriber()
    with door:
        subscriber.wait_until_availability("online")
        door.send("bell on")
        wait_until(lambda: subscriber.list_json("/bell"))
        door.send("keys 991177#")
        [alarm] = wait_until(
            lambda: [event for event in subscriber.list_json("/event") if event["reason"] == "duress"]
        )
        wait_until(lambda: door.read_lock_history()[:2] == [0, 1])
    assert (alarm["event_type"], alarm["name"]) == ("alarm", "Ada")
    assert not any(state["alarms"] for state in subscriber.list_json("/state"))
    assert not any(level for _, level in door.read_history("alarm"))
    assert not any(b"991177" in message.payload for message in subscriber.messages)


def test_card_is_granted_while_broker_is_frozen(broker, door):
    broker.process.send_signal(signal.SIGSTOP)
    with door:
        door.send("card 1:100")
        door.wait_for(event="granted", method="card")
        assert door.stop() == 0
    assert door.read_lock_history() == [0, 1, 0]
