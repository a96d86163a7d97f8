import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeface.access.credentials import format_card, parse_card_number
from edgeface.devices.pin_settings import PinSettings
from edgeface.devices.wiegand import Card, InvalidFrame, Key, WiegandReader, decode_frame, encode_frame

# The parity bits are derived from each format's definition, not from the encoder.
CARD_26 = "1" + "01111011" + "1011001001101110" + "1"
CARD_34 = "1" + "0000000000000001" + "0000000000000011" + "1"
CARD_35 = "1" + "0" + "000000000001" + "00000000000000000011" + "1"
CARD_37 = "0" + "0000000000000001" + "0100000000000000011" + "0"
DATA_BIT_COUNTS = {26: 24, 32: 32, 34: 32, 35: 32, 37: 35, 56: 56}


def send_pulses(reader, bits, started_at):
    for index, bit in enumerate(bits):
        reader.add_pulse(int(bit), started_at + 0.002 * index)


def decode_with_settings(bits, **settings):
    return PinSettings(**settings).wiegand_format.decode_readings(bits)


@pytest.mark.parametrize(
    ("bits", "number"),
    [
        (CARD_26, 123 << 16 | 45678),
        (CARD_34, 1 << 16 | 3),
        (CARD_35, 1 << 20 | 3),
        (CARD_37, 1 << 19 | 1 << 17 | 3),
        (f"{0x2C9B4472:032b}", 0x2C9B4472),
        (f"{0x04A2245AB13C80:056b}", 0x04A2245AB13C80),
    ],
)
def test_decode_frame_card_number_is_all_data_bits(bits, number):
    assert decode_frame(bits) == Card(number)


@pytest.mark.parametrize("bits", [CARD_26, CARD_34, CARD_35, CARD_37])
def test_decode_frame_rejects_flipped_lost_or_extra_bit(bits):
    for index, bit in enumerate(bits):
        assert isinstance(decode_frame(f"{bits[:index]}{1 - int(bit)}{bits[index + 1 :]}"), InvalidFrame)
        for replacement in ("", bit * 2):
            corrupt_bits = bits[:index] + replacement + bits[index + 1 :]
            [reading] = decode_with_settings(corrupt_bits, wiegand_card_bits=len(bits))
            assert isinstance(reading, InvalidFrame)


def test_decode_frame_accepts_four_and_eight_bit_keys():
    assert [decode_frame(bits) for bits in ("0111", "1010", "01001011", "11110000")] == [*map(Key, "7*#0")]
    assert all(isinstance(decode_frame(bits), InvalidFrame) for bits in ("1100", "00000111"))
    assert "7" not in repr(Key("7"))


@given(st.sampled_from(list(DATA_BIT_COUNTS)), st.data())
def test_card_round_trips_through_frame_and_displayed_number(length, data):
    number = data.draw(st.integers(1, 2 ** DATA_BIT_COUNTS[length] - 1))
    assert decode_frame(encode_frame(Card(number), length)) == Card(number)
    assert parse_card_number(format_card(number)) == number


@pytest.mark.parametrize(
    ("length", "sent", "expected"),
    [
        (32, 0x2C9B4472, 0x72449B2C),
        (34, 0x2C9B4400, 0x449B2C),
        (56, 0x04A2245AB13C80, 0x803CB15A24A204),
        (37, 5, 5),
    ],
)
def test_little_byte_order_reverses_whole_byte_formats(length, sent, expected):
    assert decode_with_settings(encode_frame(Card(sent), length), wiegand_byte_order="little") == [
        Card(expected)
    ]


@pytest.mark.parametrize("pin", ["482113", "048213", "9482113"])
def test_buffered_keypad_frame_is_pin_and_never_card(pin):
    keys = decode_with_settings(
        encode_frame(Card(int(pin))), wiegand_pin_bits=26, wiegand_byte_order="little"
    )
    assert keys == [Key(key) for key in f"*{pin}#"]
    assert decode_with_settings(CARD_34, wiegand_pin_bits=26) == [decode_frame(CARD_34)]


def test_reader_splits_frames_by_pulse_timestamps():
    reader = WiegandReader()
    send_pulses(reader, CARD_26[:4], 100.0)
    assert reader.drain_readings(0.0) == reader.drain_readings(0.03) == []
    send_pulses(reader, CARD_26[4:], 100.008)
    send_pulses(reader, "0111", 100.2)
    assert reader.drain_readings(5.0) == []
    assert reader.drain_readings(5.1) == [decode_frame(CARD_26), Key("7")]
    assert reader.drain_readings(5.2) == []


def test_reader_noisy_line_yields_one_invalid_frame():
    reader = WiegandReader()
    send_pulses(reader, "01" * 10_000, 0)
    reader.drain_readings(0)
    assert reader.drain_readings(1) == [
        InvalidFrame("512 bits; accepted card lengths: 26, 32, 34, 35, 37, 56")
    ]
