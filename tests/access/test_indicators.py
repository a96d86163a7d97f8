import pytest

from edgeface.access.indicators import IndicatorPattern, compute_levels


@pytest.mark.parametrize("cue", IndicatorPattern)
def test_compute_levels_cue_started_after_now_shows_first_step(cue):
    assert compute_levels([], 10.0, cue, 10.5) == compute_levels([], 10.5, cue, 10.5)
