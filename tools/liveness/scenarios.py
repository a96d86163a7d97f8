"""The recordings on which the liveness checks are measured."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from edgeface.devices.cameras import Frame, read_recording
from edgeface.vision.arrays import Image
from edgeface.vision.face import Detector
from edgeface.vision.image_files import list_photos, list_photos_by_person, load_photo
from tools.liveness import rendering
from tools.liveness.rendering import Device, PoseSequence, convert_to_monochrome, scale_brightness

_EMPTY_SECONDS, _ARRIVAL_SECONDS, _PAUSE_SECONDS, _MOTION_SECONDS = 1.6, 0.5, 0.5, 2.0
_MOTION_START = _EMPTY_SECONDS + _ARRIVAL_SECONDS + _PAUSE_SECONDS
_STAGING_START = 0.6
_FRAME_CENTER = complex(*rendering.FRAME_SIZE) / 2
_DEVICE_SIZES = {"phone": (260, 450), "tablet": (500, 380), "full screen": (800, 600)}
_ALIGNMENT_ERRORS = {"aligned to 15 pixels": 15, "aligned to 5 pixels": 5, "aligned exactly": 0}
"""The offset of a video from the camera's own position, and its error of scale at the frame's side."""


@dataclass(frozen=True)
class Clip:
    label: str
    """The row of the report."""
    person: str
    is_attack: bool
    render_frames: Callable[[], Iterable[Frame]]
    motion_start: float | None = None
    """When the head starts to turn, in seconds."""


@dataclass(frozen=True)
class Scenario:
    photos_by_person: Mapping[str, Sequence[Path]]
    clips: Iterable[Clip]


def select_part[Item](items: Sequence[Item], part: str) -> Sequence[Item]:
    """The first half, rounded up, set the limits ("development"). The second half is for "test"."""
    middle = math.ceil(len(items) / 2)
    return {"development": items[:middle], "test": items[middle:], "all": items}[part]


def load_video_scenario(directory: Path, motion_start: float | None, part: str) -> Scenario:
    """Load `enroll/PERSON/` and PERSON-KIND.avi. KIND `turn` is bona fide, and any other is an attack."""
    photos_by_person = list_photos_by_person(directory / "enroll")
    clips = [
        Clip(f"{directory.name}: {kind}", person, kind != "turn", partial(read_recording, path), motion_start)
        for person in select_part(sorted(photos_by_person), part)
        for path in sorted(directory.glob(f"{person}-*.avi"))
        for kind in [path.stem.removeprefix(f"{person}-").rstrip("0123456789")]
    ]
    return Scenario(photos_by_person, clips)


def iter_print_scenarios(faces_directory: Path, part: str) -> Iterator[Scenario]:
    """Yield NUAA's real prints, each enrolled from frames of its own sequence."""
    for person_directory in select_part(sorted((faces_directory / "nuaa/photo").iterdir()), part):
        for directory in sorted(person_directory.iterdir()):
            photos = list_photos(directory)
            clip = Clip("Real print (NUAA)", "print", True, partial(read_recording, directory))
            yield Scenario({"print": photos[:: len(photos) // 5][:5]}, [clip])


def _get_unchanged_image(image: Image, _seconds: float) -> Image:
    return image


@dataclass(frozen=True)
class _Visit:
    """A person who steps into a doorway, pauses and moves their head each way."""

    poses: PoseSequence
    background: Image
    face_width: float
    center: complex
    frame_rate: float = 15
    period: float = 1.6
    """Seconds for a motion to both sides and back."""
    amplitude: float = 1.0
    change_scene: Callable[[Image, float], Image] = field(default=_get_unchanged_image)
    change_light: Callable[[Image, float], Image] = field(default=_get_unchanged_image)
    noise_sigma: float = 2.0

    def render_image(self, seconds: float) -> Image:
        image = self.change_scene(self.background, seconds)
        if seconds >= _EMPTY_SECONDS:
            remaining = max(0.0, 1 - (seconds - _EMPTY_SECONDS) / _ARRIVAL_SECONDS) ** 2
            phase = 2 * math.pi * max(0.0, seconds - _MOTION_START) / self.period
            layer = self.poses.render_pose(0.5 + 0.5 * self.amplitude * math.sin(phase))
            center = self.center + remaining * 0.7 * rendering.FRAME_SIZE[0]
            image = rendering.draw_person(image, layer, center, self.face_width * (1 - 0.3 * remaining))
        return self.change_light(image, seconds)

    def render_frames(self, render_image: Callable[[float], Image] | None = None) -> Iterator[Frame]:
        seconds = _MOTION_START + max(_MOTION_SECONDS, self.period)
        images = rendering.sample_timeline(render_image or self.render_image, seconds, self.frame_rate)
        for index, image in enumerate(rendering.add_sensor_noise(images, self.noise_sigma)):
            yield Frame(image, index / self.frame_rate)


def _render_screen_attack(
    video: _Visit, doorway: Image, device: Device, shake: float, offset: complex, roll: float, seconds: float
) -> Image:
    if seconds < _EMPTY_SECONDS:
        return doorway
    remaining = max(0.0, 1 - (seconds - _EMPTY_SECONDS) / _ARRIVAL_SECONDS) ** 2
    tremor = shake * complex(math.sin(5 * seconds), math.cos(7 * seconds))
    center = _FRAME_CENTER + offset + remaining * 1j * rendering.FRAME_SIZE[1] + 4 * tremor
    content = video.render_image(max(seconds, _EMPTY_SECONDS + _ARRIVAL_SECONDS))
    return rendering.draw_device(doorway, content, device, center, roll + tremor.real)


def _render_staged_attack(video: _Visit, device: Device, seconds: float) -> Image:
    """An exactly aligned screen that is in position, showing the empty doorway, before the face enters."""
    remaining = min(1.0, max(0.0, 1 - (seconds - _STAGING_START) / _ARRIVAL_SECONDS)) ** 2
    center = _FRAME_CENTER + remaining * 1j * (rendering.FRAME_SIZE[1] + device.height)
    return rendering.draw_device(video.background, video.render_image(seconds), device, center, 0)


def _open_door(image: Image, seconds: float) -> Image:
    opened = image.copy()
    opened[:, round(640 - 130 * min(1.0, max(0.0, seconds - 1))) :] = (60, 80, 110)
    return opened


def _move_camera(image: Image, seconds: float) -> Image:
    angle, shift = (0, 0) if seconds < 0.5 else (3, 70)
    matrix = cv2.getRotationMatrix2D((_FRAME_CENTER.real, _FRAME_CENTER.imag), angle, 1.3)
    matrix[0, 2] += shift
    return cv2.warpAffine(image, matrix, rendering.FRAME_SIZE, borderMode=cv2.BORDER_REFLECT)


def _add_bystanders(layers: Sequence[Image], image: Image, seconds: float) -> Image:
    for layer, x in zip(layers, (150 + 15 * seconds, 530 - 20 * seconds), strict=True):
        image = rendering.draw_person(image, layer, x + 190j, 60) if seconds > 1 else image
    return image


_MEMBER_CONDITIONS: dict[str, dict[str, object]] = {
    "Turn": {},
    "Turn, 5 frames a second": {"frame_rate": 5, "period": 2.4},
    "Turn, 30 frames a second": {"frame_rate": 30},
    "Slow turn of half the angle": {"period": 4.0, "amplitude": 0.5},
    "Exposure drops on arrival": {
        "change_light": lambda image, t: scale_brightness(image, 0.6 if t > 1.8 else 1)
    },
    "Lamp switches on": {
        "change_light": lambda image, t: (
            rendering.apply_lamp(image) if t > 1.8 else scale_brightness(image, 0.1)
        )
    },
    "Infrared camera": {"change_light": lambda image, _: convert_to_monochrome(image)},
    "A door swings into view": {"change_scene": _open_door},
    "Camera re-aimed": {"change_scene": _move_camera},
    "15% brightness": {"change_light": lambda image, _: scale_brightness(image, 0.15), "noise_sigma": 3.0},
}


def build_rendered_scenario(faces_directory: Path, detector: Detector, part: str) -> Scenario:
    """Render Pointing'04's people, enrolled from series 1, as members and on screens, from series 2."""
    directories = sorted((faces_directory / "pointing04").iterdir())
    doorway = cv2.resize(load_photo(faces_directory / "video/doorway.jpg"), rendering.FRAME_SIZE)

    def find_photo(directory: Path, series: int, tilt: int, pan: int) -> Path:
        return next(directory.glob(f"person??{series}??{tilt:+}{pan:+}.jpg"))

    def extract_layer(directory: Path, tilt: int, pan: int) -> Image:
        image = load_photo(find_photo(directory, 2, tilt, pan))
        face = detector.detect_largest(image)
        assert face
        return rendering.extract_person(image, face)

    def iter_clips() -> Iterator[Clip]:
        for directory in select_part(directories, part):
            index = directories.index(directory)
            turn = PoseSequence([extract_layer(directory, 0, pan) for pan in (-30, -15, 0, 15, 30)])
            nod = PoseSequence([extract_layer(directory, tilt, 0) for tilt in (15, 0, -15)])
            bystanders = [extract_layer(directories[index - offset], 0, 0) for offset in (1, 2)]
            yield from _iter_person_clips(directory.name, index, turn, nod, bystanders, doorway)

    enrollment_poses = ((0, 0), (0, 15), (0, -15), (15, 0), (-15, 0))
    photos_by_person = {
        each.name: [find_photo(each, 1, *pose) for pose in enrollment_poses] for each in directories
    }
    return Scenario(photos_by_person, iter_clips())


def _iter_person_clips(
    person: str, seed: int, turn: PoseSequence, nod: PoseSequence, bystanders: Sequence[Image], doorway: Image
) -> Iterator[Clip]:
    rng = np.random.default_rng(seed)

    def choose_background() -> Image:
        return doorway if rng.random() < 0.4 else rendering.generate_room(int(rng.integers(1000)))

    def create_visit(**options: object) -> _Visit:
        center = _FRAME_CENTER + complex(*rng.uniform((-50, -30), (50, 20)))
        defaults = {"poses": turn, "background": choose_background(), "face_width": rng.uniform(90, 190)}
        return _Visit(**(defaults | {"center": center} | options))  # type: ignore[arg-type]

    def create_device(size: tuple[int, int]) -> Device:
        return Device(
            *size, int(rng.choice([4, 8, 18])), int(rng.choice([18, 18, 220])), rng.uniform(0.8, 1.1)
        )

    conditions: dict[str, dict[str, object]] = {
        **_MEMBER_CONDITIONS,
        "Nod": {"poses": nod},
        "People behind": {"change_scene": partial(_add_bystanders, bystanders)},
    }
    for label, options in conditions.items():
        yield Clip(label, person, False, create_visit(**options).render_frames, _MOTION_START)
    for name, size in _DEVICE_SIZES.items():
        for shake, is_same_doorway in ((0, False), (1, False), (seed % 2, True)):
            background = choose_background()
            recorded_background = (
                background if is_same_doorway else rendering.generate_room(int(rng.integers(1000)))
            )
            video = create_visit(background=recorded_background, center=_FRAME_CENTER)
            device = create_device(size)
            render_image = partial(_render_screen_attack, video, background, device, shake, 0, 2)
            label = f"Video on a {name}{', recorded in that doorway' * is_same_doorway}"
            yield Clip(label, person, True, partial(video.render_frames, render_image))
    for (name, size), (alignment, error) in product(_DEVICE_SIZES.items(), _ALIGNMENT_ERRORS.items()):
        video = create_visit(center=_FRAME_CENTER)
        zoom = 1 + rng.choice([-1, 1]) * error / _FRAME_CENTER.real
        device = replace(create_device(size), zoom=zoom)
        offset, roll = error * np.exp(2j * np.pi * rng.random()), rng.normal(0, error / 10)
        shake = seed % 2 if error else 0
        render_image = partial(_render_screen_attack, video, video.background, device, shake, offset, roll)
        yield Clip(
            f"Video on a {name}, {alignment}", person, True, partial(video.render_frames, render_image)
        )
    video = create_visit(center=_FRAME_CENTER)
    device = replace(create_device(_DEVICE_SIZES["full screen"]), zoom=1)
    frames = partial(video.render_frames, partial(_render_staged_attack, video, device))
    yield Clip("Video on a full screen, aligned exactly before the face enters", person, True, frames)
