"""One frame's view of a face."""

from dataclasses import dataclass
from typing import Self

from edgeface.vision.arrays import Image
from edgeface.vision.face import Face
from edgeface.vision.liveness.depth import FacePatch, compute_dissimilarity

_MAX_TRUSTED_CHANGE = 0.05


@dataclass(frozen=True, eq=False)
class View:
    captured_at: float
    face: Face
    aligned: Image
    patch: FacePatch

    @classmethod
    def from_image(cls, image: Image, face: Face, captured_at: float) -> Self:
        aligned = face.get_window().crop(image)
        return cls(captured_at, face, aligned, FacePatch.from_aligned(aligned, face))

    def compute_change(self, previous: "View", image: Image) -> float:
        """Return the dissimilarity to the `previous` frame's view. `image` is this view's frame."""
        change = compute_dissimilarity(previous.patch, self.patch)
        if change < _MAX_TRUSTED_CHANGE:
            return change
        # Landmarks can jitter on a still face, so also align this frame by the previous landmarks.
        realigned = View.from_image(image, previous.face, self.captured_at)
        return min(change, compute_dissimilarity(previous.patch, realigned.patch))
