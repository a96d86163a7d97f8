"""`edgeface demo`: real faces through the real recognizer and controller, on mock pins."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edgeface import samples
from edgeface.access.events import Event, Kind
from edgeface.access.rules import Rules, Subject
from edgeface.biometrics.gallery import Gallery, build_reference
from edgeface.biometrics.thresholds import compute_threshold
from edgeface.commandline import print_message, track_progress
from edgeface.devices.cameras import Frame
from edgeface.models.registry import load_pipeline
from edgeface.protocol.bundle import Bundle
from edgeface.samples import visits
from edgeface.terminal.replay import replay_frames
from edgeface.terminal.runtime.output import describe_event
from edgeface.vision.arrays import Image, Template
from edgeface.vision.pipeline import Pipeline
from edgeface.vision.pipeline_config import PipelineConfig

_MEMBERS = (5, 10, 11, 12, 16, 22, 26, 27, 35)
_ENROLLMENT_PHOTO_COUNT = 5
_EMPTY_FRAME_COUNT = 8


def _format_name(person: int) -> str:
    return f"ORL {person:02}"


def _iter_visits(hallway: Image) -> Iterator[tuple[str, list[Image]]]:
    for person in (26, 10, 35):
        title = f"{_format_name(person)}, a member, looks at the camera and turns"
        yield title, visits.render_turn(person, hallway)
    for person in (18, 40):
        yield f"{_format_name(person)}, a stranger, does the same", visits.render_turn(person, hallway)
    yield f"Someone holds up a print of {_format_name(26)} and swings it", visits.render_swung_print(26, 0)
    title = f"Someone plays a video of {_format_name(26)} turning on a tablet's screen"
    yield title, visits.render_tablet(visits.render_turn(26), hallway)


def _enroll_person(pipeline: Pipeline, person: int) -> Template:
    """Build a reference from photos that no visit shows."""
    numbers = [each for each in range(samples.PHOTOS_PER_PERSON) if each not in visits.TURNS.get(person, ())]
    photos = (samples.render_frame(person, number) for number in numbers[:_ENROLLMENT_PHOTO_COUNT])
    return build_reference([pipeline.sample(photo).template for photo in photos])


def _build_bundle(pipeline: Pipeline) -> Bundle:
    people = track_progress(_MEMBERS, "Enrolling", len(_MEMBERS))
    references = np.array([_enroll_person(pipeline, person) for person in people])
    names = tuple(map(_format_name, _MEMBERS))
    threshold = compute_threshold(pipeline.pipeline_config, references)
    gallery = Gallery(names, references, pipeline.extractor_id, threshold)
    return Bundle(pipeline.pipeline_config, gallery, Rules(tuple(Subject(name, name) for name in names)))


def run_demo() -> None:
    pipeline = load_pipeline(PipelineConfig.from_names("lbp"), Path())
    bundle = _build_bundle(pipeline)
    print_message(
        f"Enrolled {len(bundle.gallery)} people from {_ENROLLMENT_PHOTO_COUNT} photos each, as "
        f"{bundle.gallery.references.shape[1]}-byte lbp templates. Threshold: {bundle.gallery.threshold:.3f}."
    )
    hallway = visits.render_hallway()
    kinds = []
    for title, images in _iter_visits(hallway):
        frames = [
            Frame(image, index / visits.FRAME_RATE)
            for index, image in enumerate([hallway] * _EMPTY_FRAME_COUNT + images)
        ]
        started_at = time.perf_counter()
        items = list(replay_frames(bundle, pipeline, frames, started_at=0.0))
        frame_milliseconds = 1000 * (time.perf_counter() - started_at) / len(frames)
        print_message(f"\n{title} ({len(frames)} frames, {frame_milliseconds:.1f} ms each)")
        for item in items:
            print_message(f"  {item.at:4.1f} s  {describe_event(item, str)}")
        kinds += [item.kind for item in items if isinstance(item, Event)]
        if all(isinstance(item, Event) for item in items):
            print_message("          the lock did not move")
    print_message(f"\n{kinds.count(Kind.GRANTED)} granted, {kinds.count(Kind.DENIED)} denied.")
    print_message(
        "Faces: the ORL database, AT&T Laboratories Cambridge. The turns are interpolated between real poses,"
        "\nand the hallway, the print and the screen are simulated."
    )
