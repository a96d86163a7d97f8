import pytest

from edgeface.access.events import Kind
from edgeface.errors import EdgefaceError
from edgeface.management.services.tuning import analyze_site
from edgeface.management.tuning.attempts import STRANGER, UNKNOWN_PERSON, Source
from edgeface.management.tuning.history import read_history
from edgeface.site.erasure import remove_people
from edgeface.site.labels import Label, Mark, clear_label, get_labels, set_label
from edgeface.site.people import get_names_by_id
from tests.support.tuning_logs import DoorLog
from tools.tuning.simulation import create_simulated_site


@pytest.fixture
def door(tmp_path):
    with create_simulated_site(tmp_path / "site", 4) as site:
        yield DoorLog(site)


def list_attributions(door):
    history, names = read_history(door.site), get_names_by_id(door.site)
    indices = [int(names[subject_id].split()[1]) for subject_id in history.subject_ids]
    rows = history.attempts[["person", "source"]].tolist()
    return [(indices[who] if who >= 0 else who, source) for who, source in rows]


def test_history_card_attributes_denial_without_storing_label(door):
    door.add_face(1, -0.1)
    DoorLog(door.site, "side").add_face(3, -0.1)
    door.add_card(2)
    assert list_attributions(door) == [(2, Source.CREDENTIAL), (UNKNOWN_PERSON, Source.NONE)]
    assert get_labels(door.site) == {}


def test_history_second_factor_disputes_match_but_next_card_does_not(door):
    door.add_face(1, 0.1)
    door.add_card(2)
    door.add_face(1, 0.1, "first_factor", Kind.NOTICE)
    door.add_card(2)
    assert list_attributions(door) == [(1, Source.UNDISPUTED), (2, Source.CREDENTIAL)]


def test_history_retry_attributes_only_recent_denial_on_same_track(door):
    door.add_face(2, -0.1)
    door.add_face(3, -0.1)
    door.add_face(1, -0.1, same_track=True, delay=600)
    door.add_face(1, 0.1, same_track=True)
    door.add_face(1, -0.1, same_track=True)
    unknown = UNKNOWN_PERSON, Source.NONE
    assert list_attributions(door) == [unknown, unknown, (1, Source.RETRY), (1, Source.UNDISPUTED), unknown]


def test_history_label_overrides_inference(door):
    door.add_face(1, -0.1)
    granted = door.add_face(1, 0.1, same_track=True)
    set_label(door.site, granted, Mark.SOMEONE_ELSE)
    assert list_attributions(door) == [(UNKNOWN_PERSON, Source.NONE), (STRANGER, Source.OPERATOR)]
    clear_label(door.site, granted)
    assert list_attributions(door) == [(1, Source.RETRY), (1, Source.UNDISPUTED)]


def test_history_correctly_denied_attack_is_no_stranger_score(door):
    set_label(door.site, door.add_face(1, 0.2, "attack_suspected"), Mark.RIGHT)
    set_label(door.site, door.add_face(1, -0.2), Mark.RIGHT)
    assert list_attributions(door) == [(UNKNOWN_PERSON, Source.OPERATOR), (STRANGER, Source.OPERATOR)]


def test_fnir_counts_recognition_failures_but_not_rule_denials(door):
    door.add_face(0, 0.1)
    door.add_face(0, 0.1, "suspended")
    set_label(door.site, door.add_face(0, 0.1, "no_turn"), Mark.REFUSED)
    set_label(door.site, door.add_face(0, -0.1), Mark.REFUSED)
    set_label(door.site, door.add_face(2, 0.1), Mark.SOMEONE_ELSE, door.get_member_id(3))
    door.add_face(0, -0.1)
    analysis = analyze_site(door.site)
    now, lower = (analysis.count_rates(analysis.site.threshold - less).fnir for less in (0, 0.2))
    assert (now.errors, now.trials, now.people, lower.errors) == (3, 5, 2, 2)
    assert [(e.attempts, e.refused, e.misnamed) for e in analysis.evidence][:4:3] == [(3, 3, 1), (2, 0, 0)]


def test_set_label_inconsistent_with_event_raises(door):
    granted, card = door.add_face(1, 0.1), door.add_card(1)
    for arguments, cause in [
        ((granted, Mark.REFUSED), "Nobody was refused"),
        ((granted, Mark.SOMEONE_ELSE, door.get_member_id(1)), "as right"),
        ((granted, Mark.RIGHT, door.get_member_id(2)), "did not name"),
        ((door.add_face(1, 0.1, "lockdown"), Mark.REFUSED), "no threshold would have changed"),
        ((card, Mark.RIGHT), "not a face attempt"),
        ((10**30, Mark.RIGHT), "no event"),
    ]:
        with pytest.raises(EdgefaceError, match=cause):
            set_label(door.site, *arguments)
    assert get_labels(door.site) == {}


def test_label_is_deleted_with_its_subject_or_event(door):
    first, second = door.add_face(1, -0.1), door.add_face(2, -0.1)
    set_label(door.site, first, Mark.REFUSED)
    set_label(door.site, second, Mark.REFUSED)
    remove_people(door.site, [door.get_member_id(1)])
    assert get_labels(door.site, [first, second]) == {second: Label(Mark.REFUSED, door.get_member_id(2))}
    door.site.db.execute("DELETE FROM events")
    assert get_labels(door.site) == {}


def test_history_repeated_near_misses_count_as_refusals(door):
    for _ in range(6):
        door.add_face(2, -0.05)
        door.add_face(3, -0.45)
    door.add_face(1, -0.05)
    analysis = analyze_site(door.site)
    fnir = analysis.count_rates(analysis.site.threshold).fnir
    assert (fnir.errors, fnir.trials) == (6, 6)
    [member] = analysis.refused_members
    assert (member.subject_id, member.refusal_count, member.door_name) == (door.get_member_id(2), 6, "front")
    assert analysis.non_mated_model.member_count == 0


def test_history_near_misses_weeks_apart_are_not_attributed(door):
    for _ in range(4):
        door.add_face(2, -0.05, delay=5 * 86_400)
    assert list_attributions(door) == [(UNKNOWN_PERSON, Source.NONE)] * 4


def test_history_unproven_match_is_probable_refusal_but_attack_is_not(door):
    door.add_face(1, 0.1, "no_turn")
    door.add_face(2, 0.1, "attack_suspected")
    assert list_attributions(door) == [(1, Source.LIVENESS), (UNKNOWN_PERSON, Source.NONE)]
