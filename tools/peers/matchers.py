"""The peers' matchers, at their fastest fair settings. This runs without edgeface installed."""

from pathlib import Path
from typing import Any

import numpy as np

Array = Any
_TIGHT_SIDE, _PADDING = 200, 30


def is_large(path: str) -> bool:
    """Whether to decode a photo at an eighth of its size, which is the peers' fastest setting."""
    return Path(path).stat().st_size > 1_000_000


class Matcher:
    """Keeps one vector for each enrolled photo, and returns the nearest."""

    def read(self, path: str) -> Array:
        raise NotImplementedError

    def extract_features(self, image: Array) -> Array:
        """Return the largest face's features, or None."""
        raise NotImplementedError

    def compute_similarities(self, references: Array, probe: Array) -> Array:
        raise NotImplementedError

    def to_vectors(self, features: list[Array]) -> Array:
        return np.array(features)

    def enroll(self, features: list[Array]) -> None:
        self._known = self.to_vectors(features)

    def find_nearest(self, probe: Array) -> int:
        return int(np.argmax(self.compute_similarities(self._known, probe)))

    def load(self, path: str) -> Array:
        """Read an image, padded if it is cropped too tightly for a detector."""
        image = self.read(path)
        if max(image.shape[:2]) >= _TIGHT_SIDE:
            return image
        return np.pad(image, [(_PADDING, _PADDING)] * 2 + [(0, 0)] * (image.ndim - 2), mode="edge")


class Lbph(Matcher):
    def __init__(self, _: Path) -> None:
        import cv2

        self.cv2: Any = cv2
        cv2.setNumThreads(1)
        self._cascade = cv2.CascadeClassifier(self.cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml")
        self._model = self.cv2.face.LBPHFaceRecognizer_create()

    def read(self, path: str) -> Array:
        return self.cv2.imread(
            path, self.cv2.IMREAD_REDUCED_GRAYSCALE_8 if is_large(path) else self.cv2.IMREAD_GRAYSCALE
        )

    def extract_features(self, image: Array) -> Array:
        grey = image if image.ndim == 2 else self.cv2.cvtColor(image, self.cv2.COLOR_BGR2GRAY)
        boxes = self._cascade.detectMultiScale(grey, 1.2, 3, minSize=(min(grey.shape) // 6,) * 2)
        if not len(boxes):
            return None
        x, y, width, height = max(boxes, key=lambda box: box[2])
        return self.cv2.equalizeHist(self.cv2.resize(grey[y : y + height, x : x + width], (112, 112)))

    def enroll(self, features: list[Array]) -> None:
        self._model.train(features, np.arange(len(features)))

    def find_nearest(self, probe: Array) -> int:
        return int(self._model.predict(probe)[0])

    def to_vectors(self, features: list[Array]) -> Array:
        self.enroll(features)
        return self._model.getHistograms()

    def compute_similarities(self, references: Array, probe: Array) -> Array:
        return [-self.cv2.compareHist(row, probe, self.cv2.HISTCMP_CHISQR_ALT) for row in references]


class OpenCvPair(Matcher):
    def __init__(self, models: Path) -> None:
        import cv2

        self.cv2: Any = cv2
        cv2.setNumThreads(1)
        self._detector = cv2.FaceDetectorYN.create(str(models / "yunet.onnx"), "", (320, 240), 0.7)
        self._recognizer = cv2.FaceRecognizerSF.create(str(models / "sface.onnx"), "")

    def read(self, path: str) -> Array:
        return self.cv2.imread(
            path, self.cv2.IMREAD_REDUCED_COLOR_8 if is_large(path) else self.cv2.IMREAD_COLOR
        )

    def extract_features(self, image: Array) -> Array:
        zoom = min(1.0, 320 / max(image.shape[:2]))
        small = self.cv2.resize(image, None, fx=zoom, fy=zoom)
        self._detector.setInputSize(small.shape[1::-1])
        faces: Array = self._detector.detect(small)[1]
        if faces is None:
            return None
        face = faces[faces[:, 2].argmax()] / np.float32(zoom)
        self.check_liveness(image, face[:4])
        embedding = self._recognizer.feature(self._recognizer.alignCrop(image, face))[0]
        return embedding / np.linalg.norm(embedding)

    def compute_similarities(self, references: Array, probe: Array) -> Array:
        return references @ probe

    def check_liveness(self, image: Array, box: Array) -> None:
        """This matcher has no liveness check."""


class OpenCvWithLiveness(OpenCvPair):
    def __init__(self, models: Path) -> None:
        super().__init__(models)
        crop_scales = {"minifasnet-v2": 2.7, "minifasnet-v1se": 4.0}
        self._nets = [(self.cv2.dnn.readNet(str(models / f"{n}.onnx")), s) for n, s in crop_scales.items()]

    def check_liveness(self, image: Array, box: Array) -> None:
        for net, crop_scale in self._nets:
            side = int(min(crop_scale * box[2], *image.shape[:2]))
            limits = np.subtract(image.shape[1::-1], side)
            left, top = np.clip(box[:2] + box[2:] / 2 - side / 2, 0, limits).astype(int)
            net.setInput(
                self.cv2.dnn.blobFromImage(image[top : top + side, left : left + side], size=(80, 80))
            )
            net.forward()


class Dlib(Matcher):
    def __init__(self, _: Path) -> None:
        import face_recognition

        self._library = face_recognition

    def read(self, path: str) -> Array:
        return self._library.load_image_file(path)

    def extract_features(self, image: Array) -> Array:
        # Doubling the image is its default, but only small images need that.
        boxes = self._library.face_locations(image, number_of_times_to_upsample=int(image.shape[1] < 320))
        if not boxes:
            return None
        return self._library.face_encodings(image, [max(boxes, key=lambda box: box[2] - box[0])])[0]

    def compute_similarities(self, references: Array, probe: Array) -> Array:
        return -self._library.face_distance(references, probe)


MATCHERS = {
    "Haar + LBPH": Lbph,
    "OpenCV YuNet + SFace": OpenCvPair,
    "OpenCV YuNet + SFace + MiniFASNet": OpenCvWithLiveness,
    "dlib": Dlib,
}
