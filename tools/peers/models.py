"""The published networks in a form that OpenCV 5 loads."""

from pathlib import Path

import onnx
from onnx import helper, numpy_helper

from edgeface.models.conversion import unpack_weights


def write_unpacked_model(published_path: Path, output_path: Path) -> None:
    """Copy a model with its block-quantized weights, which OpenCV 5 refuses, unpacked to float."""
    model = onnx.load(published_path)
    nodes, weights = unpack_weights(model.graph)
    used_names = {name for node in nodes for name in node.input}
    tensors = [numpy_helper.from_array(value, name) for name, value in weights.items() if name in used_names]
    graph = helper.make_graph(nodes, "unpacked", model.graph.input[:1], model.graph.output, tensors)
    onnx.save(helper.make_model(graph, opset_imports=model.opset_import, ir_version=8), output_path)
