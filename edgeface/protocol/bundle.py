"""The bundle: all the data that one door needs to decide offline, and its serialization."""

import hashlib
import math
import struct
import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import batched
from typing import Any, Self

import numpy as np

from edgeface.access.credentials import parse_card_number
from edgeface.access.rules import TWO_FACTOR_MODES, Rules, Subject
from edgeface.biometrics.gallery import Gallery
from edgeface.biometrics.outcome import TurnPolicy
from edgeface.errors import EdgefaceError
from edgeface.storage.codec import decode_json, encode_json
from edgeface.vision.pipeline_config import PipelineConfig

_MAGIC = b"edgeface bundle "
_FORMAT_VERSION = 1
# Magic, version, SHA-256 of the body, JSON length. The body is lines of JSON, then the references.
_HEADER = struct.Struct(">16sH32sI")
_MAX_REFERENCE_BYTES = 4096
# Parsing one line holds the GIL, which the controller thread also needs.
_SUBJECTS_PER_LINE = 500


class BundleError(EdgefaceError):
    pass


@dataclass(frozen=True)
class Bundle:
    pipeline_config: PipelineConfig
    gallery: Gallery
    rules: Rules
    site_id: str = ""
    door_id: str = ""
    serial: int = 0
    retention_days: int = 90
    revision: int = 0
    """The site revision that the bundle was built from."""
    erased: tuple[str, ...] = ()
    """The ids of all removed subjects, from which a site restored from a backup learns of the removals."""
    erased_proof: str = ""
    """The site's signature on `erased`, so that a forged door cannot make the site erase anyone."""

    @property
    def turn_policy(self) -> TurnPolicy:
        is_optional = self.rules.skip_turn or self.rules.mode in TWO_FACTOR_MODES
        return TurnPolicy.FALLBACK if is_optional else TurnPolicy.ALWAYS


EMPTY_BUNDLE = Bundle(
    PipelineConfig.from_names("lbp"), Gallery((), np.empty((0, 0), np.int8), "", 1.0), Rules()
)
"""Grants access to nobody."""


@dataclass(frozen=True)
class _Metadata:
    """A bundle without its subjects and references. The field names are the stored JSON keys."""

    recipe: PipelineConfig
    rules: Rules
    site_id: str
    door_id: str
    serial: int
    retention_days: int
    revision: int
    erased: tuple[str, ...]
    erased_proof: str
    subject_ids: tuple[str, ...]
    extractor_id: str
    threshold: float
    width: int


@dataclass(frozen=True)
class _SubjectBatch:
    subjects: tuple[Subject, ...]
    guests: tuple[tuple[int, Subject], ...] = ()
    """Subjects with guest limits, each after its index in the batch.

    Version 0.1.0 ignores unknown keys. Under this key it ignores the whole subject, not only the limits.
    """

    @classmethod
    def from_subjects(cls, subjects: Sequence[Subject]) -> Self:
        return cls(
            tuple(subject for subject in subjects if not subject.has_guest_limits),
            tuple((index, subject) for index, subject in enumerate(subjects) if subject.has_guest_limits),
        )

    def list_subjects(self) -> list[Subject]:
        subjects = list(self.subjects)
        for index, guest in self.guests:
            subjects.insert(max(0, min(index, len(subjects))), guest)
        return subjects


def _get_shared_fields(source: Bundle | _Metadata, rules: Rules) -> dict[str, Any]:
    names = (field.name for field in fields(Bundle) if field.name not in ("gallery", "pipeline_config"))
    return {name: getattr(source, name) for name in names} | {"rules": rules}


def encode_subjects(subjects: Sequence[Subject]) -> list[bytes]:
    batches = batched(subjects, _SUBJECTS_PER_LINE, strict=False)
    return [encode_json(_SubjectBatch.from_subjects(batch)) for batch in batches]


def pack_bundle(bundle: Bundle, subject_lines: list[bytes] | None = None) -> bytes:
    """`subject_lines` is the result of `encode_subjects` for the bundle, if the caller already has it."""
    gallery = bundle.gallery
    metadata = _Metadata(
        **_get_shared_fields(bundle, replace(bundle.rules, subjects=())),
        recipe=bundle.pipeline_config,
        subject_ids=gallery.subject_ids,
        extractor_id=gallery.extractor_id,
        threshold=float(gallery.threshold),
        width=gallery.references.shape[1],
    )
    lines = b"\n".join([encode_json(metadata), *(subject_lines or encode_subjects(bundle.rules.subjects))])
    return add_header(lines + gallery.references.tobytes(), len(lines))


def add_header(body: bytes, json_length: int) -> bytes:
    return _HEADER.pack(_MAGIC, _FORMAT_VERSION, hashlib.sha256(body).digest(), json_length) + body


def unpack_bundle(packed: bytes) -> Bundle:
    """Parse and validate the output of `pack_bundle`. Raise BundleError on any defect."""
    if len(packed) < _HEADER.size or not packed.startswith(_MAGIC):
        raise BundleError("This is not a bundle, or it is truncated.")
    _, version, checksum, json_length = _HEADER.unpack_from(packed)
    body = memoryview(packed)[_HEADER.size :]
    if version != _FORMAT_VERSION:
        raise BundleError(f"The bundle is in format {version}. Install the same edgeface on site and door.")
    if hashlib.sha256(body).digest() != checksum:
        raise BundleError("The bundle is damaged or truncated: its checksum does not match.")
    first_line, *batch_lines = bytes(body[:json_length]).split(b"\n")
    try:
        metadata = decode_json(_Metadata, first_line)
        subjects = tuple(
            subject for line in batch_lines for subject in decode_json(_SubjectBatch, line).list_subjects()
        )
        for subject in subjects:
            for card in subject.cards:
                parse_card_number(card)
    except EdgefaceError as error:
        raise BundleError(f"The bundle is unreadable. {error}") from None
    _validate_metadata(metadata, len(body) - json_length)
    references = np.frombuffer(body[json_length:], np.int8).reshape(len(metadata.subject_ids), metadata.width)
    gallery = Gallery(metadata.subject_ids, references.copy(), metadata.extractor_id, metadata.threshold)
    rules = replace(metadata.rules, subjects=subjects)
    return Bundle(metadata.recipe, gallery, **_get_shared_fields(metadata, rules))


def _validate_metadata(metadata: _Metadata, reference_byte_count: int) -> None:
    count, width = len(metadata.subject_ids), metadata.width
    if (
        not 0 <= width <= _MAX_REFERENCE_BYTES
        or count * width != reference_byte_count
        or (count and not width)
    ):
        raise BundleError("The bundle's references do not match its subject ids.")
    if not 0 < metadata.threshold < math.inf:
        raise BundleError("The bundle's threshold is not a positive number.")
    retention_days = min(metadata.retention_days, metadata.rules.snapshot_retention_days)
    if retention_days < 1 or not 0 <= metadata.serial < 2**62:
        raise BundleError("The bundle's serial number or retention period is out of range.")
    try:
        zoneinfo.ZoneInfo(metadata.rules.time_zone)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise BundleError(f"This machine does not know the time zone {metadata.rules.time_zone!r}.") from None
