"""Renders members and attacks in front of a fixed camera, from real photographs of several poses."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import cv2
import numpy as np

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.face import Face

FRAME_SIZE = (640, 480)
LAYER_SIZE, LAYER_FACE_CENTER, LAYER_FACE_WIDTH = (288, 320), (144, 160), 104
_LAYER_GRID = np.dstack(np.meshgrid(*map(np.arange, LAYER_SIZE))).astype(np.float32)
_X, _Y = np.meshgrid(*(np.linspace(-1, 1, length, dtype=np.float32) for length in FRAME_SIZE))

type Layer = Image
"""BGRA pixels with straight alpha."""


def extract_person(image: Image, face: Face) -> Layer:
    """Cut a person out of a plain backdrop, scaled and centered on LAYER_FACE_CENTER."""
    zoom = LAYER_FACE_WIDTH / face.width
    shift = complex(*LAYER_FACE_CENTER) - zoom * face.centre
    matrix = np.array([[zoom, 0, shift.real], [0, zoom, shift.imag]])
    pixels = cv2.warpAffine(image, matrix, LAYER_SIZE, borderMode=cv2.BORDER_REPLICATE)
    small = cv2.resize(pixels, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    x, y = ((_LAYER_GRID[::4, ::4] - LAYER_FACE_CENTER) / LAYER_FACE_WIDTH).transpose(2, 0, 1)
    labels = np.full(small.shape[:2], cv2.GC_PR_BGD, np.uint8)
    labels[(np.hypot(x / 0.7, (y + 0.2) / 1.0) < 1) | (y > 1.1)] = cv2.GC_PR_FGD
    labels[(np.hypot(x / 1.15, (y + 0.1) / 1.35) > 1) & (y < 0.5)] = cv2.GC_BGD
    labels[(np.hypot(x / 0.5, (y + 0.2) / 0.85) < 1) | ((abs(x) < 0.25 + 0.5 * (y > 1.2)) & (y > 0))] = (
        cv2.GC_FGD
    )
    cv2.setRNGSeed(0)
    cv2.grabCut(small, labels, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 1, cv2.GC_INIT_WITH_MASK)
    alpha = cv2.resize(cv2.medianBlur((labels & 1) * np.uint8(255), 3), LAYER_SIZE)
    return np.dstack([pixels, alpha])


class PoseSequence:
    """Head motion through real poses, interpolated along their optical flow."""

    def __init__(self, poses: Sequence[Layer]) -> None:
        self._poses = poses
        estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        grays = [cv2.cvtColor(pose, cv2.COLOR_BGRA2GRAY) for pose in poses]
        self._flows = [
            (estimator.calc(start, end, None), estimator.calc(end, start, None))  # type: ignore[call-overload]
            for start, end in pairwise(grays)
        ]

    def render_pose(self, position: float) -> Layer:
        """Render the pose at `position`, from 0 (the first pose) to 1 (the last)."""
        index = min(int(position * len(self._flows)), len(self._flows) - 1)
        weight = position * len(self._flows) - index
        forward, backward = self._flows[index]
        start = _remap_image(self._poses[index], _LAYER_GRID - weight * forward)
        end = _remap_image(self._poses[index + 1], _LAYER_GRID - (1 - weight) * backward)
        return cv2.addWeighted(start, 1 - weight, end, weight, 0)


def _remap_image(image: Image, coordinates: Floats) -> Image:
    x, y = cv2.split(coordinates.astype(np.float32))
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def draw_layer(background: Image, layer: Layer) -> Image:
    alpha = layer[..., 3].astype(np.float32) / 255
    return cv2.blendLinear(cv2.cvtColor(layer, cv2.COLOR_BGRA2BGR), background, alpha, 1 - alpha)


def draw_person(background: Image, layer: Layer, center: complex, face_width: float) -> Image:
    """Draw `layer` with its face at `center`. The torso is extended to the bottom of the frame."""
    zoom = face_width / LAYER_FACE_WIDTH
    shift = center - zoom * complex(*LAYER_FACE_CENTER)
    matrix = np.array([[zoom, 0, shift.real], [0, zoom, shift.imag]])
    padded = cv2.copyMakeBorder(layer, 0, 2 * LAYER_SIZE[1], 0, 0, cv2.BORDER_REPLICATE)
    return draw_layer(background, cv2.warpAffine(padded, matrix, background.shape[1::-1]))


@dataclass(frozen=True)
class Device:
    """A screen, in pixels of the door camera's frame."""

    width: int
    height: int
    bezel_width: int
    bezel_level: int
    gain: float = 1.0
    zoom: float | None = None
    """Frame pixels for each pixel of the content. By default the content fills the screen."""


def draw_device(background: Image, content: Image, device: Device, center: complex, roll: float) -> Image:
    """Draw the middle of `content` on `device`, over `background`. `roll` is in degrees."""
    zoom = device.zoom or max(device.width / content.shape[1], device.height / content.shape[0])
    scaled = cv2.convertScaleAbs(cv2.resize(content, None, fx=zoom, fy=zoom), None, device.gain, 6)
    content_center = ((scaled.shape[1] - 1) / 2, (scaled.shape[0] - 1) / 2)
    cropped = cv2.getRectSubPix(scaled, (device.width, device.height), content_center)
    screen = cv2.cvtColor(cropped, cv2.COLOR_BGR2BGRA)
    bezel_color = (*[device.bezel_level] * 3, 255)
    bezel = device.bezel_width
    screen = cv2.copyMakeBorder(screen, bezel, bezel, bezel, bezel, cv2.BORDER_CONSTANT, value=bezel_color)
    middle = (screen.shape[1] / 2, screen.shape[0] / 2)
    matrix = cv2.getRotationMatrix2D(middle, roll, 1)
    matrix[:, 2] += (center.real - middle[0], center.imag - middle[1])
    size = background.shape[1::-1]
    layer = cv2.warpAffine(screen, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    layer[..., 3] = cv2.warpAffine(np.full(screen.shape[:2], 255, np.uint8), matrix, size)
    return draw_layer(background, layer)


def generate_room(seed: int) -> Image:
    """Generate a shaded wall with 0 to 40 rectangles on it: doors, windows, shelves, or a blank wall."""
    rng = np.random.default_rng(seed)
    room = np.full((*FRAME_SIZE[::-1], 3), rng.uniform(70, 200) + rng.normal(0, 10, 3), np.float32)
    for _ in range((0, 3, 8, 40)[seed % 4]):
        left, top = rng.uniform(-60, FRAME_SIZE).astype(int)
        width, height = rng.uniform((15, 30), (180, 400)).astype(int)
        room[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)] = rng.uniform(
            25, 230
        ) + rng.normal(0, 18, 3)
    shading = 1 - 0.12 * (_X**2 + _Y**2) + rng.normal(0, 0.1) * _X + rng.normal(0, 0.1) * _Y
    return np.clip(cv2.GaussianBlur(room, (0, 0), 1.2) * shading[..., None], 0, 255).astype(np.uint8)


def scale_brightness(image: Image, gain: float) -> Image:
    return cv2.convertScaleAbs(image, None, gain)


def apply_lamp(image: Image) -> Image:
    """Light `image` from the camera with a warm beam that falls to a third at the corners."""
    beam = (0.3 + 0.8 * np.exp(-1.5 * ((_X - 0.2) ** 2 + _Y**2)))[..., None] * np.float32([0.8, 0.95, 1.05])
    return cv2.multiply(image, beam, dtype=cv2.CV_8U)


def convert_to_monochrome(image: Image) -> Image:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)


@cache
def _generate_noise(shape: tuple[int, ...], sigma: float) -> Floats:
    return np.random.default_rng(0).normal(0, sigma, (5, *shape)).round().astype(np.int16)


def add_sensor_noise(images: Iterable[Image], sigma: float = 2.0) -> Iterator[Image]:
    for index, image in enumerate(images):
        yield cv2.add(image, _generate_noise(image.shape, sigma)[index % 5], dtype=cv2.CV_8U)


def sample_timeline(render: Callable[[float], Image], seconds: float, frame_rate: float) -> Iterator[Image]:
    return (render(index / frame_rate) for index in range(round(seconds * frame_rate)))
