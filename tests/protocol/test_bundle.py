import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeface.access.rules import Mode, Rules, Schedule, Span, Subject
from edgeface.biometrics.gallery import Gallery
from edgeface.protocol.bundle import EMPTY_BUNDLE, BundleError, add_header, pack_bundle, unpack_bundle

SUBJECTS = st.builds(
    Subject,
    st.text(),
    st.text(),
    first_day=st.none() | st.dates(),
    suspended=st.booleans(),
    valid_until=st.none() | st.floats(0, 4e9),
    single_use=st.booleans(),
)


@given(st.lists(SUBJECTS, max_size=5), st.sampled_from(Mode), st.frozensets(st.dates(), max_size=3))
def test_bundle_round_trips(subjects, mode, holidays):
    hours = Schedule((Span(6, 1320, 360),), on_holidays=True)
    rules = Rules(tuple(subjects), "Asia/Tehran", mode, {"night": hours}, holidays, hours, True, "salt")
    references = np.random.default_rng(0).integers(-127, 128, (len(subjects), 7), np.int8)
    gallery = Gallery(tuple(subject.id for subject in subjects), references, "lbp/x", 0.625)
    bundle = replace(
        EMPTY_BUNDLE, gallery=gallery, rules=rules, site_id="s", serial=9, revision=4, erased=("gone",)
    )
    unpacked = unpack_bundle(pack_bundle(bundle))
    assert replace(unpacked, gallery=gallery) == bundle
    assert (unpacked.gallery.subject_ids, unpacked.gallery.threshold) == (gallery.subject_ids, 0.625)
    assert np.array_equal(unpacked.gallery.references, references)


def test_pack_bundle_keeps_order_across_batches():
    rules = Rules(tuple(Subject(str(number), "A", single_use=number % 7 == 0) for number in range(1234)))
    assert unpack_bundle(pack_bundle(replace(EMPTY_BUNDLE, rules=rules))).rules == rules


def test_unpack_bundle_invalid_card_raises():
    with pytest.raises(BundleError, match="not a card number"):
        unpack_bundle(
            pack_bundle(replace(EMPTY_BUNDLE, rules=Rules((Subject("a", "Ann", cards=("001&2",)),))))
        )


def test_unpack_bundle_truncated_raises():
    packed = pack_bundle(EMPTY_BUNDLE)
    for length in range(len(packed)):
        with pytest.raises(BundleError):
            unpack_bundle(packed[:length])


@pytest.mark.parametrize(
    "change",
    [
        {"threshold": 0},
        {"threshold": float("nan")},
        {"threshold": float("inf")},
        {"width": -1},
        {"width": 10**30},
        {"subject_ids": ["a"]},
        {"subject_ids": ["a"], "width": 4},
        {"retention_days": 0},
        {"serial": 2**64},
        {"rules": {"time_zone": "../../etc/passwd"}},
        {"rules": {"time_zone": "Europe"}},
        {"rules": {"snapshot_retention_days": 0}},
        {"rules": {"mode": "open"}},
        {"rules": json.loads("[" * 500 + "]" * 500)},
    ],
    ids=lambda change: str(change)[:40],
)
def test_unpack_bundle_invalid_metadata_with_valid_checksum_raises(change):
    packed = pack_bundle(EMPTY_BUNDLE)
    metadata = json.dumps(json.loads(packed[packed.index(b'{"recipe"') :]) | change).encode()
    with pytest.raises(BundleError):
        unpack_bundle(add_header(metadata, len(metadata)))


@pytest.mark.parametrize("limit", [{"valid_from": 0.0}, {"valid_until": 2e9}, {"single_use": True}])
def test_pack_bundle_hides_guests_from_0_1_0_doors(limit):
    """Version 0.1.0 reads format 1, and of each batch only the key `subjects`."""
    rules = Rules((Subject("guest", "G", **limit), Subject("member", "M")))
    packed = pack_bundle(replace(EMPTY_BUNDLE, rules=rules))
    assert packed.startswith(b"edgeface bundle \0\1")
    metadata, batch = map(json.loads, packed[packed.index(b'{"recipe"') :].split(b"\n"))
    assert [subject["id"] for subject in metadata["rules"]["subjects"] + batch["subjects"]] == ["member"]
