"""Learns what the fixed camera sees while nobody is in view."""

import io
import math
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np

from edgeface.vision.arrays import Image
from edgeface.vision.liveness.thumbnail import MAX_DISPLACEMENT, SHORT_SIDE, Comparison, Thumbnail

TRUST_SECONDS = 180.0
"""How long a changed scene must be seen, still and without a face, before it counts as background."""

_FIRST_SAMPLE_INTERVAL_SECONDS, _SAMPLE_INTERVAL_SECONDS = 0.19, 0.39
_OCCLUSION_INTERVAL_SECONDS = 0.12
_MIN_OCCLUDED_SHARE = 0.15
_FIRST_STILL_SECONDS, _FIRST_EMPTY_SECONDS = 0.35, 10.0
_MAX_LEARNED_DISPLACEMENT = 0.6 * MAX_DISPLACEMENT
"""A camera that has crept this far gets a new scene, before the scene check would refuse members."""
_MAX_MOVING_SHARE, _MAX_STILL_RELATIVE_CHANGE, _MAX_STILL_LEVEL_CHANGE = 0.1, 0.06, 2.0
_MAX_IDENTICAL_MOVING_SHARE = 0.01
_COMPARISON_INTERVAL_SECONDS = 3.0
"""A scene that looks identical is still compared in full this often: faint edges can creep unnoticed."""
_MIN_SAME_SCENE_SHARE = 0.97
_MAX_SAME_LIGHT_RATIO = 1.4
_MAX_NIGHT_LEVEL = 48
_MAX_TRUSTED_COUNT, _MAX_CANDIDATE_COUNT = 12, 4
_RECENT_SCENE_COUNT = 2
_MIN_SHIFT_CELLS, _MIN_SHIFTED_OVERLAP = 0.3, 0.5
_MAX_SHIFTED_DISPLACEMENT = 0.8 * MAX_DISPLACEMENT
_MIN_SHIFTED_CONFIRMED_SHARE, _MIN_SHIFTED_UNCHANGED_SHARE = 0.6, 0.9
_MIN_SAVED_SECONDS, _SAVE_INTERVAL_SECONDS = 1.0, 600.0
_MAX_SAVED_BYTES = 4 * 2**20


@dataclass(eq=False)
class _Scene:
    """One appearance of the empty doorway. Its pixels never change, so nothing can creep into it."""

    thumbnail: Thumbnail
    is_trusted: bool
    is_related: bool = True
    """It shares edges with a trusted scene."""
    seen_seconds: float = 0.0
    is_saved: bool = False


class BackgroundModel:
    """Several appearances of the empty doorway, such as by day, by lamplight and with the door open.

    The first still scene is trusted at once, as is a trusted scene under other light or from a re-aimed
    camera. Any other scene needs TRUST_SECONDS, and an unrelated one must not have slid in front of the
    known one, as a screen does. A known background never becomes unknown.
    """

    def __init__(self, saved: bytes | None = None) -> None:
        """`saved` is a result of `poll_serialized`. Corrupt or oversized data is ignored."""
        self._scenes = [
            _Scene(each, is_trusted=True, is_saved=True) for each in _deserialize_scenes(saved or b"")
        ]
        """Most recently seen first."""
        self._previous: Thumbnail | None = None
        self._sampled_at = self._still_since = self._empty_since = self._saved_at = -math.inf
        self._is_occluded = False
        """Something has come in front of the background since it was last seen."""
        self._occlusion_due_at = self._compared_at = -math.inf
        self._shows_color = self.is_known and not self._scenes[0].thumbnail.is_monochrome

    @property
    def is_known(self) -> bool:
        return bool(self._scenes)

    @property
    def shows_color(self) -> bool:
        """Whether the background was in color when it was last seen. False under infrared light."""
        return self._shows_color

    def compare_scenes(self, frame: Thumbnail) -> list[Comparison]:
        """Compare `frame` with the most recent trusted scenes, the brightest, and the closest in level."""
        trusted = self._list_usable_scenes()
        brightest = max(trusted, key=lambda each: each.mean_level)
        closest = min(trusted, key=lambda each: _compute_light_ratio(each, frame))
        selected = dict.fromkeys([*trusted[:_RECENT_SCENE_COUNT], brightest, closest])
        return [Comparison(each.resize_like(frame), frame) for each in selected]

    def compare_all_scenes(self, frame: Thumbnail) -> list[Comparison]:
        return [Comparison(each.resize_like(frame), frame) for each in self._list_usable_scenes()]

    def update(self, image: Image, captured_at: float, has_face: bool, has_motion: bool = True) -> None:
        if has_face:
            self._previous, self._is_occluded = None, self.is_known
            return
        if has_motion and self.is_known and not self._is_occluded and captured_at >= self._occlusion_due_at:
            self._occlusion_due_at = captured_at + _OCCLUSION_INTERVAL_SECONDS
            self._is_occluded = _is_occluded_scene(
                self._list_trusted_scenes()[0], Thumbnail.from_image(image)
            )
        interval = _SAMPLE_INTERVAL_SECONDS if self.is_known else _FIRST_SAMPLE_INTERVAL_SECONDS
        elapsed = captured_at - self._sampled_at
        if self._previous and 0 <= elapsed < interval:
            return
        previous, sample = self._previous, Thumbnail.from_image(image)
        self._previous, self._sampled_at = sample, captured_at
        is_black = not self.is_known and sample.is_dark and sample.is_featureless
        if previous is None or is_black:
            self._still_since = self._empty_since = captured_at
        elif _compute_moving_share(previous, sample) > _MAX_MOVING_SHARE:
            self._still_since = captured_at
        elif self.is_known:
            self._update_scenes(sample, min(max(elapsed, 0.0), 5 * interval))
        # A view of traffic or trees is never still, and must not leave the scene check off.
        if not self.is_known and (
            captured_at - self._still_since >= _FIRST_STILL_SECONDS
            or captured_at - self._empty_since >= _FIRST_EMPTY_SECONDS
        ):
            seen_seconds = captured_at - self._empty_since
            self._scenes.append(_Scene(sample, is_trusted=True, seen_seconds=seen_seconds))
            self._shows_color = not sample.is_monochrome

    def poll_serialized(self) -> bytes | None:
        """Return the trusted scenes if one is unsaved and the last save is old enough, otherwise None."""
        if self._sampled_at - self._saved_at < _SAVE_INTERVAL_SECONDS:
            return None
        scenes = [
            scene
            for scene in self._scenes
            if scene.is_trusted and (scene.is_saved or scene.seen_seconds >= _MIN_SAVED_SECONDS)
        ]
        if all(scene.is_saved for scene in scenes):
            return None
        self._saved_at = self._sampled_at
        for scene in scenes:
            scene.is_saved = True
        buffer = io.BytesIO()
        np.savez(buffer, *(scene.thumbnail.pixels for scene in scenes))
        return buffer.getvalue()

    def _list_trusted_scenes(self) -> list[Thumbnail]:
        return [scene.thumbnail for scene in self._scenes if scene.is_trusted]

    def _list_usable_scenes(self) -> list[Thumbnail]:
        """Any plain backdrop matches a scene without edges, so by day the black night does not count."""
        latest, *earlier = self._list_trusted_scenes()
        return [latest, *(each for each in earlier if latest.is_featureless or not each.is_featureless)]

    def _update_scenes(self, sample: Thumbnail, seconds: float) -> None:
        if self._is_occluded and sample.is_featureless and not self._list_trusted_scenes()[0].is_featureless:
            return  # The lens has been covered.
        scene = self._find_scene(sample) or self._create_scene(sample)
        if scene is None:
            return
        if scene.is_related or not self._is_occluded:
            scene.seen_seconds += seconds
        scene.is_trusted |= scene.seen_seconds >= TRUST_SECONDS
        if scene.is_trusted:
            scene.is_related, self._is_occluded, self._shows_color = True, False, not sample.is_monochrome
        scenes = [scene, *(other for other in self._scenes if other is not scene)]
        trusted = [each for each in scenes if each.is_trusted][:_MAX_TRUSTED_COUNT]
        candidates = [each for each in scenes if not each.is_trusted]
        # Passers-by who pause must not evict a candidate that is about to be trusted.
        candidates[1:] = sorted(candidates[1:], key=lambda each: -each.seen_seconds)
        self._scenes = [each for each in scenes if each in trusted + candidates[:_MAX_CANDIDATE_COUNT]]

    def _find_scene(self, sample: Thumbnail) -> _Scene | None:
        if (
            0 <= self._sampled_at - self._compared_at < _COMPARISON_INTERVAL_SECONDS
            and _compute_moving_share(self._scenes[0].thumbnail, sample) <= _MAX_IDENTICAL_MOVING_SHARE
        ):
            return self._scenes[0]
        self._compared_at = self._sampled_at
        return next(
            (
                scene
                for scene in self._scenes
                if _compute_light_ratio(scene.thumbnail, sample) <= _MAX_SAME_LIGHT_RATIO
                and _is_same_scene(scene.thumbnail, sample)
            ),
            None,
        )

    def _create_scene(self, sample: Thumbnail) -> _Scene | None:
        trusted = self._list_trusted_scenes()
        is_blank_wall = all(each.is_featureless for each in trusted)
        if sample.is_featureless and not is_blank_wall:
            # A covered lens. Only night looks the same, and that must last before it is trusted.
            return _Scene(sample, is_trusted=False) if sample.mean_level < _MAX_NIGHT_LEVEL else None
        if any(_is_same_scene(each, sample) for each in trusted):
            return _Scene(sample, is_trusted=True)
        displacement = min(
            _measure_shifted_displacement(each, sample) for each in trusted[:_RECENT_SCENE_COUNT]
        )
        is_related = (
            is_blank_wall
            or math.isfinite(displacement)
            or any(each.has_fixed_edges for each in self.compare_all_scenes(sample))
        )
        return _Scene(sample, displacement <= _MAX_SHIFTED_DISPLACEMENT, is_related)


def _deserialize_scenes(data: bytes) -> list[Thumbnail]:
    with suppress(Exception):  # NumPy and zipfile raise many types for corrupt data.
        archive = np.lib.npyio.NpzFile(io.BytesIO(data))
        entries = archive.zip.infolist() if archive.zip else []
        if len(entries) > _MAX_TRUSTED_COUNT or sum(each.file_size for each in entries) > _MAX_SAVED_BYTES:
            return []
        arrays = list(archive.values())
        if all(
            isinstance(each, np.ndarray)
            and each.dtype == np.uint8
            and each.shape[2:] == (3,)
            and min(each.shape[:2]) == SHORT_SIDE
            for each in arrays
        ):
            return [Thumbnail(each) for each in arrays]
    return []


def _compute_moving_share(first: Thumbnail, second: Thumbnail) -> float:
    if first.pixels.shape != second.pixels.shape:
        return 1.0
    changes = cv2.cvtColor(cv2.absdiff(first.pixels, second.pixels), cv2.COLOR_BGR2GRAY)
    limit = _MAX_STILL_LEVEL_CHANGE + _MAX_STILL_RELATIVE_CHANGE * first.mean_level
    return float(np.count_nonzero(changes > limit) / changes.size)


def _compute_light_ratio(first: Thumbnail, second: Thumbnail) -> float:
    darker, brighter = sorted((first.mean_level + 4, second.mean_level + 4))
    return brighter / darker


def _is_same_scene(known: Thumbnail, sample: Thumbnail) -> bool:
    comparison = Comparison(known.resize_like(sample), sample)
    return bool(
        comparison.unchanged_mask.mean() >= _MIN_SAME_SCENE_SHARE
        and comparison.measure_displacement() <= _MAX_LEARNED_DISPLACEMENT
    )


def _is_occluded_scene(known: Thumbnail, sample: Thumbnail) -> bool:
    """Whether one part of `known` has changed while another stayed. A moved camera changes all of it."""
    if _compute_moving_share(known, sample) <= _MAX_MOVING_SHARE:
        return False
    comparison = Comparison(known.resize_like(sample), sample)
    return bool(comparison.unchanged_mask.mean() <= 1 - _MIN_OCCLUDED_SHARE and comparison.has_fixed_edges)


def _measure_shifted_displacement(known: Thumbnail, sample: Thumbnail) -> float:
    """Return the displacement that no pan, tilt or roll explains, or infinity if `sample` is another scene.

    A copy on a screen also differs in scale.
    """
    known = known.resize_like(sample)
    size = sample.pixels.shape[1::-1]
    known_edges, sample_edges = (each.gradient_magnitudes[..., 0].copy() for each in (known, sample))
    x_margin, y_margin = size[0] // 2, size[1] // 2
    padded = cv2.copyMakeBorder(known_edges, y_margin, y_margin, x_margin, x_margin, cv2.BORDER_CONSTANT)
    x, y = cv2.minMaxLoc(cv2.matchTemplate(padded, sample_edges, cv2.TM_CCORR))[3]
    warp = np.array([[1, 0, x - x_margin], [0, 1, y - y_margin]], np.float32)
    with suppress(cv2.error):  # It raises if it does not converge, and the plain shift then stands.
        criteria = (cv2.TERM_CRITERIA_COUNT, 15, 0.0)
        warp = np.asarray(
            cv2.findTransformECC(sample_edges, known_edges, warp.copy(), cv2.MOTION_EUCLIDEAN, criteria)[1]
        )
    if (
        np.abs(warp[:, 2]).max() < _MIN_SHIFT_CELLS
        and Comparison(known, sample).measure_displacement() <= _MAX_LEARNED_DISPLACEMENT
    ):
        return math.inf  # The camera has not moved, so a part of the scene has changed.
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    shifted = Thumbnail(cv2.warpAffine(known.pixels, warp, size, None, flags, cv2.BORDER_REPLICATE))
    overlap = cv2.warpAffine(np.full(size[::-1], 255, np.uint8), warp, size, None, flags) == 255
    comparison = Comparison(shifted, sample)
    is_shifted = (
        overlap.mean() >= _MIN_SHIFTED_OVERLAP
        and (comparison.compute_confirmed_share(overlap) or 0) >= _MIN_SHIFTED_CONFIRMED_SHARE
        and comparison.unchanged_mask[overlap].mean() >= _MIN_SHIFTED_UNCHANGED_SHARE
    )
    return comparison.measure_displacement(overlap) if is_shifted else math.inf
