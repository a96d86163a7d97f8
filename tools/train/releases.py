"""Templates from an earlier release, as regression targets for the projections in `trained/RELEASE/`."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.pipeline_config import TemplateKind

RELEASE = "0.1.0"
RELEASE_SFACE_WEIGHTS = {"transform": np.eye(128, dtype=np.float16), "texture_weight": np.array(0.2)}

_SCRIPT = """
import sys
import numpy as np
from edgeface.vision.extract import TextureExtractor
from edgeface.vision.weights import load_weights

kind, path = sys.argv[1:]
extractor = TextureExtractor(kind, load_weights(kind))
np.save(path, [[extractor.extract(view) for view in views] for views in np.load(path)])
"""


def extract_release_templates(source_directory: Path, kind: TemplateKind, aligned_views: Image) -> Floats:
    """(photos, views, 256): run the extractor of the checkout of `RELEASE` in `source_directory`."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "views.npy")
        np.save(path, aligned_views)
        subprocess.run([sys.executable, "-Bc", _SCRIPT, kind, path], cwd=source_directory, check=True)
        return np.asarray(np.load(path))
