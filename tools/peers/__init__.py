"""The libraries that edgeface is compared with. Each job runs in a subprocess, through `worker.py`."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from edgeface.models.registry import get_published_path
from edgeface.vision.pipeline_config import Network
from tools.inputs import CACHE_DIRECTORY
from tools.peers.models import write_unpacked_model

LBPH, OPENCV_PAIR, DLIB, SCIKIT_IMAGE = "Haar + LBPH", "OpenCV YuNet + SFace", "dlib", "scikit-image"
OPENCV_WITH_LIVENESS = "OpenCV YuNet + SFace + MiniFASNet"

# face_recognition requires dlib's source distribution, which dlib-bin replaces.
_DLIB_INSTALLS = (
    ("dlib-bin", "face_recognition_models", "numpy", "pillow", "setuptools<80"),
    ("--no-deps", "face_recognition"),
)


def _install_dlib() -> Path:
    """Return the interpreter of an environment that has dlib."""
    directory = CACHE_DIRECTORY / "peers" / "dlib"
    python, marker_path = directory / "bin" / "python", directory / "ready"
    if not marker_path.exists():
        venv.create(directory, clear=True, with_pip=True)
        for packages in _DLIB_INSTALLS:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        marker_path.touch()
    return python


def run_peer_job(peer: str, job: str, models: Path | None = None, **arguments: object) -> Any:
    """Run one of the worker's jobs on one thread. `models` is the directory of the published ONNX files."""
    python = _install_dlib() if peer == DLIB else sys.executable
    with TemporaryDirectory() as directory:
        if models:
            arguments["models"] = directory
            for network in Network:
                write_unpacked_model(get_published_path(network, models), Path(directory, f"{network}.onnx"))
        result = subprocess.run(
            [python, "-W", "ignore", Path(__file__).with_name("worker.py"), job, peer],
            input=json.dumps(arguments, default=str),
            stdout=subprocess.PIPE,
            text=True,
            check=True,
            env=os.environ
            | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OPENCV_LOG_LEVEL": "ERROR"},
        )
    return json.loads(result.stdout)
