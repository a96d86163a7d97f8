"""Type aliases for arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Image = NDArray[Any]
"""uint8 pixels: (height, width, 3) in OpenCV's blue, green, red order, or (height, width) grey."""

Floats = NDArray[Any]

Template = NDArray[np.int8]
"""A unit vector scaled to fill int8. Scores depend only on its direction."""
