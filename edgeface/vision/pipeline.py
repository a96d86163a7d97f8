"""Detection, alignment and feature extraction: from an image to a template."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edgeface.errors import EdgefaceError
from edgeface.vision.arrays import Image, Template
from edgeface.vision.detection.haar import HaarDetector
from edgeface.vision.detection.landmarks import LandmarkModel, predict_aligned_landmarks
from edgeface.vision.detection.yunet import YuNetDetector
from edgeface.vision.extractor_id import compute_extractor_id, get_earlier_release, is_extractor_supported
from edgeface.vision.face import AlignedFace, Detector, Face, deduplicate_faces, to_grey
from edgeface.vision.features.extractors import (
    JOINED_TEXTURE_SIZE,
    Extractor,
    JoinedExtractor,
    TextureExtractor,
)
from edgeface.vision.network import Net
from edgeface.vision.orientation import UprightFace, find_upright_face, is_upright
from edgeface.vision.pipeline_config import DetectorKind, Network, PipelineConfig, TemplateKind
from edgeface.vision.quality import MIN_FACE_WIDTH, assess_quality
from edgeface.vision.vectors import quantize_vectors
from edgeface.vision.weights import load_weights

_CHIP_SIDE = 176
_CHIP_JPEG_QUALITY = 95
_MIN_SFACE_PHOTO_WIDTH = 24
"""SFace, unlike the texture templates, can enroll the face in a directory service's 96-pixel thumbnail."""
_MIN_SUBJECT_WIDTH_RATIO = 1.5
"""The subject of a photo must be this many times wider than any other face."""


class FaceError(EdgefaceError):
    """The image has no face that can be enrolled. The message is the cause."""


@dataclass(frozen=True, eq=False)
class Sample:
    chip: bytes
    """A JPEG of the aligned face with a margin, from which any template can be extracted again."""
    template: Template
    quality: float


class Pipeline:
    def __init__(
        self, pipeline_config: PipelineConfig, nets: Mapping[Network, Net], extractor_id: str | None = None
    ) -> None:
        """`extractor_id` selects the extractor of a stored gallery. None selects the current one.

        Raises EdgefaceError if this installation does not support `extractor_id`.
        """
        cv2.setNumThreads(1)  # On images this small, OpenCV's thread pool costs more time than it saves.
        self.pipeline_config = pipeline_config
        self.extractor_id = extractor_id or compute_extractor_id(pipeline_config)
        if not is_extractor_supported(pipeline_config, self.extractor_id):
            raise EdgefaceError(
                f"The gallery's extractor {self.extractor_id} is unknown to this version of edgeface. "
                "Install the same version on the site and the door, then sync."
            )
        self._landmark_model = LandmarkModel(load_weights("landmarks"))
        self.detector: Detector = (
            YuNetDetector(nets[Network.YUNET], self._landmark_model)
            if pipeline_config.detector is DetectorKind.YUNET
            else HaarDetector(self._landmark_model)
        )
        release = get_earlier_release(pipeline_config, self.extractor_id)
        kind = pipeline_config.texture_kind
        weights = load_weights(kind, release)
        self._extractor: Extractor
        if pipeline_config.template is TemplateKind.LBP_SFACE:
            texture = TextureExtractor(kind, weights, JOINED_TEXTURE_SIZE)
            self._extractor = JoinedExtractor(nets[Network.SFACE], load_weights("sface", release), texture)
        else:
            self._extractor = TextureExtractor(kind, weights)

    def locate_landmarks(self, aligned: Image, face: Face | None = None) -> AlignedFace:
        """Pair a crop from `face.get_window()` with its landmarks, taken from `face` if they are precise."""
        if face and face.is_precise:
            return AlignedFace(aligned, predict_aligned_landmarks(face))
        return AlignedFace(aligned, self._landmark_model.refine_aligned(to_grey(aligned)))

    def extract_templates(self, crops: Sequence[AlignedFace]) -> list[Template]:
        return list(quantize_vectors(self._extractor.extract(crops))) if crops else []

    def extract_template(self, aligned: Image, face: Face | None = None) -> Template:
        """The template of a crop from `face.get_window()`."""
        return self.extract_templates([self.locate_landmarks(aligned, face)])[0]

    def probe(self, image: Image) -> Template | None:
        """The template of the largest face, rotated upright, without a quality check. None without a face."""
        upright = find_upright_face(self.detector, image)
        return self.extract_template(upright.aligned, upright.face) if upright else None

    def sample(self, image: Image) -> Sample:
        """The sample of a photo of one person, rotated upright. Raises FaceError with the cause."""
        return self.sample_face(find_upright_face(self.detector, image))

    def sample_face(self, upright: UprightFace | None) -> Sample:
        """Like `sample`, from the result of `find_upright_face`."""
        if upright is None:
            raise FaceError("no face was found")
        face = self._select_subject(upright.image, upright.face)
        aligned = face.get_window().crop(upright.image)
        has_sface = Network.SFACE in self.pipeline_config.networks
        quality = assess_quality(aligned, face, _MIN_SFACE_PHOTO_WIDTH if has_sface else MIN_FACE_WIDTH)
        if quality.issue:
            raise FaceError(quality.issue)
        chip = face.get_window(_CHIP_SIDE, _CHIP_SIDE).crop(upright.image)
        encoded = cv2.imencode(".jpg", chip, [cv2.IMWRITE_JPEG_QUALITY, _CHIP_JPEG_QUALITY])[1].tobytes()
        return Sample(encoded, self.extract_template(aligned, face), quality.score)

    def _select_subject(self, image: Image, candidate: Face) -> Face:
        face, *others = deduplicate_faces(
            [candidate, *self.detector.detect_all(image, candidate.width / _MIN_SUBJECT_WIDTH_RATIO)]
        )
        if others and face.width < _MIN_SUBJECT_WIDTH_RATIO * others[0].width:
            face_count = len(deduplicate_faces([face, *others, *self.detector.detect_all(image)]))
            raise FaceError(f"{face_count} faces were found, and none is clearly the subject")
        return face

    def resample(self, chip: bytes) -> Sample:
        """Extract this pipeline's sample from any pipeline's `chip`. Raises FaceError if it is corrupt."""
        image = cv2.imdecode(np.frombuffer(chip, np.uint8), cv2.IMREAD_COLOR) if chip else None
        if image is None or image.shape[:2] != (_CHIP_SIDE, _CHIP_SIDE):
            raise FaceError("a stored face chip is damaged")
        nominal_face = Face.from_crop_side(_CHIP_SIDE)
        face = self.detector.track(image, nominal_face) or nominal_face
        aligned = face.get_window().crop(image)
        # Release 0.1.0 stored chips of inverted photos.
        if not is_upright(aligned) and (upright := find_upright_face(self.detector, image)):
            face, aligned = upright.face, upright.aligned
        return Sample(chip, self.extract_template(aligned, face), assess_quality(aligned, face).score)
