from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeface.errors import EdgefaceError
from edgeface.management.dates import AmbiguousDateError, DateOrder, parse_date, parse_period

DAYS = st.dates(date(2000, 1, 1), date(2099, 12, 31))
UNAMBIGUOUS_FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%A, %d %B %Y", "%Y年%m月%d日"),
    *("%Y-%m-%d 00:00:00", "%Y-%m-%dT00:00:00.000Z", "%b %d %Y 12:00 AM", "%dth of %B %Y"),
]


@given(DAYS, st.sampled_from(UNAMBIGUOUS_FORMATS))
def test_parse_date_unambiguous_format_returns_day(day, date_format):
    assert parse_date(day.strftime(date_format)) == day


@given(DAYS, st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d/%m/%y", "%m/%d/%y"]))
def test_parse_date_numeric_format_is_correct_or_ambiguous(day, date_format):
    order = DateOrder.DAY_FIRST if date_format.startswith("%d") else DateOrder.MONTH_FIRST
    assert parse_date(day.strftime(date_format), order) == day
    try:
        assert parse_date(day.strftime(date_format)) == day
    except AmbiguousDateError:
        assert day.day <= 12 or date_format.endswith("y")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2027", "2 January 2027 or 1 February 2027"),
        ("2027-02-30", "not a date"),
        ("March 2027", "not a date"),
        ("2027-03-01 17:00", "time of day"),
        ("46328", "serial day number"),
    ],
)
def test_parse_date_invalid_text_names_cause(text, cause):
    with pytest.raises(EdgefaceError, match=cause):
        parse_date(text)


@given(st.text("0123456789-/. :Tmar²٣", max_size=30))
def test_parse_date_arbitrary_text_returns_date_or_error(text):
    try:
        assert isinstance(parse_date(text), date)
    except EdgefaceError as error:
        assert "2027" in str(error) or "could be" in str(error) or "Format" in str(error)


@pytest.mark.parametrize(
    ("start_text", "end_text", "expected"),
    [
        ("2031-03-01 09:00", "17:30", ("2031-03-01T09:00", "2031-03-01T17:30")),
        ("2031-03-01T09:00", "5pm", ("2031-03-01T09:00", "2031-03-01T17:00")),
        ("1 March 2031 at 12:15 AM", "4h", ("2031-03-01T00:15", "2031-03-01T04:15")),
        ("2031-03-01", "2031-03-02", ("2031-03-01T00:00", "2031-03-03T00:00")),
        ("2031-03-01T08:00:00Z", "2031-03-01 10:00:00+00:00", ("2031-03-01T09:00", "2031-03-01T11:00")),
        ("2031-03-30 01:00", "2 hours", ("2031-03-30T01:00", "2031-03-30T04:00")),
    ],
)
def test_parse_period_returns_times_in_zone(start_text, end_text, expected):
    zone = ZoneInfo("Europe/Paris")
    expected_times = tuple(datetime.fromisoformat(text).replace(tzinfo=zone).timestamp() for text in expected)
    assert parse_period(start_text, end_text, zone) == expected_times


@pytest.mark.parametrize("text", ["", "soon", "25:00", "13pm", "9999-12-31", "01/02/2031 10:00"])
def test_parse_period_invalid_or_ambiguous_time_raises(text):
    with pytest.raises(EdgefaceError, match=r"not a time|could be"):
        parse_period("now", text, ZoneInfo("UTC"))
