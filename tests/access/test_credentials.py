import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeface.access.credentials import (
    CredentialError,
    find_pin_weakness,
    format_card,
    hash_pin,
    normalize_card,
    normalize_pin,
    parse_card_number,
)
from edgeface.access.keypad import Keypad
from edgeface.access.reasons import Reason, describe_reason


@pytest.mark.parametrize(
    "text",
    [
        "8106606",
        "0008106606",
        "123:45678",
        "123,45678",
        " 123 - 45678 ",
        "0x7BB26E",
        "\u200e\u0668\u0661\u0660\u0666\u0666\u0660\u0666",
    ],
)
def test_parse_card_number_each_notation_returns_reader_value(text):
    assert parse_card_number(text) == 123 << 16 | 45678


def test_normalize_card_keeps_leading_zeros():
    assert normalize_card(" 0008106606 ") == "0008106606"


@pytest.mark.parametrize(
    "text", ["", "8.1066E+06", "1,234", "12.0", "-5", "1:65536", str(2**56), "0", "0:00000", "9" * 5000]
)
def test_normalize_card_invalid_text_raises(text):
    with pytest.raises(CredentialError):
        normalize_card(text)


@given(st.integers(0, 2**56 - 1) | st.integers(0, 2**32))
def test_format_card_round_trips(number):
    assert parse_card_number(format_card(number)) == number


@pytest.mark.parametrize("text", ["987", "9876543210987", "98x76"])
def test_normalize_pin_error_omits_input(text):
    with pytest.raises(CredentialError) as error:
        normalize_pin(text)
    assert "98" not in str(error.value)


def test_hash_pin_depends_on_leading_zeros_and_salt():
    assert normalize_pin(" ۰۴۸۲ ") == "0482"
    assert hash_pin("0482", "a") == hash_pin("0482", "a")
    assert len({hash_pin("0482", "a"), hash_pin("00482", "a"), hash_pin("0482", "b")}) == 3


def press_keys(keys, pause_before=None):
    keypad = Keypad()
    pins = [keypad.press_key(key, 60.0 * (index >= (pause_before or 99))) for index, key in enumerate(keys)]
    return [pin for pin in pins if pin]


def test_keypad_submits_on_hash_and_clears_on_star_or_timeout():
    assert press_keys("12*0482##77#") == ["0482", "77"]
    assert press_keys("120482#", pause_before=2) == ["0482"]
    assert press_keys("1" * 90 + "#") == ["1" * 13]


def test_describe_reason_covers_known_reasons_and_passes_unknown_through():
    assert all(describe_reason(reason).endswith(".") for reason in Reason)
    assert (describe_reason("from_the_future"), describe_reason(None)) == ("from_the_future", "")


@pytest.mark.parametrize("text", ["35|20508", "35 20508", "35, 20508", "35/20508", "2 314 268"])
def test_normalize_card_separated_facility_and_number_is_one_card(text):
    assert parse_card_number(normalize_card(text)) == 35 << 16 | 20508


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        ("12345, 23456", "12345:23456 .* 12345; 23456"),
        ("123 456", "123:456 .* 123456"),
        ("22 43 10 56", "0x22431056 .* 0x56104322 .* 22431056"),
        ("2C:9B:44:72", "0x2C9B4472 .* 0x72449B2C"),
    ],
)
def test_normalize_card_ambiguous_text_names_readings(text, readings):
    with pytest.raises(CredentialError, match=readings):
        normalize_card(text)


def test_find_pin_weakness_rejects_short_pins_runs_and_repeats():
    weak_pins = [
        "1234",
        "73194",
        "000000",
        "123456",
        "987654",
        "789012",
        "121212",
        "471471",
        "112233",
        "111222",
    ]
    assert all(map(find_pin_weakness, weak_pins))
    assert not any(map(find_pin_weakness, ["246810", "007319", "731942007315"]))
