from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeface.access.rules import Span
from edgeface.access.schedules import ScheduleError, format_spans, parse_spans


def test_parse_spans_overnight_span_starts_on_named_day():
    assert parse_spans("sat 22:00-06:00") == (Span(5, 22 * 60, 6 * 60),)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mon-fri 08:00-18:00; sat 22:00-06:00", "mon-fri 08:00-18:00; sat 22:00-06:00"),
        ("Monday to Friday, 8am \u2013 5:30 p.m.", "mon-fri 08:00-17:30"),
        ("Mon. - Fri.: 8.00-17.30\r\nSat 9-13", "mon-fri 08:00-17:30; sat 09:00-13:00"),
        ("weekdays 8-12, 13-17, weekends all day", "mon-fri 08:00-12:00, 13:00-17:00; sat,sun 00:00-24:00"),
        ("Tues & Thurs from 0900 until 1730", "tue,thu 09:00-17:30"),
        ("mo/we/fr 9h-17h30", "mon,wed,fri 09:00-17:30"),
        ("fri-mon 10pm-6am;", "mon,fri-sun 22:00-06:00"),
        ("sun noon-midnight", "sun 12:00-24:00"),
        ("mon 22-6", "mon 22:00-06:00"),
        ("mon 18:00-00:00", "mon 18:00-24:00"),
        ("mon 10:00-02:00", "mon 10:00-02:00"),
        ("08:00:00-18:00:00", "mon-sun 08:00-18:00"),
        ("24/7", "mon-sun 00:00-24:00"),
    ],
)
def test_parse_spans_accepts_common_notations(text, expected):
    assert format_spans(parse_spans(text)) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mon-fri 9-5", "ambiguous"),
        ("mon 9:00-5:00", "ambiguous"),
        ("mon 7-9pm", "ambiguous"),
        ("mon-fri", "missing"),
        ("mon; tue 8-17", "missing"),
        ("", "missing"),
        ("08:00-18:00 mon-fri", "days go before"),
        ("mon 8-25", "not a time"),
        ("mon 8:75-17", "not a time"),
        ("mon 08:00-08:00", "all day"),
        ("mnday 8-17", "not a day"),
        ("daily except sun 8-17", "not a day"),
        ("mon 8", "Cannot read"),
        ("mon 8-17;" * 1000, "at most"),
    ],
)
def test_parse_spans_invalid_text_names_cause(text, cause):
    with pytest.raises(ScheduleError, match=cause):
        parse_spans(text)


spans = st.builds(Span, st.integers(0, 6), st.integers(0, 1439), st.integers(1, 1440))


@given(st.sets(spans.filter(lambda span: span.start != span.end), min_size=1))
def test_format_spans_round_trips(hours):
    assert set(parse_spans(format_spans(hours))) == hours


@given(st.text() | st.lists(st.sampled_from([*"0129:-;, h.", "mon", "pm", "24", "daily"])).map("".join))
def test_parse_spans_arbitrary_text_gives_spans_or_schedule_error(text):
    with suppress(ScheduleError):
        assert all(0 <= span.start < 1440 and 0 < span.end <= 1440 for span in parse_spans(text))
