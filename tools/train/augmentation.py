"""Synthetic changes of pose, lighting, camera and framing, which a trained model must ignore."""

import cv2
import numpy as np
from numpy.random import Generator

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.face import ALIGNED_SIDE, CANONICAL_POINTS, Face
from edgeface.vision.features.frontalization import compute_head_depth

_MAP_SIDE = 28
"""Coordinate and shading maps are computed at this resolution and upsampled."""
_MAP_AXIS = (np.arange(_MAP_SIDE) + 0.5) * ALIGNED_SIDE / _MAP_SIDE - 0.5
_MAP_GRID = _MAP_AXIS + 1j * _MAP_AXIS[:, None]
_YAW_SIGMA, _PITCH_SIGMA = 0.22, 0.17
"""Radians."""
_POINT_JITTER = 0.9
"""Standard deviation of the landmark error, in aligned pixels."""


_POINT_DEPTHS = compute_head_depth(CANONICAL_POINTS)
_DEPTH_SLOPES = np.gradient(compute_head_depth(_MAP_GRID), ALIGNED_SIDE / _MAP_SIDE)


def _resize_map(values: Floats) -> Floats:
    return cv2.resize(values.astype(np.float32), (ALIGNED_SIDE,) * 2, interpolation=cv2.INTER_CUBIC)


def render_pose(grey: Image, face: Face, random: Generator) -> Image:
    """The aligned crop of `face` after a random rotation in depth, with landmark and expression noise."""
    yaw, pitch = random.normal(0, (_YAW_SIGMA, _PITCH_SIGMA)).clip(-0.45, 0.45)
    shift = complex(np.sin(yaw), np.sin(pitch))
    posed_points = (
        CANONICAL_POINTS.real * np.cos(yaw)
        + 1j * CANONICAL_POINTS.imag * np.cos(pitch)
        + shift * _POINT_DEPTHS
        + random.normal(0, _POINT_JITTER, 10).view(complex)
    )
    posed = Face(posed_points).get_window().to_image(_MAP_GRID)
    depth: Floats = np.zeros(())
    for _ in range(3):  # Inverts the projection by fixed-point iteration.
        flat = posed - shift * depth
        source = flat.real / np.cos(yaw) + 1j * flat.imag / np.cos(pitch)
        depth = compute_head_depth(source)
    deformation = cv2.resize(random.normal(0, 0.7, (6, 6, 2)), (_MAP_SIDE,) * 2).view(complex)[..., 0]
    source = face.get_window().to_image(source + deformation)
    return cv2.remap(
        grey, _resize_map(source.real), _resize_map(source.imag), cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE
    )


def relight_face(aligned: Image, random: Generator) -> Image:
    """Shade a generic head from a random direction."""
    down, right = random.normal(0, (0.3, 0.35))
    shading = np.exp(down * np.tanh(_DEPTH_SLOPES[0] * 1.5) + right * np.tanh(_DEPTH_SLOPES[1] * 1.5))
    pixels = aligned * _resize_map(shading)
    return np.asarray(pixels.clip(0) * (255 / max(float(pixels.max()), 255)), np.uint8)


def simulate_camera(grey: Image, random: Generator) -> Image:
    """Apply random sharpness, gamma, uneven illumination, exposure and sensor noise."""
    pixels = grey.astype(np.float32) / 255
    blurred = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.6, 1.6))
    sharpened = np.clip(pixels + random.uniform(-1, 1.5) * (pixels - blurred), 0, 1)
    pixels = sharpened ** np.float32(np.exp(random.normal(0, 0.25)))
    illumination = cv2.resize(
        random.normal(0, 0.3, (4, 4)).astype(np.float32), grey.shape[::-1], None, 0, 0, cv2.INTER_CUBIC
    )
    pixels = pixels * np.exp(illumination * np.float32(random.uniform(0, 1.5)))
    pixels *= random.uniform(110, 255) / max(float(pixels.max()), 1e-3)
    pixels += random.standard_normal(grey.shape, np.float32) * random.uniform(0, 3)
    return np.asarray(np.clip(pixels, 0, 255).round(), np.uint8)


def draw_glasses(aligned: Image, random: Generator) -> Image:
    """Draw a spectacle frame of random size, thickness and shade."""
    overlay = aligned.copy()
    axes = (int(random.integers(12, 17)), int(random.integers(7, 13)))
    row, shade = int(random.integers(51, 57)), int(random.choice([10, 40, 80, 190]))
    thickness = int(random.integers(1, 3))
    for column, temple in ((37, 10), (74, 101)):
        cv2.ellipse(overlay, (column, row), axes, 0, 0, 360, shade, thickness, cv2.LINE_AA)
        hinge = column + axes[0] * (1 if temple > column else -1)
        cv2.line(overlay, (hinge, row - 4), (temple, row - 6), shade, thickness, cv2.LINE_AA)
    cv2.line(overlay, (37 + axes[0], row - 3), (74 - axes[0], row - 3), shade, thickness, cv2.LINE_AA)
    opacity = random.uniform(0.4, 0.9)
    return cv2.addWeighted(overlay, opacity, aligned, 1 - opacity, 0)


def replace_border(aligned: Image, random: Generator) -> Image:
    """Crop as tightly as an ID photo, or surround the face with a plain wall or head covering.

    Without this, a projection scores any two faces with a blank border as similar.
    """
    side = len(aligned)
    if random.random() < 0.35:
        top, bottom, left, right = (random.integers(0, 22, 4) * (random.random(4) < 0.7)).tolist()
        inside = aligned[top : side - bottom // 2, left : side - right]
        return cv2.copyMakeBorder(inside, top, bottom // 2, left, right, cv2.BORDER_REPLICATE)
    rows, columns = np.ogrid[:side, :side]
    half_width, half_height = random.uniform((38, 42), (52, 72))
    head = ((columns - random.normal(55.5, 3)) / half_width) ** 2 + ((rows - 66) / half_height) ** 2 < 1
    return np.asarray(np.where(head, aligned, random.integers(256)), np.uint8)


def augment_face(grey: Image, face: Face, random: Generator) -> Image:
    """One random aligned view of `face`."""
    aligned = render_pose(grey, face, random)
    for transform, probability in ((draw_glasses, 0.15), (relight_face, 0.6), (replace_border, 0.35)):
        if random.random() < probability:
            aligned = transform(aligned, random)
    return simulate_camera(aligned, random)


def generate_noise_image(shape: tuple[int, ...], random: Generator) -> Image:
    """Smooth noise of a random scale, which causes false detections in a Haar cascade."""
    coarse = random.integers(0, 256, (random.integers(5, 40),) * 2, np.uint8)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
