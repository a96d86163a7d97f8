import json
import math
import random
import time

from edgeface.access.events import Event, FaceEvidence, Kind, Method
from edgeface.access.reasons import describe_reason
from edgeface.management.services.event_json import EventJsonEncoder, encode_numbers
from edgeface.management.services.events import format_local_time
from edgeface.management.services.people import create_person
from edgeface.site.collection import add_events
from edgeface.site.database import Site
from edgeface.site.events import FACE_COLUMNS, NO_FILTER, iter_events
from edgeface.vision.pipeline_config import PipelineConfig


def build_expected_line(site_event, zone):
    event = site_event.event
    return json.dumps(
        {
            "id": site_event.id,
            "time": format_local_time(site_event.time, zone, "T"),
            "at": event.at,
            "clock_trusted": event.clock_trusted,
            "door": site_event.door,
            "event": event.kind,
            "method": event.method,
            "name": site_event.name,
            "subject_id": event.subject_id,
            "reason": event.reason,
            "explanation": describe_reason(event.reason),
            "detail": event.detail,
            "nearest": site_event.nearest_name,
            **(vars(event.face) if event.face else dict.fromkeys(FACE_COLUMNS)),
            "has_snapshot": site_event.has_snapshot,
        }
    )


def test_encode_numbers_equals_json_dumps():
    rng = random.Random(0)
    numbers = [None, 0, -0.0, 1.0, 1e-4, 1e15, 1e16, 2**63 - 1, math.inf, -math.inf]
    numbers += [rng.uniform(-1, 1) * 10.0 ** rng.randint(-12, 22) for _ in range(3000)]
    for number in numbers:
        assert encode_numbers([number, None]) == [json.dumps(number).encode(), b"null"]


def test_event_lines_equal_json_dumps_of_loaded_events(tmp_path):
    rng, start = random.Random(0), int(time.time()) - 10_000
    with Site.create(tmp_path, PipelineConfig.from_names("lbp"), "x", "Asia/Kathmandu") as site:
        subject_ids = [create_person(site, 'Zoë "100%b" \\'), "removed", None]

        def create_event():
            scores = rng.choice(subject_ids), rng.random() ** 4, rng.choice(subject_ids), None, 1.0
            return Event(
                rng.choice([*Kind]),
                start + rng.randrange(5000) + rng.choice([0.0, 0.5, 0.9999993, 0.9999996]),
                rng.random() < 0.9,
                rng.choice([*Method, None]),
                rng.choice(["no_turn", "from_newer_door", None]),
                rng.choice(subject_ids),
                rng.choice([FaceEvidence("x", 0.6, 10, 1, 2, *scores), None]),
                rng.choice(["", "a,\n😀", None]),
            )

        add_events(site, "front", [(None, create_event()) for _ in range(1200)])
        lines_by_id = {each.id: build_expected_line(each, site.time_zone) for each in iter_events(site)}
        encoder = EventJsonEncoder(site)
        assert b"".join(encoder.iter_chunks(NO_FILTER)).decode().splitlines() == [*lines_by_id.values()]
        assert encoder.encode_events([9, 5000, 2]).decode().splitlines() == [lines_by_id[9], lines_by_id[2]]
        assert encoder.encode_events([]) == b""
