"""Visits to a door, rendered from the sample faces at FRAME_RATE."""

from collections.abc import Iterable, Iterator
from functools import cache

import cv2
import numpy as np

from edgeface.samples import FRAME_SIZE, render_frame
from edgeface.vision.arrays import Floats, Image
from edgeface.vision.face import to_grey

FRAME_RATE = 15
TURNS = {10: (0, 3), 18: (9, 0), 26: (0, 4), 35: (3, 2), 40: (2, 3)}
"""For the people whom ORL shows turning far enough: the photo numbers at the two ends of the turn."""

_GRID = np.dstack(np.meshgrid(*map(np.arange, FRAME_SIZE))).astype(np.float32)
_FOCAL_LENGTH = 700
_WALL_LEVEL = 60
_HEAD_RADII = (108, 136)
_TABLET_SCREEN, _TABLET_BEZEL_WIDTH = np.s_[50:430, 110:530], 14


def _remap_image(image: Image, coordinates: Floats) -> Image:
    x, y = cv2.split(coordinates.astype(np.float32))
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@cache
def _create_head_mask() -> Floats:
    x, y = cv2.split(np.abs(_GRID - np.array(FRAME_SIZE) / 2) / _HEAD_RADII)
    return np.asarray(np.clip(12 * (1 - x**2.4 - y**2.4), 0, 1), np.float32)


def draw_head(frame: Image, background: Image | None = None) -> Image:
    """Cut the head out of a result of `render_frame`, and draw it on `background` or the blank wall."""
    mask = _create_head_mask()
    return cv2.blendLinear(
        frame, render_empty_scene(1)[0] if background is None else background, mask, 1 - mask
    )


def render_empty_scene(count: int = 15) -> list[Image]:
    """Return `count` frames of a blank wall."""
    return [np.full((*FRAME_SIZE[::-1], 3), _WALL_LEVEL, np.uint8)] * count


def render_hallway() -> Image:
    """Return a drawing of a wall with a door, a window, a picture and a floor."""
    hallway = render_empty_scene(1)[0]
    hallway[400:] = (70, 85, 100)
    hallway[60:400, 30:150] = (40, 70, 120)
    hallway[50:250, 470:610] = (230, 210, 180)
    hallway[20:70, 270:380] = (90, 130, 90)
    return hallway


def render_still(person: int, number: int, count: int = 15, background: Image | None = None) -> list[Image]:
    return [draw_head(render_frame(person, number), background)] * count


def interpolate_frames(start: Image, end: Image, count: int = 10) -> Iterator[Image]:
    """Yield `count` frames from `start` to `end`, interpolated along their optical flow."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    forward, backward = (
        estimator.calc(to_grey(first), to_grey(second), None)  # type: ignore[call-overload]
        for first, second in ((start, end), (end, start))
    )
    for weight in np.linspace(0, 1, count).tolist():
        warped_start = _remap_image(start, _GRID - forward * weight)
        warped_end = _remap_image(end, _GRID - backward * (1 - weight))
        yield cv2.addWeighted(warped_start, 1 - weight, warped_end, weight, 0)


def render_turn(person: int = 26, background: Image | None = None) -> list[Image]:
    """Return a look at the camera and a head turn. The two poses are real, and the rest is interpolated."""
    start, end = (render_frame(person, number) for number in TURNS[person])
    frames = [draw_head(frame, background) for frame in interpolate_frames(start, end)]
    return [*frames[:1] * 6, *frames, *frames[-1:] * 4]


def render_swung_print(person: int, number: int, count: int = 30) -> list[Image]:
    """Return a print that fills the frame and is swung 35 degrees each way about its vertical axis."""
    image, center = render_frame(person, number), np.array(FRAME_SIZE) / 2
    intrinsics = np.array([[_FOCAL_LENGTH, 0, center[0]], [0, _FOCAL_LENGTH, center[1]], [0, 0, 1]])
    frames = []
    for angle in np.radians(35) * np.sin(np.linspace(0, 2 * np.pi, count)):
        rotation = np.array([[np.cos(angle), 0, 0], [0, 1, 0], [np.sin(angle), 0, 1]])
        homography = intrinsics @ rotation @ np.linalg.inv(intrinsics)
        frames.append(cv2.warpPerspective(image, homography, FRAME_SIZE, borderMode=cv2.BORDER_REPLICATE))
    return frames


def render_tablet(video: Iterable[Image], background: Image) -> list[Image]:
    """Return the center of each frame of `video` on a tablet in front of `background`."""
    rows, columns = _TABLET_SCREEN
    bezel = _TABLET_BEZEL_WIDTH
    frames = []
    for image in video:
        frame = background.copy()
        frame[rows.start - bezel : rows.stop + bezel, columns.start - bezel : columns.stop + bezel] = 15
        frame[_TABLET_SCREEN] = image[_TABLET_SCREEN]
        frames.append(frame)
    return frames
