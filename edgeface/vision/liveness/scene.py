"""The scene check on one frame: the fixed camera's known background must show around a real head.

A screen or a print brings its own background and a straight outline (after Pan, Sun, Wu and Wang, 2011).
"""

from enum import Enum, auto

import cv2
import numpy as np

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.face import Face
from edgeface.vision.liveness.background import BackgroundModel
from edgeface.vision.liveness.outline import MAX_DISTANCE, NewEdges, Side
from edgeface.vision.liveness.thumbnail import MAX_DISPLACEMENT, Comparison, Mask, Thumbnail

# Lengths are in face widths. The head is modelled as an ellipse centered above the face's center.
_HEAD_OFFSET, _HEAD_ASPECT_RATIO = 0.2j, 1.2
_HEAD_RADIUS, _HAIR_RADIUS, _RING_RADIUS, _CROWD_RADIUS = 0.75, 1.1, 1.35, 2.5
_SHOULDER_TOP, _SHOULDER_HALF_WIDTH = 0.5, 1.5
_NECK_HALF_WIDTH, _CHIN_DEPTH = 0.4, 0.9
_NEAR_DISTANCES, _FAR_DISTANCES, _ALL_DISTANCES = (0.35, 1.8), (1.8, MAX_DISTANCE), (0.35, MAX_DISTANCE)
_BESIDE_HEAD_DISTANCES, _OVERHEAD_DISTANCES = (0.35, 1.2), (0.9, MAX_DISTANCE)
_MAX_UPPER_OFFSET = 0.3
"""Further below the face's center, long hair and arms are straight too."""
_MAX_CONTOUR_LENGTH, _MAX_CROWD_CONTOUR_LENGTH, _MIN_OUTLINE_LENGTH = 1.12, 1.25, 1.35
_MIN_TOP_DIVIDER_LENGTH, _MIN_BAR_LENGTH, _MIN_CORNER_LENGTH, _MIN_SIDE_LENGTH = 0.72, 1.1, 1.35, 1.65
_DIVIDER_MARGIN_CELLS = 3

_MIN_CONFIRMED_SHARE, _MIN_CROWD_CONFIRMED_SHARE = 0.06, 0.35
_MIN_SIDE_VISIBLE_SHARE, _MIN_CROWD_VISIBLE_SHARE = 0.25, 0.03
_MIN_SIDE_CELL_COUNT = 8
_MIN_CUT_OFF_SHARE = 0.75
_MIN_ANCHOR_CELL_COUNT, _MIN_BORDER_CELL_COUNT = 8, 3
_MAX_REGION_ERRORS, _MAX_UNANCHORED_REGION_ERRORS = np.array([0.35, 0.06, 0.06]), np.array([0.8, 0.06, 0.06])
"""For each of `Thumbnail.planes`: how far an edgeless region may be from the change of light that the
regions with edges show, or from no change if there is no such region."""
_MAX_CELL_ERRORS = np.array([0.3, 0.08, 0.08])
_MAX_SHADING_ERROR, _MIN_SHADING_SHARE = 0.02, 0.5


class SceneFinding(Enum):
    VISIBLE = auto()
    """The background adjoins the head."""
    CROWDED = auto()
    """Something without a straight edge is behind the head, and the background is visible beyond it."""
    HIDDEN = auto()
    """The background is not visible near the head."""
    REPLACED = auto()
    """The background is not visible anywhere in the frame."""
    DISPLACED = auto()
    """The background's edges are slightly out of position, as in a copy on a screen."""
    OUTLINED = auto()
    """Straight edges enclose the face."""


def inspect_scene(image: Image, face: Face, background: BackgroundModel) -> SceneFinding:
    """Compare the surroundings of `face` with the best fitting scene of `background`, which must be known."""
    frame = Thumbnail.from_image(image)
    offsets = _compute_cell_offsets(frame, image, face)
    radii = np.hypot(offsets.real, offsets.imag / _HEAD_ASPECT_RATIO)
    is_above_shoulders = offsets.imag < _SHOULDER_TOP + _HEAD_OFFSET.imag
    surroundings = (radii > _HEAD_RADIUS) & (is_above_shoulders | (abs(offsets.real) > _SHOULDER_HALF_WIDTH))
    comparison, visible = max(
        ((each, _find_visible_cells(each, surroundings)) for each in background.compare_scenes(frame)),
        key=lambda pair: np.count_nonzero(pair[1]),
    )

    periphery = surroundings & (radii > _HAIR_RADIUS)
    confirmed_share = comparison.compute_confirmed_share(periphery)
    if confirmed_share is None:
        if not _has_same_shading(comparison, visible, periphery):
            return SceneFinding.REPLACED
    elif confirmed_share < _MIN_CONFIRMED_SHARE:
        return SceneFinding.REPLACED

    edges = NewEdges.from_image(image, face, comparison)
    near_lengths = {side: edges.measure_contour(side, _NEAR_DISTANCES) for side in Side}
    if (
        sorted(near_lengths.values())[-2] >= _MIN_OUTLINE_LENGTH
        or _has_distant_outline(edges, _find_similar_cells(comparison, visible), radii < _HAIR_RADIUS)
        or _is_body_cut_off(comparison, offsets, background)
    ):
        return SceneFinding.OUTLINED
    # A few parallel edges of a copy can coincide by chance, so a small share must be closer in position.
    is_mostly_hidden = confirmed_share is not None and confirmed_share < _MIN_CROWD_CONFIRMED_SHARE
    if comparison.measure_displacement(periphery) > MAX_DISPLACEMENT * (0.5 if is_mostly_hidden else 1):
        return SceneFinding.DISPLACED
    ring = surroundings & is_above_shoulders & (radii < _RING_RADIUS)
    sectors = {side: ring & (abs(np.angle(offsets / side.value)) <= np.pi / 4) for side in Side}
    open_sides = [
        near_lengths[side] < _MAX_CONTOUR_LENGTH and visible[sector].mean() >= _MIN_SIDE_VISIBLE_SHARE
        for side, sector in sectors.items()
        if np.count_nonzero(sector) >= _MIN_SIDE_CELL_COUNT
    ]
    if open_sides and sum(open_sides) >= min(2, len(open_sides)):
        return SceneFinding.VISIBLE

    # A screen that leaves background in view has an edge in view, so one line on any side refuses.
    vicinity = surroundings & (radii < _CROWD_RADIUS)
    if (
        (confirmed_share is None or confirmed_share >= _MIN_CROWD_CONFIRMED_SHARE)
        and np.count_nonzero(visible & vicinity) > _MIN_CROWD_VISIBLE_SHARE * np.count_nonzero(vicinity)
        and max(near_lengths.values()) < _MAX_CROWD_CONTOUR_LENGTH
        and all(edges.measure_contour(side, _FAR_DISTANCES) < _MAX_CROWD_CONTOUR_LENGTH for side in Side)
    ):
        return SceneFinding.CROWDED
    return SceneFinding.HIDDEN


def _has_distant_outline(edges: NewEdges, similar: Mask, head: Mask) -> bool:
    """Whether lines beyond the hair enclose the head, as a screen's do if it shows a copy of the background.

    The edge of a door or a poster changes the scene on one of its sides. That of such a screen does not.
    """
    is_upper = edges.offsets.imag < _MAX_UPPER_OFFSET
    is_overhead = abs(edges.offsets.real) < _SHOULDER_HALF_WIDTH

    def select_divider(side: Side, inner: Mask) -> Mask:
        is_outer_similar = edges.sample_beside(similar, side, _DIVIDER_MARGIN_CELLS)
        return is_upper & is_outer_similar & edges.sample_beside(inner, side, -_DIVIDER_MARGIN_CELLS)

    top_divider = select_divider(Side.TOP, similar) & is_overhead
    if edges.measure_line(Side.TOP, _OVERHEAD_DISTANCES, top_divider) >= _MIN_TOP_DIVIDER_LENGTH:
        return True
    sides = (Side.LEFT, Side.RIGHT)
    lengths = {side: edges.measure_line(side, _ALL_DISTANCES, is_upper) for side in sides}
    for side in (side for side in sides if lengths[side] >= _MIN_CORNER_LENGTH):
        divider, is_rising = select_divider(side, similar | head), edges.normals.real > 0
        # Further out it takes both edges of a bar, since a door can have nearly the wall's color.
        if edges.measure_line(side, _BESIDE_HEAD_DISTANCES, divider) >= _MIN_SIDE_LENGTH or all(
            edges.measure_line(side, _ALL_DISTANCES, divider & polarity) >= _MIN_BAR_LENGTH
            for polarity in (is_rising, ~is_rising)
        ):
            return True
    shorter, longer = sorted(lengths.values())
    return shorter >= _MIN_SIDE_LENGTH or (
        longer >= _MIN_CORNER_LENGTH
        and edges.measure_line(Side.TOP, _OVERHEAD_DISTANCES, is_overhead) >= _MIN_CORNER_LENGTH
    )


def _is_body_cut_off(comparison: Comparison, offsets: Floats, background: BackgroundModel) -> bool:
    """Whether the lower edge of a learned object shows below the face, where a body would hide it.

    That object is a screen on a stand. A counter in front of the member is in every scene, and passes.
    """
    body = (abs(offsets.real) < _NECK_HALF_WIDTH) & (offsets.imag > _CHIN_DEPTH)

    def spans_body(cells: Mask) -> bool:
        column_count = np.count_nonzero((cells & body).any(axis=0))
        return bool(column_count > _MIN_CUT_OFF_SHARE * np.count_nonzero(body.any(axis=0)))

    return spans_body(comparison.confirmed_mask) and any(
        other.has_fixed_edges and spans_body(comparison.confirmed_mask & ~other.unchanged_mask)
        for other in background.compare_all_scenes(comparison.frame)
    )


def _compute_cell_offsets(frame: Thumbnail, image: Image, face: Face) -> Floats:
    """Return each cell's offset from the head's center, as x + iy in widths of the upright face."""
    height, width = frame.pixels.shape[:2]
    centers = (np.arange(width) + 0.5 + 1j * (np.arange(height)[:, None] + 0.5)) * (image.shape[0] / height)
    return np.asarray((centers - face.centre) / (face.scale / abs(face.scale) * face.width) + _HEAD_OFFSET)


def _find_visible_cells(comparison: Comparison, surroundings: Mask) -> Mask:
    """Return the connected regions of unchanged cells that are provably background.

    A region qualifies if it contains edges of the background, or reaches the frame's border in the expected
    color. A plain backdrop on a screen does neither, because the screen's edge encloses it.
    """
    unchanged = comparison.unchanged_mask & surroundings
    label_count, label_image = cv2.connectedComponents(unchanged.view(np.uint8), connectivity=4)
    labels = label_image.astype(np.intp)

    def count_cells(selected_labels: Floats) -> Floats:
        return np.bincount(selected_labels, minlength=label_count)

    has_edges = count_cells(labels[comparison.confirmed_mask & unchanged]) >= _MIN_ANCHOR_CELL_COUNT
    difference = comparison.difference
    light_change, max_errors = (
        (np.median(difference[has_edges[labels]], axis=0), _MAX_REGION_ERRORS)
        if has_edges.any()
        else (0, _MAX_UNANCHORED_REGION_ERRORS)
    )
    cell_labels = labels.ravel()
    sums = [np.bincount(cell_labels, plane, label_count) for plane in difference.reshape(labels.size, -1).T]
    errors = abs(np.column_stack(sums) / np.maximum(count_cells(cell_labels), 1)[:, None] - light_change)
    has_color = (errors < max_errors[: errors.shape[1]]).all(axis=1)
    has_border = (
        count_cells(np.concatenate([labels[0], labels[:, 0], labels[:, -1]])) >= _MIN_BORDER_CELL_COUNT
    )
    return np.asarray((has_edges | (has_color & has_border))[labels] & unchanged)


def _find_similar_cells(comparison: Comparison, visible: Mask) -> Mask:
    """Return the cells that have the background's color, under the change of light that `visible` shows."""
    difference = comparison.difference
    errors = abs(difference - (np.median(difference[visible], axis=0) if visible.any() else 0))
    return np.asarray((errors < _MAX_CELL_ERRORS[: errors.shape[2]]).all(axis=2))


def _has_same_shading(comparison: Comparison, visible: Mask, periphery: Mask) -> bool:
    """Whether a background without edges keeps its shading, the only structure that it has."""
    changes = comparison.difference[..., 0][visible & periphery]
    if not changes.size:
        return False
    same_count = np.count_nonzero(abs(changes - np.median(changes)) < _MAX_SHADING_ERROR + comparison.noise)
    return bool(same_count >= _MIN_SHADING_SHARE * np.count_nonzero(periphery))
