"""Running a converted ONNX network."""

from pathlib import Path

import cv2

from edgeface.vision.arrays import Floats, Image


class Net:
    def __init__(self, path: Path) -> None:
        import onnxruntime  # 35 MB that a door without networks does not need.

        options = onnxruntime.SessionOptions()
        # One thread that sleeps between runs: the other cores belong to the camera and the controller.
        options.intra_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        self._input_name = self._session.get_inputs()[0].name

    def run(self, image: Image, *, rgb: bool = False) -> list[Floats]:
        """Return the outputs for a BGR or grey `image`. `rgb` is for a network trained on that order."""
        color_code = cv2.COLOR_BGR2RGBA if rgb else cv2.COLOR_BGR2BGRA
        pixels = cv2.cvtColor(image, cv2.COLOR_GRAY2BGRA if image.ndim == 2 else color_code)
        return list(self._session.run(None, {self._input_name: pixels[None]}))
