"""The faults and changes that are injected while the visits continue."""

import os
import random
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from tools.stress.server import ServerProcess, wait_until
from tools.stress.soak.camera import Camera
from tools.stress.soak.door import SoakTerminal
from tools.stress.soak.record import Record, Restriction
from tools.stress.soak.visitors import CARD_HOLDER, enroll_member

type Fault = Callable[[], None]

_DAY_SECONDS = 86_400
_RECOVERY_FRAME_COUNT = 100


@dataclass
class FaultInjector:
    door: SoakTerminal
    camera: Camera
    server: ServerProcess
    record: Record
    generator: random.Random

    def list_kills(self) -> list[Fault]:
        return [self.kill_controller, self.kill_recognizer, self.kill_server]

    def list_other_faults(self) -> list[Fault]:
        return [
            self.remove_member,
            self.disconnect_camera,
            self.fill_disk,
            self.lock_down,
            self.shift_clock,
            self.freeze_camera,
        ]

    def inject_fault(self, fault: Fault) -> None:
        """Run `fault`, and wait until the door processes frames and grants access again."""
        fault()
        self.record.fault_counts[fault.__name__] += 1
        frame_count, lines = self.door.frame_count, self.record.output_lines
        line_count = len(lines)
        wait_until(
            f"frames after {fault.__name__}",
            lambda: self.door.frame_count > frame_count + _RECOVERY_FRAME_COUNT,
        )
        wait_until(
            f"a grant after {fault.__name__}",
            lambda: any(line["event"] == "granted" for _, line in lines[line_count:]),
        )

    def kill_controller(self) -> None:
        """Kill it during an unlock, and lock the door down while it is not running."""
        self.record.committed_events.update(
            (event.kind, event.at, event.reason) for event in self.door.read_audit_log()
        )
        wait_until("an unlock", self.door.is_unlocked)
        self.door.process.kill()
        self.record.kill_times.append(self.door.get_monotonic())
        self.door.kill()
        self.door.run_lock_command()
        self.server.call_api("PUT", "/lockdown", {"active": True})
        self.door.start()
        self._record_restriction(None)
        self.server.call_api("PUT", "/lockdown", {"active": False})

    def kill_recognizer(self) -> None:
        os.kill(self.door.get_recognizer_pid(), signal.SIGKILL)

    def kill_server(self) -> None:
        self.server.stop(signal.SIGKILL)
        self.server.start()

    def disconnect_camera(self) -> None:
        self.camera.is_disconnected = True
        time.sleep(self.generator.uniform(0.1, 1))
        self.camera.is_disconnected = False

    def freeze_camera(self) -> None:
        self.camera.is_frozen = True
        time.sleep(self.generator.uniform(0.1, 1))
        self.camera.is_frozen = False

    def _record_restriction(self, name: str | None) -> None:
        """Wait for the delivery, and record an interval in which `name` (None: everyone) must be denied."""
        start_time = time.monotonic()
        wait_until("the delivery of a restriction", self.server.is_delivered)
        self.record.delivery_seconds.append(time.monotonic() - start_time)
        restriction = Restriction(name, self.door.get_monotonic())
        self.record.restrictions.append(restriction)
        time.sleep(2.5)
        restriction.end = self.door.get_monotonic()

    def _delete_card_holder(self) -> None:
        people = self.server.call_api("GET", "/people")["items"]
        [subject_id] = (person["id"] for person in people if person["name"] == CARD_HOLDER)
        self.server.call_api("DELETE", f"/people/{subject_id}")

    def remove_member(self) -> None:
        self._delete_card_holder()
        self._record_restriction(CARD_HOLDER)
        enroll_member(self.server, CARD_HOLDER)

    def lock_down(self) -> None:
        self.server.call_api("PUT", "/lockdown", {"active": True})
        self._record_restriction(None)
        self.server.call_api("PUT", "/lockdown", {"active": False})

    def fill_disk(self) -> None:
        """Remove the card holder while the door's disk is full."""
        filler_path = self.door.state.with_name("filler")
        with filler_path.open("wb", buffering=0) as file:
            for step in range(20):  # Repeated, because the door frees some space when a write fails.
                with suppress(OSError):
                    while True:
                        file.write(bytes(1 << 16))
                if step == 10:
                    self._delete_card_holder()
                time.sleep(0.1)
        filler_path.unlink()
        self._record_restriction(CARD_HOLDER)
        enroll_member(self.server, CARD_HOLDER)

    def shift_clock(self) -> None:
        wait_until("an unlock", self.door.is_unlocked)
        self.door.set_wall_time(
            self.generator.choice([1000, time.time() - _DAY_SECONDS, time.time() + _DAY_SECONDS])
        )
        time.sleep(2)
        self.door.set_wall_time(time.time())
