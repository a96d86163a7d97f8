import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeface.biometrics.gallery import Gallery
from edgeface.vision.vectors import compute_cosine, quantize_vectors


def build_gallery(references, threshold=0.5):
    return Gallery(tuple(map(str, range(len(references)))), references, "test", threshold)


def generate_references(count, seed=0):
    return quantize_vectors(np.random.default_rng(seed).normal(size=(count, 256)))


@given(st.integers(1, 300), st.integers(0, 1000))
def test_search_returns_two_highest_cosines(count, seed):
    probe, *references = generate_references(count + 1, seed)
    expected = sorted(
        ((compute_cosine(probe, reference), str(row)) for row, reference in enumerate(references)),
        reverse=True,
    )
    candidates = build_gallery(np.array(references)).search(probe)
    assert [candidate.score for candidate in candidates] == pytest.approx(
        [score for score, _ in expected[:2]], abs=1e-5
    )
    assert candidates[0].subject_id == expected[0][1]


def test_match_empty_gallery_returns_none():
    gallery = build_gallery(np.zeros((0, 0), np.int8), threshold=-1)
    assert gallery.match(gallery.search(generate_references(1)[0])) is None


def test_match_tied_candidates_returns_none():
    references = generate_references(2)[[0, 0, 1]]
    gallery = build_gallery(references)
    assert gallery.match(gallery.search(references[0])) is None
    assert gallery.match(gallery.search(references[2])).subject_id == "2"


def test_match_nan_threshold_returns_none():
    references = generate_references(2)
    gallery = build_gallery(references, threshold=float("nan"))
    assert gallery.match(gallery.search(references[0])) is None
