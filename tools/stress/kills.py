"""Kill the server or the door at random moments of a delivery: python -m tools.stress.kills.

After each kill the door must hold its old bundle or the new one. After the restart, with no manual sync,
the removed person's card must be denied, the site must have every event once, and the alarm must be alerted.
"""

import argparse
import random
import signal
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from edgeface.access.events import Event, Kind
from edgeface.access.reasons import Reason
from edgeface.management.services.alerts import create_alert_rule
from edgeface.management.services.credentials import add_card
from edgeface.management.services.doors import pair_door
from edgeface.protocol.audit_log import AuditLog
from edgeface.protocol.bundle import Bundle
from edgeface.site.alerts import AlertKind
from edgeface.site.bundles import build_bundle
from edgeface.site.database import Site
from edgeface.site.erasure import remove_people
from edgeface.site.events import iter_events
from tools.harness.sites import add_people, create_synthetic_site
from tools.harness.terminal import Terminal
from tools.stress.server import ServerProcess, WebhookReceiver, wait_until

EVENT_COUNT_KEY = "events collected exactly once"


def _get_contents(bundle: Bundle | None) -> object:
    return bundle and (bundle.rules, bundle.gallery.subject_ids, bundle.gallery.references.tobytes())


@dataclass
class _Trial:
    site: Site
    server: ServerProcess
    door: Terminal
    door_id: str
    webhook: WebhookReceiver
    events_per_round: int
    round_index: int = 0
    subject_ids: list[str] = field(default_factory=list)
    """The card holder of each round."""

    def change_site(self) -> object:
        """Log events and an alarm at the door, and replace the card holder. Return the new contents."""
        self.round_index += 1
        with self.site.write():
            remove_people(self.site, self.subject_ids[-1:])
            self.subject_ids += add_people(self.site, [f"Holder {self.round_index}"])
            add_card(self.site, self.subject_ids[-1], f"1:{self.round_index}")
            [witness_id] = add_people(self.site, [f"Witness {self.round_index}"])
            contents = _get_contents(build_bundle(self.site, self.door_id))
            notices = [
                Event(Kind.NOTICE, time.time(), detail=f"{self.round_index}.{index}")
                for index in range(self.events_per_round)
            ]
            alarm = Event(Kind.ALARM, time.time(), reason=Reason.DURESS, subject_id=witness_id)
            AuditLog(self.door.door_state.audit_path).append([*notices, alarm])
        return contents

    def load_door_contents(self) -> object:
        with self.door.door_state.create_lock():  # A running door may be storing a bundle.
            return _get_contents(self.door.door_state.load_bundle())

    def wait_for_delivery(self, expected_contents: object) -> None:
        wait_until("the delivery", self.server.is_delivered)
        assert self.load_door_contents() == expected_contents, (
            "the server reports a delivery that the door lacks"
        )
        alert_text = f"(Witness {self.round_index})"
        wait_until(
            "the alert", lambda: any(alert_text in message for message in self.webhook.list_messages())
        )

    def verify_door(self) -> None:
        assert self.door.door_state.has_matching_copies(), "the bundle's two copies differ"
        self.door.skip_lines()
        for card_index, expected in ((self.round_index - 1, "denied"), (self.round_index, "granted")):
            self.door.send(f"card 1:{card_index}")
            assert self.door.wait_for(method="card")["event"] == expected, (
                f"card {card_index} was not {expected}"
            )

    def verify_events(self) -> int:
        """Return the number of collected events, which must be a prefix of the door's log."""
        collected = [row.event for row in sorted(iter_events(self.site), key=lambda row: row.id)]
        logged = self.door.read_audit_log()[: len(collected)]
        # Erasure blanks the number of a removed person's card, so details of card events are not compared.
        keys = [
            [(e.kind, e.at, e.reason, None if e.method else e.detail) for e in events]
            for events in (collected, logged)
        ]
        assert keys[0] == keys[1], "events were lost, repeated or altered"
        return len(collected)

    def run_uninterrupted_round(self) -> float:
        """Return the seconds from the change to its delivery."""
        contents, start_time = self.change_site(), time.monotonic()
        self.wait_for_delivery(contents)
        return time.monotonic() - start_time

    def run_killed_round(self, victim: str, delay_seconds: float) -> str:
        """Return which bundle, "old" or "new", the door held after the kill."""
        old_contents, new_contents = self.load_door_contents(), self.change_site()
        time.sleep(delay_seconds)
        process = self.server if victim == "server" else self.door
        process.stop(signal.SIGKILL)
        contents = self.load_door_contents()
        assert contents in (old_contents, new_contents), "the door holds neither the old bundle nor the new"
        self.verify_events()
        process.start()
        self.wait_for_delivery(new_contents)
        self.verify_door()
        return "new" if contents == new_contents else "old"


def run_kill_test(
    directory: Path, kill_count: int, people_count: int = 1000, events_per_round: int = 100, seed: int = 0
) -> Counter[str]:
    """Return the count of each outcome, and of the events. Raises AssertionError or TimeoutError."""
    generator, outcomes = random.Random(seed), Counter[str]()
    with (
        create_synthetic_site(directory / "site") as site,
        WebhookReceiver() as webhook,
        Terminal(directory / "door") as door,
    ):
        add_people(site, (f"Person {index}" for index in range(people_count)))
        create_alert_rule(site, webhook.url, [AlertKind.DURESS])
        door_id = pair_door(site, "front", door.address, door.create_code()).door.id
        with ServerProcess(site) as server:
            trial = _Trial(site, server, door, door_id, webhook, events_per_round)
            trial.run_uninterrupted_round()  # The first one includes the server's imports.
            duration_seconds = trial.run_uninterrupted_round()
            for kill_index in range(kill_count):
                victim = ("server", "door")[kill_index % 2]
                bundle_age = trial.run_killed_round(victim, generator.uniform(0, duration_seconds))
                outcomes[f"{victim} killed, {bundle_age} bundle"] += 1
            logged_count = len(door.read_audit_log())
            wait_until("the last events", lambda: trial.verify_events() >= logged_count)
            outcomes[EVENT_COUNT_KEY] = trial.verify_events()
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        outcomes = run_kill_test(Path(directory), arguments.kills, seed=arguments.seed)
    for outcome, count in sorted(outcomes.items()):
        print(f"{count:6}  {outcome}")


if __name__ == "__main__":
    main()
