"""The attendance report: each person's first and last entry on each day."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from itertools import compress, repeat
from operator import not_
from zoneinfo import ZoneInfo

from edgeface.access.events import Kind
from edgeface.management.services.csv_cells import (
    CellCache,
    TimeEncoder,
    encode_cells,
    encode_header,
    join_columns,
)
from edgeface.management.services.events import REMOVED
from edgeface.site.database import Site
from edgeface.site.events import EventFilter, get_event_doors, iter_event_columns
from edgeface.site.name_keys import build_search_key
from edgeface.site.people import get_names_by_id
from edgeface.storage.database import decode_lenient

_HEADINGS = (
    *("date", "name", "first_entry", "first_door", "last_entry", "last_door"),
    *("entries", "clock_trusted", "subject_id"),
)
# Attempts that `edgeface replay --record` stored are not entries.
_EXPRESSIONS = "iif(detail LIKE '%replayed from a recording', NULL, subject_id), door_id, clock_trusted"
_TIME_OF_DAY = slice(11, 19)


@dataclass
class _DayEntries:
    """The grants of one local day, by column, oldest first. Ids are undecoded."""

    day: date
    end_at: float
    times: list[float] = field(default_factory=list)
    subject_ids: list[bytes | None] = field(default_factory=list)
    door_ids: list[bytes] = field(default_factory=list)
    trust_flags: list[int] = field(default_factory=list)


def _iter_days(site: Site, event_filter: EventFilter, zone: ZoneInfo) -> Iterator[_DayEntries]:
    grants = replace(event_filter, kind=Kind.GRANTED, since=max(0, event_filter.since or 0))
    entries = _DayEntries(date.min, 0)
    for times, _, subject_ids, door_ids, trust_flags in iter_event_columns(site, grants, _EXPRESSIONS):
        start = 0
        while start < len(times):
            if times[start] >= entries.end_at:
                yield entries
                day = datetime.fromtimestamp(times[start], zone).date()
                entries = _DayEntries(
                    day, datetime.combine(day + timedelta(days=1), time(), zone).timestamp()
                )
            end = bisect_left(times, entries.end_at, start + 1)
            entries.times += times[start:end]
            entries.subject_ids += subject_ids[start:end]
            entries.door_ids += door_ids[start:end]
            entries.trust_flags += trust_flags[start:end]
            start = end
    yield entries


class AttendanceEncoder:
    """`row_count` covers the chunks that have been yielded."""

    def __init__(self, site: Site) -> None:
        self.row_count = 0
        self._site, self._zone = site, site.time_zone
        names = {subject_id.encode(): name for subject_id, name in get_names_by_id(site).items()}
        door_names = {door_id.encode(): name for name, door_id in get_event_doors(site).items()}
        self._sort_keys = CellCache(lambda key: build_search_key(names.get(key, REMOVED)))
        self._subjects = CellCache(
            lambda key: (encode_cells(names.get(key, REMOVED)), encode_cells(decode_lenient(key), end="\r\n"))
        )
        self._doors = CellCache(lambda key: encode_cells(door_names.get(key)))
        self._counts = CellCache(lambda count: encode_cells(str(count)))
        self._trust = CellCache(lambda is_untrusted: encode_cells(str(not is_untrusted)))
        self._times = TimeEncoder(self._zone, _TIME_OF_DAY)

    def iter_chunks(self, event_filter: EventFilter) -> Iterator[bytes]:
        """Yield the CSV file: a row for each person and local day with a matching grant, by day and name."""
        yield encode_header(_HEADINGS)
        yield from map(self._encode_day, _iter_days(self._site, event_filter, self._zone))

    def _encode_day(self, entries: _DayEntries) -> bytes:
        subject_ids, rows = entries.subject_ids, range(len(entries.times))
        counts = Counter(subject_ids)
        keys = sorted(filter(None, counts), key=self._sort_keys.__getitem__)
        if not keys:
            return b""
        names, id_cells = self._subjects.map_to_columns(keys)
        first_rows = dict(zip(reversed(subject_ids), reversed(rows), strict=True))
        last_rows = dict(zip(subject_ids, rows, strict=True))
        untrusted_ids = set(compress(subject_ids, map(not_, entries.trust_flags)))
        self.row_count += len(keys)
        return join_columns(
            repeat(encode_cells(entries.day.isoformat()), len(keys)),
            names,
            *self._encode_entries(entries, [first_rows[key] for key in keys]),
            *self._encode_entries(entries, [last_rows[key] for key in keys]),
            self._counts.map_column([counts[key] for key in keys]),
            self._trust.map_column([key in untrusted_ids for key in keys]),
            id_cells,
        )

    def _encode_entries(self, entries: _DayEntries, rows: list[int]) -> tuple[list[bytes], Iterator[bytes]]:
        """Return the time column and the door column of `rows`."""
        times, door_ids = entries.times, entries.door_ids
        return (
            self._times.encode_column([int(times[row]) for row in rows]),
            self._doors.map_column([door_ids[row] for row in rows]),
        )
