"""The references of all subjects, and 1:N search."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numkong
import numpy as np

from edgeface.biometrics.outcome import Candidate
from edgeface.vision.arrays import Floats, Template
from edgeface.vision.vectors import normalize_vectors, quantize_vectors


def build_reference(templates: Sequence[Template]) -> Template:
    """One subject's reference: the mean direction of their templates."""
    return quantize_vectors(normalize_vectors(np.stack(templates)).mean(axis=0))


@dataclass(frozen=True, eq=False)
class Gallery:
    subject_ids: tuple[str, ...]
    references: Template
    """(subjects, 256), in the order of `subject_ids`."""
    extractor_id: str
    threshold: float

    def __post_init__(self) -> None:
        if self.references.ndim != 2 or len(self.references) != len(self.subject_ids):
            raise ValueError(
                f"references has shape {self.references.shape}; expected {len(self.subject_ids)} rows"
            )

    def __len__(self) -> int:
        return len(self.subject_ids)

    @cached_property
    def _reference_norms(self) -> Floats:
        squares = np.einsum("ij,ij->i", self.references, self.references, dtype=np.int32)
        return np.asarray(np.sqrt(np.maximum(squares, 1)), np.float32)

    def compute_scores(self, probe: Template) -> Floats:
        """The cosine similarity of `probe` to each reference."""
        if not len(self):
            return np.empty(0, np.float32)
        # NumPy has no fast int8 product, and a float32 copy takes four times the memory.
        products = numkong.cdist(probe[None], self.references, "dot", out_dtype="float32")
        return np.asarray(
            np.asarray(products)[0] / (self._reference_norms * max(float(np.linalg.norm(probe)), 1.0))
        )

    def search(self, probe: Template, count: int = 2) -> list[Candidate]:
        """The `count` highest-scoring candidates, in descending order."""
        scores = self.compute_scores(probe)
        candidates = []
        for _ in range(min(count, len(self))):
            row = int(scores.argmax())
            candidates.append(Candidate(self.subject_ids[row], float(scores[row])))
            scores[row] = -np.inf
        return candidates

    def match(self, candidates: Sequence[Candidate]) -> Candidate | None:
        """The top candidate if it reaches the threshold and is not tied, otherwise None."""
        if not (candidates and candidates[0].score >= self.threshold):
            return None
        return None if len(candidates) > 1 and candidates[1].score == candidates[0].score else candidates[0]
