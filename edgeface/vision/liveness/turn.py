"""The turn check: a gradual turn or nod must move the nose as no flat or bent print can."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from edgeface.vision.liveness.depth import Parallax, compute_dissimilarity, estimate_nose_parallax
from edgeface.vision.liveness.view import View


@dataclass(frozen=True)
class _Axis:
    index: int
    min_parallax: float
    """In canonical pixels. A direct fit between the two ends of the motion must reach it."""
    min_significance: float
    max_log_aspect_range: float
    """A swung print is foreshortened. Beyond this range its fit error can exceed `min_parallax`."""


_TURN = _Axis(0, min_parallax=2.0, min_significance=0.03, max_log_aspect_range=0.3)
_NOD = _Axis(1, min_parallax=2.4, min_significance=0.05, max_log_aspect_range=0.11)
_SLIGHT_AXES = {
    _TURN: replace(_TURN, min_parallax=1.5, min_significance=0.01),
    _NOD: replace(_NOD, min_parallax=1.6, min_significance=0.04),
}

_MIN_LANDMARK_SUPPORT = 0.02
"""For a turn: the yaw change, in eye distances, times the root of the significance. One cue can be weak."""
_PARALLAX_PER_YAW = 22
_KEYFRAME_DISSIMILARITY = 0.015
_MAX_STEP_SHARE = 0.75
"""No single step may make more than this share of the motion. A swap of two prints does."""
_MIN_SUM_MULTIPLE = 0.55
"""The steps must sum to this multiple of `min_parallax`. Motion blur makes each step an underestimate."""
_MAX_PARALLAX_MULTIPLE = 3.0
"""Views further apart than this multiple of `min_parallax` share too few pixels for a direct fit."""
_MAX_ISOLATED_STEP_MULTIPLE, _MAX_ISOLATED_CHANGE = 0.75, 0.06
_MAX_ACCELERATION = 3.5
"""A head accelerates gradually. A step this many times its neighbors' is the next of a series of prints."""
_NEIGHBOR_FRAME_COUNT = 2
"""Two, since some streams send every frame twice."""
_MAX_AGE_SECONDS = 3.0
_MAX_KEYFRAME_COUNT = 60
_MIN_FLAT_LOG_ASPECT_RANGE, _MAX_FLAT_PARALLAX_MULTIPLE, _MAX_FLAT_RESIDUAL = 0.2, 0.35, 0.08


@dataclass
class _Keyframe:
    view: View
    frame_index: int
    step: tuple[float, float]
    """The nose's parallax since the previous keyframe."""
    abrupt_share: float
    """The estimated share of `step` that happened in the last frame."""
    change: float
    neighbor_change: float
    """The largest change in the _NEIGHBOR_FRAME_COUNT frames on either side."""


@dataclass(frozen=True)
class _Path:
    start: View
    summed_parallax: float


class Turn:
    """The recent motion of one face that has not jumped. It is fitted only on demand, after a match."""

    def __init__(self) -> None:
        self._keyframes: deque[_Keyframe] = deque(maxlen=_MAX_KEYFRAME_COUNT)
        self._pending_views: deque[tuple[View, float]] = deque()
        self._recent_changes = deque([0.0], maxlen=_NEIGHBOR_FRAME_COUNT)
        self._frame_index = 0
        self._slightly_completed: tuple[View, View] | None = None
        self.is_planar = False
        """The face was foreshortened like a swung print, and its nose did not move."""

    def pop_completed(self, accept_slight: bool = False) -> tuple[View, View] | None:
        """Return the two ends of the next complete turn or nod, once.

        Set `accept_slight` only if other checks have already ruled out a print.
        """
        ends = self._slightly_completed if accept_slight else None
        while ends is None and self._pending_views:
            ends = self._fit_view(*self._pending_views.popleft())
            ends = ends or (self._slightly_completed if accept_slight else None)
        if ends:
            self._slightly_completed = None
        return ends

    def add_view(self, view: View, change: float) -> None:
        """`change` is the result of `View.compute_change`."""
        pending = self._pending_views
        pending.append((view, change))
        while view.captured_at - pending[0][0].captured_at > _MAX_AGE_SECONDS:
            pending.popleft()
            self._keyframes.clear()

    def _fit_view(self, view: View, change: float) -> tuple[View, View] | None:
        """Return the two ends of a motion that `view` completes."""
        self._frame_index += 1
        neighbor_change = max(self._recent_changes)
        self._recent_changes.append(change)
        for keyframe in islice(reversed(self._keyframes), _NEIGHBOR_FRAME_COUNT):
            if self._frame_index - keyframe.frame_index <= _NEIGHBOR_FRAME_COUNT:
                keyframe.neighbor_change = max(keyframe.neighbor_change, change)
        keyframes, step, abrupt_share = self._keyframes, (0.0, 0.0), 0.0
        if keyframes:
            previous = keyframes[-1].view
            dissimilarity = compute_dissimilarity(previous.patch, view.patch)
            if dissimilarity < _KEYFRAME_DISSIMILARITY:
                return None
            abrupt_share = math.sqrt(min(1.0, change / dissimilarity))
            step = _estimate_step(previous, view)
        # The pose at rest stays a keyframe until its successor expires.
        while len(keyframes) > 1 and view.captured_at - keyframes[1].view.captured_at > _MAX_AGE_SECONDS:
            keyframes.popleft()
        keyframes.append(_Keyframe(view, self._frame_index, step, abrupt_share, change, neighbor_change))
        return self._evaluate_keyframe(view)

    def _evaluate_keyframe(self, view: View) -> tuple[View, View] | None:
        for axis in (_TURN, _NOD):
            for path in self._select_paths(axis):
                parallax = estimate_nose_parallax(path.start.patch, view.patch)
                if _has_depth(parallax, path, view, axis):
                    return path.start, view
                if _has_depth(parallax, path, view, _SLIGHT_AXES[axis]):
                    self._slightly_completed = path.start, view
        self.is_planar = self.is_planar or self._has_planar_motion()
        return None

    def _select_paths(self, axis: _Axis) -> list[_Path]:
        """Return up to two paths for a direct fit: the longest in pose, then the median."""
        paths = sorted(self._iter_paths(axis), key=lambda path: -abs(path.summed_parallax))
        return list(dict.fromkeys(paths[:1] + paths[len(paths) // 2 :][:1]))

    def _iter_paths(self, axis: _Axis) -> Iterator[_Path]:
        """Yield the gradual motions that end at the newest keyframe."""
        keyframes = list(self._keyframes)
        total = max_step = 0.0
        aspect_ratios = [keyframes[-1].view.face.aspect_ratio]
        for index in range(len(keyframes) - 1, 0, -1):
            start, step = keyframes[index - 1].view, keyframes[index].step[axis.index]
            total, max_step = total + step, max(max_step, abs(step) * keyframes[index].abrupt_share)
            aspect_ratios.append(start.face.aspect_ratio)
            if (
                abs(total) > _MAX_PARALLAX_MULTIPLE * axis.min_parallax + max_step
                or max(aspect_ratios) > min(aspect_ratios) * math.exp(axis.max_log_aspect_range)
                or self._is_isolated(keyframes, index, axis)
            ):
                return
            if abs(total) >= _MIN_SUM_MULTIPLE * axis.min_parallax and max_step <= _MAX_STEP_SHARE * abs(
                total
            ):
                yield _Path(start, total)

    def _is_isolated(self, keyframes: list[_Keyframe], index: int, axis: _Axis) -> bool:
        """Whether the step to keyframe `index` is large, in pixels or in pose, between still frames."""
        keyframe = keyframes[index]
        if keyframe.change > max(_MAX_ISOLATED_CHANGE, _MAX_ACCELERATION * keyframe.neighbor_change):
            return True
        step = keyframe.step[axis.index]
        return abs(
            step
        ) * keyframe.abrupt_share > _MAX_ISOLATED_STEP_MULTIPLE * axis.min_parallax and not any(
            0 < abs(other.frame_index - keyframe.frame_index) <= _NEIGHBOR_FRAME_COUNT
            and other.step[axis.index] / step > 1 / _MAX_ACCELERATION
            for other in keyframes[max(0, index - _NEIGHBOR_FRAME_COUNT) : index + 1 + _NEIGHBOR_FRAME_COUNT]
        )

    def _has_planar_motion(self) -> bool:
        newest = self._keyframes[-1].view
        widest = max((each.view for each in self._keyframes), key=lambda view: view.face.aspect_ratio)
        if widest.face.aspect_ratio < newest.face.aspect_ratio * math.exp(_MIN_FLAT_LOG_ASPECT_RANGE):
            return False
        parallax = estimate_nose_parallax(widest.patch, newest.patch)
        return parallax.residual < _MAX_FLAT_RESIDUAL and all(
            abs(parallax.shift[axis.index]) < _MAX_FLAT_PARALLAX_MULTIPLE * axis.min_parallax
            for axis in (_TURN, _NOD)
        )


def _estimate_step(start: View, end: View) -> tuple[float, float]:
    """Return the nose's motion. Sideways it is averaged with the landmark's, which tolerates motion blur."""
    x_shift, y_shift = estimate_nose_parallax(start.patch, end.patch).shift
    return (x_shift + _PARALLAX_PER_YAW * (end.face.yaw - start.face.yaw)) / 2, y_shift


def _has_depth(parallax: Parallax, path: _Path, end: View, axis: _Axis) -> bool:
    direction = math.copysign(1, path.summed_parallax)
    shift, significance = parallax.shift[axis.index], parallax.significance[axis.index]
    if direction * shift < axis.min_parallax or significance < axis.min_significance:
        return False
    yaw_change = direction * (end.face.yaw - path.start.face.yaw)
    return axis.index == _NOD.index or yaw_change * math.sqrt(significance) >= _MIN_LANDMARK_SUPPORT
