import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from scipy.special import expit

from edgeface.models.conversion import IMAGE_NAME, parse_graph, serialize_float_graph
from edgeface.models.pruning import prune_graph
from edgeface.models.quantization import load_statistics
from edgeface.models.registry import get_published_path, load_nets
from edgeface.vision.image_files import list_photos_by_person, load_photo
from edgeface.vision.pipeline_config import PASSIVE_NETWORKS, Network
from edgeface.vision.vectors import normalize_vectors
from tools.peers.models import write_unpacked_model


@pytest.fixture(scope="module")
def photos(faces):
    return [load_photo(paths[0]) for paths in list_photos_by_person(faces / "georgia-tech").values()][:12]


def run_float_sface(models, images, statistics):
    graph = parse_graph(get_published_path(Network.SFACE, models).read_bytes())
    prune_graph(graph, statistics)
    session = onnxruntime.InferenceSession(serialize_float_graph(graph))
    inputs = ({IMAGE_NAME: cv2.cvtColor(image, cv2.COLOR_BGR2RGBA)[None]} for image in images)
    return np.concatenate([session.run(None, each)[0] for each in inputs])


def compute_cosines(first, second):
    return (normalize_vectors(first) * normalize_vectors(second)).sum(axis=1)


@pytest.fixture(scope="module")
def crops(photos, pipeline_for):
    detector = pipeline_for("lbp").detector
    return [face.get_window().crop(photo) for photo in photos if (face := detector.detect_largest(photo))]


def test_float_sface_equals_opencv_on_unfolded_graph(models, photos, tmp_path):
    write_unpacked_model(get_published_path(Network.SFACE, models), tmp_path / "sface.onnx")
    face = cv2.resize(photos[0][120:360, 200:440], (112, 112))
    expected = cv2.FaceRecognizerSF.create(str(tmp_path / "sface.onnx"), "").feature(face)
    assert run_float_sface(models, [face], {}) == pytest.approx(expected, abs=1e-3)


def test_pruned_sface_has_cosine_above_096_to_published_graph(models, crops):
    pruned, published = (
        run_float_sface(models, crops, each) for each in (load_statistics(Network.SFACE), {})
    )
    cosines = compute_cosines(pruned, published)
    assert cosines.min() > 0.96
    assert cosines.mean() > 0.975


def test_integer_sface_has_cosine_above_098_to_pruned_graph(models, prepared, crops):
    net = load_nets([Network.SFACE], prepared)[Network.SFACE]
    actual = np.concatenate([net.run(crop, rgb=True)[0] for crop in crops])
    cosines = compute_cosines(actual, run_float_sface(models, crops, load_statistics(Network.SFACE)))
    assert cosines.min() > 0.98
    assert cosines.mean() > 0.993


@pytest.mark.parametrize("network", PASSIVE_NETWORKS)
@pytest.mark.usefixtures("passive_classifier")
def test_integer_minifasnet_logits_match_published_graph(network, models, prepared, photos):
    crops = [cv2.resize(photo[:, 80:560], (80, 80)) for photo in photos]
    session = onnxruntime.InferenceSession(get_published_path(network, models))
    expected = [
        session.run(None, {"input": crop.transpose(2, 0, 1)[None].astype("float32")}) for crop in crops
    ]
    net = load_nets([network], prepared)[network]
    errors = np.array([net.run(crop) for crop in crops]) - expected
    assert np.sqrt(np.mean(errors**2)) < 0.1 * np.std(expected)


def test_integer_yunet_scores_and_offsets_match_published_graph(models, prepared, photos, tmp_path):
    write_unpacked_model(get_published_path(Network.YUNET, models), tmp_path / "yunet.onnx")
    published = cv2.dnn.readNet(str(tmp_path / "yunet.onnx"))
    net = load_nets([Network.YUNET], prepared)[Network.YUNET]
    for image in (cv2.resize(photo[:, 80:560], (128, 128)) for photo in photos):
        published.setInput(cv2.dnn.blobFromImage(image))
        classes, objects, offsets = (
            np.concatenate(published.forward([f"{kind}_{stride}" for stride in (8, 16, 32)]), axis=1)[0]
            for kind in ("cls", "obj", "kps")
        )
        is_face = (classes * objects)[:, 0] > 0.5
        cells = net.run(image)[0][is_face]
        assert is_face.any()
        assert expit(cells[:, :1]) == pytest.approx(classes[is_face], abs=0.05)
        scores = np.sqrt(expit(cells[:, :2]).prod(axis=1, keepdims=True))
        assert scores == pytest.approx(np.sqrt(classes * objects)[is_face], abs=0.05)
        assert np.abs(cells[:, 2:] - offsets[is_face]).mean() < 0.05


def test_integer_weight_pairs_cannot_saturate_int16(prepared):
    graph = onnx.load(next(prepared.glob("sface-*.onnx"))).graph
    kernels = [
        numpy_helper.to_array(tensor).astype(int) for tensor in graph.initializer if len(tensor.dims) == 4
    ]
    pair_sums = [np.abs(kernel[:, 0::2] + kernel[:, 1::2]).max() for kernel in kernels if kernel.shape[1] > 1]
    assert len(pair_sums) == 16
    assert max(pair_sums) * 255 < 2**15
