import numpy as np
import pytest

from edgeface.biometrics.outcome import FaceBox
from edgeface.devices.cameras import Frame
from edgeface.devices.cameras.exposure import MAX_BIAS_STOPS, ExposureControl

FACE_BOX = FaceBox(0.3, 0.2, 0.7, 0.8)


def simulate_metering(exposure, face_level, gamma=2.2):
    """Return the face's level in each of 90 frames from a camera that applies the bias four frames late."""
    biases, levels = [0.0] * 4, []
    for index in range(90):
        levels.append(min(255, face_level * 2 ** (biases[-4] / gamma)))
        pixels = np.full((48, 64, 3), 255, np.uint8)
        pixels[12:36, 22:42] = levels[-1]
        exposure.update_bias(Frame(pixels, index / 15), FACE_BOX)
        biases.append(exposure.bias_stops)
    return levels


@pytest.mark.parametrize("gamma", [1, 2.2])
@pytest.mark.parametrize("face_level", [50, 75, 120, 230])
def test_update_bias_converges_without_oscillation(face_level, gamma):
    levels = simulate_metering(ExposureControl(), face_level, gamma)
    assert levels in (sorted(levels), sorted(levels, reverse=True))
    assert levels[40] == levels[-1] and 85 <= levels[-1] <= 175


def test_update_bias_limits_bias_and_resets_after_face_leaves():
    exposure = ExposureControl()
    simulate_metering(exposure, 2)
    pixels = np.zeros((48, 64, 3), np.uint8)
    exposure.update_bias(Frame(pixels, 7), FaceBox(-2, -2, -1, -1))
    exposure.update_bias(Frame(pixels, 8), None)
    assert exposure.bias_stops == MAX_BIAS_STOPS
    exposure.update_bias(Frame(pixels, 11), None)
    assert exposure.bias_stops == 0
