"""The site's people, enrolled through the API, and their visits to the door."""

import random
from dataclasses import dataclass, field
from datetime import date, timedelta

import cv2

from edgeface import samples
from edgeface.samples import visits
from tools.stress.server import ServerProcess
from tools.stress.soak.camera import Camera, encode_frame
from tools.stress.soak.door import SoakTerminal
from tools.stress.soak.peripherals import OsdpReader
from tools.stress.soak.record import Record, Visit

CARD_HOLDER = "Person 26"
"""Uses a face, two cards and a PIN, and is removed and enrolled again."""
_MEMBERS, _STRANGERS = {CARD_HOLDER: 26, "Person 10": 10, "Person 40": 40}, (18, 35)
_CARD, _EXPIRED_CARD, _UNKNOWN_CARD, _PIN = "10:00001", "10:00002", "10:00003", "481937"
_OSDP_CARD = "10:00004"
_GAP_FRAME_COUNT = 20


@dataclass(frozen=True)
class _Scenario:
    weight: int
    method: str
    name: str | None
    is_authorized: bool
    cause: str
    frames: list[bytes] = field(default_factory=list)


def enroll_member(server: ServerProcess, name: str) -> str:
    """Return the member's id."""
    subject_id, person = server.call_api("POST", "/people", {"name": name})["id"], _MEMBERS[name]
    for index in sorted(set(range(samples.PHOTOS_PER_PERSON)) - set(visits.TURNS[person])):
        jpeg = cv2.imencode(".jpg", samples.render_frame(person, index))[1].tobytes()
        server.call_api("POST", f"/people/{subject_id}/photos", jpeg, accepted_error=400)
    if name == CARD_HOLDER:
        for card in (_CARD, _OSDP_CARD):
            server.call_api("POST", f"/people/{subject_id}/cards", {"number": card})
        server.call_api("PUT", f"/people/{subject_id}/pin", {"pin": _PIN})
    return str(subject_id)


def enroll_people(server: ServerProcess) -> None:
    for name in _MEMBERS:
        enroll_member(server, name)
    last_day = str(date.today() - timedelta(days=3))
    server.call_api("POST", "/people", {"name": "Expired", "cards": [_EXPIRED_CARD], "last_day": last_day})


class VisitGenerator:
    def __init__(
        self, door: SoakTerminal, camera: Camera, reader: OsdpReader, record: Record, seed: int
    ) -> None:
        self._door, self._camera, self._reader, self._record = door, camera, reader, record
        self.is_paused = False
        """While set, the camera shows only the empty scene."""
        self._generator = random.Random(seed)
        hallway = visits.render_hallway()
        self._empty_frames = [encode_frame(hallway)] * _GAP_FRAME_COUNT
        clips = [
            *((13, name, visits.render_turn(person, hallway)) for name, person in _MEMBERS.items()),
            *((5, None, visits.render_turn(person, hallway)) for person in _STRANGERS),
            *((1, None, visits.render_swung_print(person, 1)) for person in _MEMBERS.values()),
            *(
                (1, None, visits.render_tablet(visits.render_turn(person), hallway))
                for person in _MEMBERS.values()
            ),
        ]
        self._scenarios = [
            *(
                _Scenario(
                    weight,
                    "face",
                    name,
                    bool(name),
                    f"clip {number}",
                    [encode_frame(image, number) for image in images],
                )
                for number, (weight, name, images) in enumerate(clips, 1)
            ),
            _Scenario(8, "osdp", CARD_HOLDER, True, f"card {_OSDP_CARD}"),
            _Scenario(14, "card", CARD_HOLDER, True, f"card {_CARD}"),
            _Scenario(4, "card", "Expired", False, f"card {_EXPIRED_CARD}"),
            _Scenario(4, "card", None, False, f"card {_UNKNOWN_CARD}"),
            _Scenario(8, "pin", CARD_HOLDER, True, f"keys {_PIN}#"),
            _Scenario(2, "pin", None, False, "keys 1111#"),
            _Scenario(7, "exit_button", None, True, "exit_button on"),
            _Scenario(4, "bell", None, False, "bell on"),
        ]

    def run_visit(self) -> None:
        if self.is_paused:
            self._camera.send_frames(self._empty_frames)
            return
        [scenario] = self._generator.choices(
            self._scenarios, [scenario.weight for scenario in self._scenarios]
        )
        visit = Visit(
            scenario.method,
            scenario.name,
            scenario.is_authorized,
            self._door.get_monotonic(),
            scenario.cause,
        )
        self._record.visits.append(visit)
        if scenario.method == "osdp":
            self._reader.send_card(_OSDP_CARD)
        elif not scenario.frames:
            self._door.send(scenario.cause)
        self._camera.send_frames(scenario.frames or self._empty_frames[: _GAP_FRAME_COUNT // 2])
        if scenario.cause.endswith(" on"):
            self._door.send(f"{scenario.method} off")
        visit.end = self._door.get_monotonic()
        self._camera.send_frames(self._empty_frames)
