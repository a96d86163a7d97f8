"""Events as a CSV file."""

from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

from edgeface.access.reasons import Reason, describe_reason
from edgeface.management.services.csv_cells import (
    CellCache,
    TimeEncoder,
    encode_cells,
    encode_header,
    join_columns,
)
from edgeface.management.services.events import REMOVED, format_local_time
from edgeface.site.database import Site
from edgeface.site.events import EventFilter, get_event_category, iter_event_columns
from edgeface.site.labels import get_labels
from edgeface.site.people import get_names_by_id
from edgeface.storage.database import decode_lenient

_HEADINGS = (
    *("id", "time", "clock_trusted", "door", "event", "method", "name", "reason", "explanation", "detail"),
    *("nearest", "score", "runner_up_score", "threshold", "quality", "subject_id"),
    *("label", "label_name", "door_time"),
)
_SCORE_SCALE = 10_000
_EXPRESSIONS = ", ".join(
    [
        "CAST(iif(clock_trusted, at, filed_at) AS INTEGER)",
        "iif(clock_trusted, NULL, CAST(at AS INTEGER))",
        "category, subject_id, detail, nearest_id",
        *(
            f"CAST(round({column} * {_SCORE_SCALE}) AS INTEGER)"
            for column in ("score", "runner_up_score", "threshold", "quality")
        ),
    ]
)


class EventCsvEncoder:
    """`row_count` and `damaged_count` cover the chunks that have been yielded."""

    def __init__(self, site: Site) -> None:
        self.row_count = self.damaged_count = 0
        self._site, zone, self._names = site, site.time_zone, get_names_by_id(site)
        self._damaged_categories: set[int] = set()
        self._labels = {
            event_id: encode_cells(label.mark, self._names.get(label.subject_id or ""))
            for event_id, label in get_labels(site).items()
        }
        self._times = TimeEncoder(zone)
        self._trust = CellCache(lambda door_time: encode_cells(str(door_time is None)))
        self._door_times = CellCache(
            lambda at: encode_cells(None if at is None else format_local_time(at, zone, "T"), end="\r\n")
        )
        self._categories = CellCache(self._encode_category)
        self._subjects = CellCache(self._encode_subject)
        self._texts = CellCache(lambda raw: encode_cells(raw and decode_lenient(raw)))
        self._scores = CellCache(
            lambda scaled: b'"",' if scaled is None else b'"%r",' % (scaled / _SCORE_SCALE)
        )

    def iter_chunks(self, event_filter: EventFilter, limit: int | None = None) -> Iterator[bytes]:
        """Yield the file of the matching events, or of the newest `limit`, oldest first."""
        batches = iter_event_columns(self._site, event_filter, _EXPRESSIONS, limit)
        return chain([encode_header(_HEADINGS)], map(self._encode_batch, batches))

    def _encode_batch(self, columns: list[tuple[Any, ...]]) -> bytes:
        _, ids, times, door_times, categories, subject_ids, details, nearest_ids, *scores = columns
        sources, reasons = self._categories.map_to_columns(categories)
        names, _, id_cells = self._subjects.map_to_columns(subject_ids)
        _, nearest_names, _ = self._subjects.map_to_columns(nearest_ids)
        chunk = join_columns(
            (b'"%d", ' * len(ids) % ids).split(),
            self._times.encode_column(times),
            self._trust.map_column(door_times),
            sources,
            names,
            reasons,
            self._texts.map_column(details),
            nearest_names,
            *map(self._scores.map_column, scores),
            id_cells,
            map(self._labels.get, ids, repeat(encode_cells(None, None))),
            self._door_times.map_column(door_times),
        )
        self.row_count += len(ids)
        self.damaged_count += sum(map(categories.count, self._damaged_categories))
        return chunk

    def _encode_subject(self, raw_id: bytes | None) -> tuple[bytes, bytes, bytes]:
        """Return the cells `name`, `nearest` and `subject_id`."""
        subject_id = decode_lenient(raw_id or b"")
        name = self._names.get(subject_id)
        cell = encode_cells(name)
        return encode_cells(REMOVED) if subject_id and not name else cell, cell, encode_cells(subject_id)

    def _encode_category(self, category_id: int) -> tuple[bytes, bytes]:
        """Return the cells from `door` to `method`, and those from `reason` to `explanation`."""
        door, kind, method, reason = get_event_category(self._site, category_id)
        if reason == Reason.EVENT_DAMAGED:
            self._damaged_categories.add(category_id)
        return encode_cells(door, kind, method), encode_cells(reason, describe_reason(reason))
