"""The door's work on frames, timed beside the peers'."""

import time
from collections.abc import Iterator
from statistics import mean, median

import numpy as np

from edgeface.biometrics.gallery import Gallery
from edgeface.biometrics.outcome import Verdict
from edgeface.biometrics.recognizer import Recognizer
from edgeface.biometrics.thresholds import compute_threshold
from edgeface.devices.cameras import Frame, read_recording
from edgeface.models.registry import load_passive_nets, load_pipeline
from edgeface.vision.face import to_grey
from edgeface.vision.features import texture
from edgeface.vision.features.histograms import GLCM_LEVELS, GLCM_SCALES
from edgeface.vision.image_files import list_photos, list_photos_by_person, load_photo
from edgeface.vision.pipeline import Pipeline
from edgeface.vision.pipeline_config import PipelineConfig
from edgeface.vision.vectors import quantize_vectors
from tools.benchmarks.speed.timing import (
    ROUND_COUNT,
    Inputs,
    Row,
    Timing,
    format_accuracy,
    format_comparison,
    measure_cpu_seconds,
)
from tools.liveness.measurement import build_gallery
from tools.peers import LBPH, OPENCV_WITH_LIVENESS, SCIKIT_IMAGE

_MEMBER_COUNT = 1000


def _build_large_gallery(inputs: Inputs, pipeline: Pipeline) -> Gallery:
    """Enroll the people of the videos, and add random references up to _MEMBER_COUNT."""
    real = build_gallery(pipeline, list_photos_by_person(inputs.videos / "enroll"))
    shape = (_MEMBER_COUNT - len(real), real.references.shape[1])
    references = np.vstack([real.references, quantize_vectors(np.random.default_rng(0).normal(size=shape))])
    ids = (*real.subject_ids, *map(str, range(shape[0])))
    return Gallery(
        ids, references, pipeline.extractor_id, compute_threshold(pipeline.pipeline_config, references)
    )


def _time_visit(recognizer: Recognizer, frames: list[Frame]) -> tuple[float, str | None]:
    """Return the CPU seconds for all of `frames`, and the identified subject."""
    started_at, name = time.process_time(), None
    for frame in frames:
        outcome = recognizer.process_frame(frame.pixels, frame.captured_at).outcome
        if outcome and outcome.best and outcome.verdict is Verdict.IDENTIFIED:
            name = outcome.best.subject_id
    return time.process_time() - started_at, name


def time_visits(inputs: Inputs) -> Iterator[Row]:
    people = list_photos_by_person(inputs.videos / "enroll")
    videos = [list(read_recording(inputs.videos / f"{name}-turn.avi")) for name in people]
    images = [frame.pixels for frames in videos for frame in frames]
    for template, peer in (("lbp", LBPH), ("lbp+sface", OPENCV_WITH_LIVENESS)):
        pipeline = load_pipeline(PipelineConfig.from_names(template), inputs.models)
        gallery = _build_large_gallery(inputs, pipeline)
        nets = {} if peer == LBPH else load_passive_nets(inputs.models)
        our_rounds, peer_rounds = [], []
        for _ in range(ROUND_COUNT):  # Interleaved, since a machine's speed drifts.
            visits = [
                _time_visit(Recognizer(pipeline, gallery, passive_nets=nets), frames) for frames in videos
            ]
            seconds, names = zip(*visits, strict=True)
            frame_seconds, results = inputs.run_peer(
                peer, "frames", images, models=inputs.models, people=people, members=_MEMBER_COUNT
            )
            our_rounds.append(mean(seconds))
            peer_rounds.append(frame_seconds * len(videos[0]))
        votes = (max(set(row), key=list(row).count) for row in np.reshape(results, (len(videos), -1)))
        yield format_comparison(
            f"A whole visit of {len(videos[0])} frames, `{template}`, {_MEMBER_COUNT:,} members",
            Timing(median(our_rounds), format_accuracy(names, list(people))),
            peer,
            Timing(median(peer_rounds), format_accuracy(votes, list(people))),
        )


def time_empty_scene(inputs: Inputs) -> Iterator[Row]:
    """A bookshelf, mirrored from the edge of a Georgia Tech frame, under sensor noise."""
    edge = load_photo(list_photos(inputs.faces / "georgia-tech" / "s01")[0])[:, :160]
    scene, random = np.hstack([edge, edge[:, ::-1]] * 2), np.random.default_rng(0)
    images = [(scene + random.normal(0, 2, scene.shape)).clip(0, 255).astype(np.uint8) for _ in range(60)]
    pipeline = load_pipeline(PipelineConfig.from_names("lbp"), inputs.models)
    recognizer, clock = (
        Recognizer(pipeline, _build_large_gallery(inputs, pipeline)),
        iter(np.arange(0, 100, 1 / 15).tolist()),
    )
    our_timing = measure_cpu_seconds(lambda image: recognizer.process_frame(image, next(clock)), images)
    people = list_photos_by_person(inputs.videos / "enroll")
    peer_timing, _ = inputs.run_peer(LBPH, "frames", images, models=inputs.models, people=people, members=0)
    yield format_comparison("A frame of an empty scene", Timing(our_timing), "Haar", Timing(peer_timing))


def time_descriptors(inputs: Inputs) -> Iterator[Row]:
    pipeline = load_pipeline(PipelineConfig.from_names("glcm"), inputs.models)
    photos = (
        load_photo(path)
        for own in list_photos_by_person(inputs.faces / "georgia-tech").values()
        for path in own[:5]
    )
    faces = [
        to_grey(face.get_window().crop(photo))
        for photo in photos
        if (face := pipeline.detector.detect_largest(photo))
    ]
    our_timing = measure_cpu_seconds(
        lambda face: texture.compute_cell_histograms(
            texture.compute_lbp_codes(face), texture.LBP_BINS, (8, 8)
        ),
        faces,
    )
    for peer in (SCIKIT_IMAGE, LBPH):
        yield format_comparison(
            "LBP histograms of a face",
            Timing(our_timing),
            peer,
            Timing(inputs.run_peer(peer, "lbp", faces)[0]),
        )
    scales = [(scale.side, scale.radius, scale.grid[0], 2 * scale.grid[1]) for scale in GLCM_SCALES]
    quantized = [texture.quantize_grey_levels(face, GLCM_LEVELS) for face in faces]
    peer_timing, _ = inputs.run_peer(SCIKIT_IMAGE, "glcm", quantized, levels=GLCM_LEVELS, scales=scales)
    our_timing = measure_cpu_seconds(pipeline.extract_template, faces)
    yield format_comparison(
        "GLCM template of a face", Timing(our_timing), f"{SCIKIT_IMAGE}, matrices only", Timing(peer_timing)
    )


def time_search(_: Inputs) -> Iterator[Row]:
    references = np.random.default_rng(0).integers(-127, 128, (100_000, 256), np.int8)
    for size in (1000, 10_000, 100_000):
        gallery = Gallery(tuple(map(str, range(size))), references[:size], "", 0.5)
        yield [
            f"Searching {size:,} people",
            str(Timing(measure_cpu_seconds(gallery.search, list(references[:50])))),
            "",
            "",
        ]
