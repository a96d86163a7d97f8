import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from edgeface.management.services.csv_cells import TimeEncoder, encode_cells
from edgeface.management.services.events import format_local_time


@pytest.mark.parametrize("part", [slice(None), slice(11, 19)])
@pytest.mark.parametrize("zone_name", ["Australia/Lord_Howe", "Asia/Kathmandu", "Africa/Monrovia", "UTC"])
def test_time_encoder_equals_direct_formatting(zone_name, part):
    rng, zone = random.Random(0), ZoneInfo(zone_name)
    offset_change_at = int(datetime(2027, 4, 3, 15, tzinfo=UTC).timestamp())
    times = [*range(offset_change_at - 3, offset_change_at + 3), 0, -1, 2**62]
    times += [rng.randrange(2**31) for _ in range(200)]
    expected = [encode_cells(format_local_time(at, zone, "T")[part]) for at in times]
    assert TimeEncoder(zone, part).encode_column(times) == expected
