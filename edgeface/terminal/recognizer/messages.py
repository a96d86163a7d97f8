"""Messages between the controller and the recognizer process: a tag byte, then JSON or raw bytes."""

import json
import struct
from dataclasses import asdict, dataclass, field

import numpy as np

from edgeface.biometrics.gallery import Gallery
from edgeface.biometrics.outcome import Observation, TurnPolicy
from edgeface.vision.pipeline_config import PipelineConfig

SETUP, GALLERY, SNAPSHOT, RETRY, LOADING, REPORT = b"s", b"g", b"j", b"t", b"l", b"r"

SNAPSHOT_HEADER = struct.Struct("<QI")
"""A request id and the maximum side in pixels, or 0 for no limit. The reply repeats it before the JPEG."""

BACKGROUND_FILE_NAME = "background.npz"


@dataclass(frozen=True)
class Setup:
    """Sent over the pipe rather than as arguments, because a stream's URL may hold a password."""

    source: str = field(repr=False)
    rotation: int
    liveness: bool
    models_directory: str
    state_directory: str | None = None
    max_exposure_ms: float | None = None
    face_metering: bool = False


@dataclass(frozen=True, eq=False)
class GalleryUpdate:
    pipeline_config: PipelineConfig
    gallery: Gallery
    turn_policy: TurnPolicy


@dataclass(frozen=True)
class Report:
    """Sent by the frame loop at least twice a second, so its absence means that the loop is blocked."""

    observation: Observation = field(default_factory=Observation)
    starting: bool = False
    camera_fault: str | None = None
    recognizer_fault: str | None = None
    is_source_invalid: bool = False
    """The camera source is invalid, so no retry can succeed."""


def encode_message(tag: bytes, value: Setup | Report) -> bytes:
    return tag + json.dumps(asdict(value), default=np.generic.item).encode()


def encode_gallery(update: GalleryUpdate | None) -> bytes:
    if update is None:
        return GALLERY
    gallery = update.gallery
    header = [
        asdict(update.pipeline_config),
        update.turn_policy,
        gallery.subject_ids,
        gallery.references.shape,
        gallery.extractor_id,
        float(gallery.threshold),
    ]
    return GALLERY + json.dumps(header).encode() + b"\n" + gallery.references.tobytes()


def decode_gallery(body: bytes) -> GalleryUpdate | None:
    if not body:
        return None
    header_length = body.index(b"\n")
    pipeline_names, turn_policy, subject_ids, shape, extractor_id, threshold = json.loads(
        body[:header_length]
    )
    references = np.frombuffer(body, np.int8, offset=header_length + 1).reshape(shape)
    gallery = Gallery(tuple(subject_ids), references, extractor_id, threshold)
    return GalleryUpdate(PipelineConfig.from_names(**pipeline_names), gallery, TurnPolicy(turn_policy))
