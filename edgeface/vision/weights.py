"""The trained files that ship in the package. `python -m tools.train` writes them."""

from pathlib import Path

import numpy as np

from edgeface.vision.arrays import Floats

TRAINED_DIRECTORY = Path(__file__).with_name("trained")

type Weights = dict[str, Floats]


def get_weights_path(name: str, release: str | None = None) -> Path:
    return TRAINED_DIRECTORY / (release or "") / f"{name}.npz"


def load_weights(name: str, release: str | None = None) -> Weights:
    """The arrays of a trained file, as float32.

    With `release`, the arrays that map to that release's template space replace the current ones.
    """
    with np.load(get_weights_path(name, release)) as archive:
        weights = {key: archive[key].astype(np.float32) for key in archive.files}
    return load_weights(name) | weights if release else weights
