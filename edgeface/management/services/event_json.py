"""Events as JSON Lines, encoded by column. Each line equals `json.dumps` of its object."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pydantic_core import to_json

from edgeface.access.reasons import describe_reason
from edgeface.management.services.csv_cells import CellCache, TimeEncoder
from edgeface.site.database import Site
from edgeface.site.events import (
    HAS_SNAPSHOT,
    EventFilter,
    get_event_category,
    iter_event_columns,
    load_event_columns,
)
from edgeface.site.people import find_name
from edgeface.storage.database import decode_lenient

_EXPRESSIONS = ", ".join(
    [
        # `datetime` rounds to the microsecond before it drops the fraction.
        "CAST(iif(clock_trusted, at, filed_at) + 5e-7 AS INTEGER)",
        "clock_trusted, category, subject_id, detail, extractor_id, nearest_id, runner_up_id",
        HAS_SNAPSHOT,
        *(f"CAST({name} AS REAL)" for name in ("at", "threshold", "score", "runner_up_score", "quality")),
        *(f"CAST({name} AS INTEGER)" for name in ("gallery_size", "track", "tries")),
    ]
)


def _encode_value(value: object) -> bytes:
    return json.dumps(value).encode()


def _encode_text(raw: bytes | None) -> bytes:
    return _encode_value(None if raw is None else decode_lenient(raw))


def encode_numbers(numbers: Sequence[float | None]) -> list[bytes]:
    """Return `json.dumps` of each of `numbers`, which must not be empty."""
    # `to_json` is four times as fast, and differs only where `json` would write an exponent.
    array = to_json(numbers)
    if b"e" in array or b"0.0000" in array:
        array = json.dumps(numbers, separators=(",", ":")).encode()
    return array[1:-1].split(b",")


class EventJsonEncoder:
    """Caches names, so an instance must not outlive one export."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._times = TimeEncoder(site.time_zone, end="")
        self._flags = CellCache(lambda flag: _encode_value(bool(flag)))
        self._texts = CellCache(_encode_text)
        self._subjects = CellCache(self._encode_subject)
        self._categories = CellCache(self._encode_category)

    def iter_chunks(self, event_filter: EventFilter, limit: int | None = None) -> Iterator[bytes]:
        """Yield the lines of the matching events, or of the newest `limit`, oldest first."""
        return map(self._encode_batch, iter_event_columns(self._site, event_filter, _EXPRESSIONS, limit))

    def encode_events(self, event_ids: Sequence[int]) -> bytes:
        """Return the lines of the events that still exist, in the order of `event_ids`."""
        columns = load_event_columns(self._site, event_ids, _EXPRESSIONS)
        return self._encode_batch(columns) if columns else b""

    def _encode_subject(self, raw_id: bytes | None) -> tuple[bytes, bytes]:
        return _encode_text(raw_id), _encode_value(find_name(self._site, decode_lenient(raw_id or b"")))

    def _encode_category(self, category_id: int) -> tuple[bytes, ...]:
        category = get_event_category(self._site, category_id)
        return tuple(map(_encode_value, (*category, describe_reason(category.reason))))

    def _encode_batch(self, columns: list[tuple[Any, ...]]) -> bytes:
        _, ids, times, trust_flags, categories, subject_ids, details, extractor_ids = columns[:8]
        nearest_ids, runner_up_ids, snapshot_flags, *numbers = columns[8:]
        door_times, thresholds, scores, runner_up_scores, qualities, gallery_sizes, tracks, tries = map(
            encode_numbers, numbers
        )
        doors, kinds, methods, reasons, explanations = self._categories.map_to_columns(categories)
        subject_values, names = self._subjects.map_to_columns(subject_ids)
        nearest_values, nearest_names = self._subjects.map_to_columns(nearest_ids)
        values_by_key: dict[str, Iterable[bytes]] = {
            "id": encode_numbers(ids),
            "time": self._times.encode_column(times),
            "at": door_times,  # By the door's own clock, whether trusted or not.
            "clock_trusted": self._flags.map_column(trust_flags),
            "door": doors,
            "event": kinds,
            "method": methods,
            "name": names,
            "subject_id": subject_values,
            "reason": reasons,
            "explanation": explanations,
            "detail": self._texts.map_column(details),
            "nearest": nearest_names,
            "extractor_id": self._texts.map_column(extractor_ids),
            "threshold": thresholds,
            "gallery_size": gallery_sizes,
            "track": tracks,
            "tries": tries,
            "nearest_id": nearest_values,
            "score": scores,
            "runner_up_id": self._texts.map_column(runner_up_ids),
            "runner_up_score": runner_up_scores,
            "quality": qualities,
            "has_snapshot": self._flags.map_column(snapshot_flags),
        }
        line = ("{" + ", ".join(f'"{key}": %b' for key in values_by_key) + "}" + os.linesep).encode()
        return b"".join([line % values for values in zip(*values_by_key.values(), strict=True)])
