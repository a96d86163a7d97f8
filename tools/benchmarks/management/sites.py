"""Synthetic sites of three sizes, and the files that are imported into them."""

import csv
import hashlib
import random
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
import openpyxl

from edgeface.access.events import Event, FaceEvidence, Kind, Method
from edgeface.access.reasons import Reason
from edgeface.access.rules import Schedule
from edgeface.access.schedules import parse_spans
from edgeface.management.services import groups, rules
from edgeface.management.services.people import PersonUpdate, create_person
from edgeface.management.services.tuning import refresh_analysis
from edgeface.management.sync.client import load_site_identity
from edgeface.management.sync.delivery import sign_current_bundle
from edgeface.models.registry import load_pipeline
from edgeface.protocol.hash_chain import Position
from edgeface.samples import PEOPLE, render_frame
from edgeface.site import database
from edgeface.site.change_log import record_change
from edgeface.site.collection import add_events
from edgeface.site.database import Site
from edgeface.site.doors import list_doors, save_door, update_pairing
from edgeface.site.events import DAY_SECONDS, EventFilter, find_events
from edgeface.site.faces import NewSample, add_samples
from edgeface.site.labels import Mark, set_label
from edgeface.site.people import set_validity
from edgeface.site.revisions import get_revision
from edgeface.site.snapshots import list_pending_snapshots, store_snapshot
from edgeface.vision.extractor_id import compute_extractor_id
from edgeface.vision.pipeline_config import PipelineConfig
from edgeface.vision.vectors import quantize_vectors
from tools.harness.sites import TEMPLATE_BYTES, create_synthetic_site

LOG_DAYS = 80
_FIRST_NAME_COUNT = 50
_SYLLABLES = ("ba", "dé", "ki", "lo", "mü", "na", "or", "pe", "ri", "su")
_HEADINGS = ("Employee No", "First name", "Last name", "Email", "Groups", "Facility code", "Card", "Status")


@dataclass(frozen=True)
class Size:
    name: str
    person_count: int
    door_count: int
    event_count: int
    group_count: int
    schedule_count: int


SIZES = (
    Size("small", 25, 2, 2_000, 3, 2),
    Size("usual", 1_000, 10, 100_000, 20, 5),
    Size("large", 10_000, 100, 1_000_000, 200, 50),
)


def ensure_inputs(cache_directory: Path, size: Size) -> Path:
    """Return a directory with `site` and the input files. It is reused until its definition changes."""
    source_paths = [Path(__file__), *sorted(Path(database.__file__).with_name("schema").rglob("*.sql"))]
    extractor_id = compute_extractor_id(PipelineConfig.from_names("lbp"))
    version = hashlib.sha256(b"".join(map(Path.read_bytes, source_paths)) + extractor_id.encode()).hexdigest()
    directory = cache_directory / size.name
    version_path = directory / "version"
    if not version_path.exists() or version_path.read_text() != version:
        shutil.rmtree(directory, ignore_errors=True)
        with create_synthetic_site(directory / "site") as site:
            _fill_site(site, size)
        _write_input_files(directory, size)
        version_path.write_text(version)
    return directory


def build_name(index: int) -> tuple[str, str]:
    """Return a first name that one person in 50 has, and a unique last name."""
    first, last = (
        "".join(_SYLLABLES[int(digit)] for digit in digits).capitalize()
        for digits in (f"{index % _FIRST_NAME_COUNT:02}", f"{index:05}"[::-1])
    )
    return f"{first}x", last


def encode_portrait(person: int, number: int) -> bytes:
    return cv2.imencode(".jpg", render_frame(person, number))[1].tobytes()


def generate_events(
    rng: random.Random, subject_ids: list[str], extractor_id: str, times: list[float]
) -> Iterator[Event]:
    """Yield an event at each of `times`: 90% face attempts, then cards, the exit button and rare alarms."""
    for track, at in enumerate(times):
        subject_id, other_id, share = rng.choice(subject_ids), rng.choice(subject_ids), rng.random()
        if share < 0.9:
            score, other_score = min(0.99, rng.gauss(0.72, 0.08)), rng.gauss(0.35, 0.04)
            scores = (subject_id, score, other_id, other_score, rng.random())
            face = FaceEvidence(extractor_id, 0.6, len(subject_ids), track, rng.randint(1, 5), *scores)
            if score >= face.threshold:
                yield Event(Kind.GRANTED, at, True, Method.FACE, None, subject_id, face)
            else:
                yield Event(Kind.DENIED, at, True, Method.FACE, Reason.UNKNOWN_FACE, None, face)
        elif share < 0.95:
            yield Event(Kind.GRANTED, at, True, Method.CARD, None, subject_id)
        elif share < 0.96:
            yield Event(
                Kind.DENIED, at, True, Method.CARD, Reason.UNKNOWN_CARD, detail=f"9:{rng.getrandbits(12)}"
            )
        elif share < 0.998:
            yield Event(Kind.GRANTED, at, True, Method.EXIT_BUTTON)
        else:
            yield Event(Kind.ALARM, at, reason=Reason.HELD_OPEN, snapshot_id=f"{rng.getrandbits(64):x}")


def _fill_site(site: Site, size: Size) -> None:
    rng, certificate = random.Random(0), load_site_identity(site, create=True).certificate
    chip = load_pipeline(site.pipeline_config, site.models_directory).sample(render_frame(PEOPLE[0], 0)).chip
    site.db.execute("PRAGMA cache_size=-500000")
    with site.write():
        site.configure(retention_days=3650, time_zone="Europe/Paris")
        for index in range(size.door_count):
            save_door(site, f"d{index}", f"Door {index}", None, certificate + "\n" * index)
            rules.update_door_rules(site, f"d{index}", {"snapshot_retention_days": 365})
        subject_ids = _add_people(site, size, _add_rules(site, size, rng), chip)
        _add_events(site, size, subject_ids, rng)
        for site_event in find_events(site, EventFilter(reason=Reason.UNKNOWN_FACE), size.person_count // 2):
            set_label(site, site_event.id, Mark.REFUSED)
        for index in range(size.event_count // 10):
            record_change(
                site, "person.dates", "no date limit", subject_id=subject_ids[index % len(subject_ids)]
            )
    for door in list_doors(site):
        sign_current_bundle(site, door.id)
        with site.write():
            update_pairing(site, door.id, confirmed_revision=get_revision(site))
            for event_id, _ in list_pending_snapshots(site, door.id):
                store_snapshot(site, event_id, chip)
    refresh_analysis(site)


def _add_rules(site: Site, size: Size, rng: random.Random) -> list[str]:
    """Give each group `Door 0` and a tenth of the doors at random. Return the group ids."""
    schedule_ids = [
        rules.create_schedule(
            site, f"Schedule {index}", Schedule(parse_spans(f"mon-fri 07:{index:02}-19:00; sat 22:00-06:00"))
        )
        for index in range(size.schedule_count)
    ]
    for index in range(size.schedule_count):
        rules.add_holiday(site, date(2040, 1, 1) + timedelta(weeks=index), f"Holiday {index}")
    group_ids = [groups.create_group(site, f"Group {index}") for index in range(size.group_count)]
    for group_id in group_ids:
        for index in (0, *rng.sample(range(1, size.door_count), max(1, size.door_count // 10))):
            groups.allow_door(site, group_id, f"d{index}", rng.choice([None, *schedule_ids]))
    return group_ids


def _add_people(site: Site, size: Size, group_ids: list[str], chip: bytes) -> list[str]:
    """Add the members `E0`, `E1` and so on, and a tenth as many guests. Return the members' ids."""
    templates = quantize_vectors(np.random.default_rng(0).normal(size=(size.person_count, TEMPLATE_BYTES)))
    subject_ids, extractor_id = [], site.get_setting("extractor_id")
    for index, template in enumerate(templates):
        update = PersonUpdate(
            external_id=f"E{index}",
            group_ids=[group_ids[index % len(group_ids)], *[group_ids[0]] * (index % 5 == 0)],
            cards=[f"1:{index}"],
            pin_hash=hashlib.sha256(template).hexdigest() if index % 3 == 0 else None,
        )
        subject_ids.append(create_person(site, " ".join(build_name(index)), update))
        add_samples(site, subject_ids[-1], [NewSample(str(index), 1.0, template, chip)], extractor_id)
    for index in range(size.person_count // 10):
        guest_id = create_person(site, f"Guest {index}", {"group_ids": group_ids[1:2]})
        valid_from = time.time() - index * 3600
        set_validity(site, guest_id, valid_from, valid_from + DAY_SECONDS, single_use=index % 2 == 0)
    return subject_ids


def _add_events(site: Site, size: Size, subject_ids: list[str], rng: random.Random) -> None:
    """Store the doors' logs one day at a time, as a daily sync would."""
    count, extractor_id = size.event_count // (LOG_DAYS * size.door_count), site.get_setting("extractor_id")
    for day in range(LOG_DAYS):
        start = time.time() - (LOG_DAYS - day) * DAY_SECONDS
        for index in range(size.door_count):
            times = sorted(start + rng.random() * DAY_SECONDS for _ in range(count))
            positions = (Position(day * count + row, f"{rng.getrandbits(128):032x}") for row in range(count))
            events = generate_events(rng, subject_ids, extractor_id, times)
            add_events(site, f"d{index}", zip(positions, events, strict=True))


def _iter_rows(size: Size, indices: range) -> Iterator[tuple[object, ...]]:
    yield _HEADINGS
    for index in indices:
        group_name = f"Group {index % size.group_count}"
        yield f"E{index}", *build_name(index), f"{index}@example.org", group_name, 1, index, "Active"


def _write_input_files(directory: Path, size: Size) -> None:
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("Staff")
    for row in _iter_rows(size, range(size.person_count)):
        sheet.append(row)
    workbook.save(directory / "members.xlsx")
    with (directory / "newcomers.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(_iter_rows(size, range(size.person_count, 6 * size.person_count)))

    portraits = {person: [encode_portrait(person, number) for number in range(4)] for person in PEOPLE}
    (directory / "badges").mkdir()
    for index, person in zip(range(size.person_count // 20), cycle(PEOPLE)):
        # The trailer gives each file its own digest.
        path = directory / "badges" / f"{build_name(index)[1]} Badge.jpg"
        path.write_bytes(portraits[person][0] + str(index).encode())
    for index, jpegs in enumerate(portraits.values()):
        (directory / "faces" / str(index)).mkdir(parents=True)
        for number, jpeg in enumerate(jpegs):
            (directory / "faces" / str(index) / f"{number}.jpg").write_bytes(jpeg)
    (directory / "camera").mkdir()
    cv2.imwrite(str(directory / "camera" / "empty.jpg"), np.full((480, 640, 3), 128, np.uint8))
