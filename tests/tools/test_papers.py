import subprocess
import sys
from pathlib import Path

import cv2
import mahotas.features
import numpy as np
import pytest
from skimage.feature import graycomatrix, graycoprops

from edgeface import samples
from edgeface.vision.features.texture import quantize_grey_levels
from tools.papers import haralick, patterns
from tools.papers.baselines import extract_features
from tools.papers.dataset import Dataset
from tools.papers.texture_analysis import evaluate_folds

FACE = samples.load_portrait(5, 0)


@pytest.mark.parametrize("levels", [8, 64])
def test_haralick_features_1_to_13_match_mahotas(levels):
    expected = mahotas.features.haralick(quantize_grey_levels(FACE, levels), use_x_minus_y_variance=True)
    assert haralick.compute_haralick_features(FACE, levels)[:13] == pytest.approx(expected.mean(axis=0))


def test_haralick_feature_14_matches_definition():
    matrix = haralick.compute_glcms(FACE, 8)[0]
    used = matrix.sum(axis=0) > 0
    p = matrix[used][:, used]
    q = np.einsum("ik,jk,i,k->ij", p, p, 1 / p.sum(axis=1), 1 / p.sum(axis=0))
    assert haralick.compute_matrix_features(matrix)[13] == pytest.approx(
        np.sqrt(np.sort(np.linalg.eigvals(q).real)[-2])
    )


def test_haralick_features_constant_image_are_finite():
    assert np.isfinite(haralick.compute_haralick_features(np.zeros((9, 9), np.uint8), 8)).all()


def test_glcm_properties_match_scikit_image():
    counts = graycomatrix(FACE // 16, [1], np.arange(4) * np.pi / 4, 16, symmetric=True)
    expected = np.ravel([graycoprops(counts, name) for name in haralick.PROPERTIES])
    assert haralick.compute_glcm_properties(FACE, 16) == pytest.approx(expected)


def test_glcm_vector_preserves_distances():
    other = samples.load_portrait(6, 0)
    whole = (haralick.compute_glcms(FACE, 16) - haralick.compute_glcms(other, 16)).mean(axis=0)
    half = haralick.compute_glcm_vector(FACE, 16) - haralick.compute_glcm_vector(other, 16)
    assert np.linalg.norm(half) == pytest.approx(np.linalg.norm(whole), rel=1e-5)


@pytest.mark.parametrize(("points", "radius", "bins"), [(4, 1, 15), (8, 1.5, 59), (24, 3, 555)])
def test_uniform_lbp_has_published_bin_count(points, radius, bins):
    assert patterns.compute_uniform_lbp(FACE, points, radius, regions=2).reshape(4, bins).sum(
        axis=1
    ) == pytest.approx(1)


def test_ldp5_codes_are_invariant_to_brightness_and_contrast():
    noise = np.random.default_rng(0).integers(0, 100, (300, 300), np.uint8)
    codes = patterns.compute_ldp5_codes(noise)
    assert (codes.min(), codes.max() < patterns.LDP5_BINS) == (0, True)
    assert len(np.unique(codes)) > 400
    assert np.array_equal(codes, patterns.compute_ldp5_codes(2 * noise + 30))
    masks = patterns.build_ldp5_masks()
    assert np.array_equal(np.rot90(masks, -1, axes=(1, 2)), np.roll(masks, -4, axis=0))


def test_splits_are_disjoint_and_folds_test_each_photo_once():
    dataset = Dataset(np.zeros((30, 8, 8), np.uint8), np.repeat(np.arange(3), 10))
    for train, test in [
        *dataset.generate_folds(9),
        *dataset.generate_folds(2),
        *dataset.generate_random_splits(0.3),
    ]:
        assert sorted([*train, *test]) == list(range(30))
    assert sorted(row for _, test in dataset.generate_folds(9) for row in test) == list(range(30))


def test_glcm_on_orl_reaches_99_percent_accuracy(faces):
    orl = Dataset.from_directory(faces / "orl")
    features = extract_features(orl, haralick.compute_glcms, levels=16).reshape(400, -1)
    assert min(trial.accuracies.mean() for trial in evaluate_folds(orl, features, 9).values()) >= 0.99


def test_command_custom_directory_writes_tables_and_plots(tmp_path):
    for person in samples.PEOPLE[:4]:
        (tmp_path / "few" / str(person)).mkdir(parents=True)
        for number in range(4):
            cv2.imwrite(str(tmp_path / f"few/{person}/{number}.png"), samples.load_portrait(person, number))
    command = [sys.executable, "-m", "tools.papers", tmp_path / "few", "--out", tmp_path / "out"]
    subprocess.run([*command, "--levels=8", "--points=12"], check=True, cwd=Path(__file__).parents[2])
    tables = (tmp_path / "out/few/tables.md").read_text()
    assert tables.count("\n## ") == 3
    assert "LBP P=12 R=1" in tables
    assert len(list((tmp_path / "out/few").glob("*.png"))) == 5
