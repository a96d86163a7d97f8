import random
import time

import numpy as np
import pytest

from edgeface.access.events import Event, Kind, Method
from edgeface.access.reasons import Reason
from edgeface.site import credentials, faces, people
from edgeface.site.bundles import build_bundle
from edgeface.site.collection import add_events
from edgeface.site.database import Site
from edgeface.site.erasure import erase_logged_cards, remove_people, rewrite_personal_tables
from tests.support.sites import create_lbp_site
from tools.harness.sites import add_people


def test_remove_people_leaves_no_copy_of_rows_moved_between_pages(tmp_path):
    rng, traces = random.Random(1), {}
    with create_lbp_site(tmp_path) as site:
        with site.write():
            for _ in range(2500):
                name, pin = rng.randbytes(rng.randint(6, 14)).hex(), rng.randbytes(16).hex()
                template, chip = rng.randbytes(256), rng.randbytes(rng.randint(100, 3000))
                subject_id, card = people.add_person(site, name), f"{rng.randrange(2**32):012}"
                sample = faces.NewSample("", 1, np.frombuffer(template, np.int8), chip)
                faces.add_samples(site, subject_id, [sample], site.get_setting("extractor_id"))
                credentials.add_card(site, subject_id, card)
                credentials.set_pin(site, subject_id, pin)
                traces[subject_id] = [name.encode(), card.encode(), pin.encode(), template, chip]
        for subject_id, reference in zip(*faces.load_references(site), strict=True):
            traces[subject_id].append(reference.tobytes())
        erased_ids = set(rng.sample(sorted(traces), 2000))
        remove_people(site, sorted(erased_ids))
        site.check()
        assert people.count_people(site) == 500
    (database,) = tmp_path.iterdir()
    content = database.read_bytes()
    # Every eight bytes of the file, at every offset.
    windows = np.sort(np.ndarray(len(content) - 7, "<u8", content, strides=(1,)))
    for subject_id, parts in traces.items():
        ends = np.frombuffer(b"".join(part[-8:] for part in parts), "<u8")
        hits = windows[np.minimum(windows.searchsorted(ends), len(windows) - 1)] == ends
        if subject_id in erased_ids:
            # Eight digits also occur coincidentally in other people's rows; twelve do not.
            assert not any(hit and part[-12:] in content for hit, part in zip(hits, parts, strict=True))
        else:
            assert hits[:3].all()


def test_remove_people_leaves_others_unchanged(tmp_path):
    def load_subjects(site):
        bundle = build_bundle(site, None)
        references = dict(zip(bundle.gallery.subject_ids, map(bytes, bundle.gallery.references), strict=True))
        return {subject.id: (subject, references[subject.id]) for subject in bundle.rules.subjects}

    with create_lbp_site(tmp_path) as site:
        ids = add_people(site, (f"Person {number}" for number in range(300)))
        credentials.add_card(site, ids[1], "42")
        before = load_subjects(site)
        remove_people(site, [ids[0], ids[-1]])
    with Site.open(tmp_path) as site:
        assert load_subjects(site) == {subject_id: before[subject_id] for subject_id in ids[1:-1]}
        assert {row[0] for row in site.db.execute("SELECT subject_id FROM erasures")} == {ids[0], ids[-1]}


def test_rewrite_personal_tables_in_transaction_raises(tmp_path):
    with create_lbp_site(tmp_path) as site:
        (person,) = add_people(site, "a")
        with pytest.raises(RuntimeError), site.write():
            rewrite_personal_tables(site)
        assert len(faces.list_samples(site, person)) == 1


def test_remove_people_erases_their_refused_card_numbers_from_events(tmp_path):
    def log_refusals(*cards):
        events = [
            Event(Kind.DENIED, at, True, Method.CARD, Reason.UNKNOWN_CARD, detail=card) for card in cards
        ]
        add_events(site, "door", [(None, event) for event in events])

    def list_logged_cards():
        return [row[0] for row in site.db.execute("SELECT detail FROM events ORDER BY id")]

    with create_lbp_site(tmp_path) as site:
        leaver_id, at = people.add_person(site, "Leaver"), time.time() - 60
        for card in ("8106606", "7:11111"):
            credentials.add_card(site, leaver_id, card)
        credentials.remove_card(site, leaver_id, "7:11111")
        log_refusals("123:45678", "7:11111", "9:22222")
        remove_people(site, [leaver_id])
        assert list_logged_cards() == [None, None, "9:22222"]
        assert b"45678" not in (tmp_path / "site.db").read_bytes()

        log_refusals("123:45678")
        at = time.time()
        log_refusals("123:45678")
        erase_logged_cards(site, 3)
        assert list_logged_cards()[3:] == [None, "123:45678"]
