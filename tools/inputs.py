"""The face data and the ONNX models that tools take."""

import argparse
import os
from pathlib import Path

from edgeface.models.registry import fetch_models
from edgeface.vision.pipeline_config import Network

CACHE_DIRECTORY = Path(__file__).parent.parent / ".cache"


def add_inputs(parser: argparse.ArgumentParser) -> None:
    faces = os.environ.get("EDGEFACE_FACES")
    parser.add_argument("--faces", type=Path, default=faces, required=not faces, help="or EDGEFACE_FACES")
    parser.add_argument(
        "--models", type=Path, default=os.environ.get("EDGEFACE_MODELS"), help="or EDGEFACE_MODELS"
    )


def prepare_models(source: Path | None) -> Path:
    """Return a directory from which any pipeline loads."""
    fetch_models(Network, CACHE_DIRECTORY / "prepared", source)
    return CACHE_DIRECTORY / "prepared"
