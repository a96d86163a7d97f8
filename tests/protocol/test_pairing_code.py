import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeface.errors import EdgefaceError
from edgeface.protocol.pairing_code import PairingCode

RETYPINGS = [
    str.lower,
    lambda code: f' "{code}".\r\n',
    lambda code: code.replace("-", ""),
    lambda code: code.replace("-", " \u2013 "),
    lambda code: code.replace("O", "0").replace("I", "1").replace("B", "8"),
]


@given(st.binary(min_size=32, max_size=32), st.sampled_from(RETYPINGS))
def test_parse_ignores_case_separators_and_lookalikes(fingerprint, retype):
    code = PairingCode.generate(fingerprint)
    assert PairingCode.parse(retype(str(code))) == code
    assert code.is_for_fingerprint(fingerprint)
    assert not code.is_for_fingerprint(bytes([fingerprint[0] ^ 1]) + fingerprint[1:])


@pytest.mark.parametrize("text", ["", "A" * 23, "A" * 25, "9" * 24, "ß" * 24, "A" * 24 + " " * 200 + "A"])
def test_parse_invalid_text_raises(text):
    with pytest.raises(EdgefaceError, match="not a pairing code"):
        PairingCode.parse(text)
