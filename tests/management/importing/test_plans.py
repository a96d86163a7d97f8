"""Least privilege, matching, the plan, and what an import never undoes."""

import pytest

from edgeface.errors import EdgefaceError
from edgeface.management.importing.importer import PlanChangedError, apply_import, parse_import, plan_import
from edgeface.management.importing.options import ImportOptions
from edgeface.management.services import credentials
from edgeface.management.services.groups import create_group
from edgeface.management.services.people import remove_person, update_person, withdraw_consent
from edgeface.site.credentials import compute_pin_hash, get_pin_hash, set_pin
from edgeface.site.people import get_person_by_name, list_people
from tests.support.sites import import_table
from tools.harness.sites import add_people


def list_labels(site):
    return [person.label for person in list_people(site)]


def parse_table(site, content):
    path = site.directory.with_name("table")
    path.write_text(content)
    return parse_import(site, path, ImportOptions())


@pytest.mark.parametrize("cell", ["", "n/a", "-", "#N/A", "none"])
def test_import_blank_group_grants_no_door(site, cell):
    plan = import_table(site, f"name,groups,card\nAnn,{cell},7\n")
    (ann,) = list_people(site)
    assert (ann.all_doors, ann.groups) == (False, [])
    assert "New people with no door: Ann." in plan.notes


def test_import_without_group_column_grants_every_door_only_if_site_has_no_group(site):
    assert import_table(site, "name\nAnn\n").format_lines()[0] == "add Ann: every door"
    group_id = create_group(site, "Staff")
    import_table(site, "name\nAnn\nBob\n")
    import_table(site, "name\nBob\nCy\n", defaults={"group_ids": [group_id]})
    assert [(p.all_doors, p.groups) for p in list_people(site)] == [
        (True, []),
        (False, []),
        (False, ["Staff"]),
    ]


def test_plan_lists_each_change_and_leaves_site_unchanged(site):
    import_table(site, "name,groups,cards,until\nAnn,Staff,1,\nBob,Lab,2,2030-01-01\nCy,Lab,,\n")
    before = list(site.db.iterdump())
    source = parse_table(
        site, "name,groups,cards,until\nAnn,Roof,2,\nBob,all doors,none,none\nCy,,,\nDee,Lab,,\n"
    )
    plan = plan_import(site, source)
    assert plan.format_lines() == [
        "change Ann: gains group Roof; gains card 2; loses group Staff; loses card 1",
        "change Bob: gains every door; loses group Lab; loses card 2; no date limit (was until 2030-01-01)",
        "add Dee: group Lab",
        'New group "Roof". It may use no door yet.',
        "People: 1 added, 2 changed, 1 unchanged, 0 skipped.",
    ]
    assert plan.needs_confirmation
    assert list(site.db.iterdump()) == before
    assert apply_import(site, source, plan.fingerprint).format_lines() == plan.format_lines()
    assert get_person_by_name(site, "Ann").cards == ["2"]


def test_apply_after_site_changed_raises_and_changes_nothing(site):
    source = parse_table(site, "name\nAnn\n")
    plan = plan_import(site, source)
    create_group(site, "Staff")
    with pytest.raises(PlanChangedError):
        apply_import(site, source, plan.fingerprint)
    assert not list_people(site)


def test_import_matches_external_id_before_name(site):
    import_table(site, "name\nZoe Muller\n")
    import_table(site, 'Employee No.,name,card\n007,Ann Lee,1\n8,Ann Lee,2\n9,"Müller, Zoë",3\n')
    plan = import_table(site, "Employee No.,name\n7,Ann Smith\n8,Ann Lee\n")
    assert plan.format_lines()[0] == "change Ann Smith (007): renamed from Ann Lee"
    assert [(p.label, p.cards) for p in list_people(site)] == [
        ("Ann Lee (8)", ["2"]),
        ("Ann Smith (007)", ["1"]),
        ("Zoe Muller (9)", ["3"]),
    ]


def test_import_names_with_different_accents_are_different_people(site):
    import_table(site, "name\nTrần Hà\nJosé Ruiz\n")
    import_table(site, "name\nTrần Hạ\nJose Ruiz\nJosé Ruiz\n")
    assert len(list_people(site)) == 4


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name,card\nAnn Lee,5\n", r"could be any of: Ann Lee \(1\), Ann Lee \(2\)"),
        ("id,name\n5,Cy Young\n6,Cy Young\n", "matches several entries"),
        ("id,name\n1,Bob Ray\n3,Ann Lee\n", "id 1 belongs to Ann Lee, not Bob Ray"),
        ("id,name\n4,Dee\n04,Eve\n", "also on line 2"),
    ],
)
def test_import_ambiguous_identity_raises(site, content, cause):
    import_table(site, "id,name\n1,Ann Lee\n2,Ann Lee\n3,Bob Ray\n,Cy Young\n")
    before = list_people(site)
    with pytest.raises(EdgefaceError, match=cause):
        import_table(site, content)
    assert list_people(site) == before


@pytest.mark.parametrize(
    "content",
    ["id,name\nE7,Zoë Müller\n", "id,name\ne7,Zoë Smith\n", 'name\n"MULLER, Zoe"\n', "name\nZoe Mueller\n"],
)
def test_import_skips_removed_person_unless_readmitted(site, content):
    import_table(site, "id,name\nE7,Zoë Müller\n")
    remove_person(site, get_person_by_name(site, "E7").id)
    (entry,) = import_table(site, content).entries
    assert (entry.action, entry.details, entry.needs_readmit) == (
        "skip",
        ("was removed from this site",),
        True,
    )
    assert not list_people(site)
    database = (site.directory / "site.db").read_bytes().lower()
    assert not any(name in database for name in (b"muller", b"mueller", "müller".encode()))
    import_table(site, content, readmit=True)
    assert "1 unchanged" in import_table(site, content).summary


def test_import_adds_namesake_of_removed_person_with_other_id(site):
    import_table(site, "id,name,card\n1,Ann Lee,11\n")
    remove_person(site, get_person_by_name(site, "1").id)
    import_table(site, "id,name\n1,Ann Lee\n2,Ann Lee\n")
    assert list_labels(site) == ["Ann Lee (2)"]
    assert "1 skipped" in import_table(site, "name,card\nAnn Lee,11\n").summary


def test_import_skips_former_name_before_and_after_removal(site):
    import_table(site, "name\nAnn Lee\n")
    subject_id = get_person_by_name(site, "Ann Lee").id
    update_person(site, subject_id, {"name": "Ann Smith"})
    assert "former name or id of Ann Smith" in str(import_table(site, "name\nAnn Lee\n").entries[0])
    remove_person(site, subject_id)
    import_table(site, "name\nAnn Lee\n")
    assert not list_people(site)


def test_import_ends_suspension_only_with_readmit(site):
    content = "name,status\nAnn,active\n"
    import_table(site, content)
    update_person(site, get_person_by_name(site, "Ann").id, {"suspended": True})
    assert import_table(site, content).format_lines()[0] == "skip Ann: is suspended"
    assert get_person_by_name(site, "Ann").suspended
    assert import_table(site, content, readmit=True).format_lines()[0] == "change Ann: no longer suspended"


def test_import_restores_revoked_card_and_pin_only_with_readmit(site):
    content = "name,card,pin\nAnn,42,731942\n"
    import_table(site, content)
    subject_id = get_person_by_name(site, "Ann").id
    credentials.remove_card(site, subject_id, "42")
    credentials.add_card(site, subject_id, "43")
    credentials.remove_pin(site, subject_id)
    assert "card 42 was revoked" in str(import_table(site, content).entries[0])
    assert [(p.cards, p.has_pin) for p in list_people(site)] == [(["43"], False)]
    import_table(site, content, readmit=True)
    assert [(p.cards, p.has_pin) for p in list_people(site)] == [(["42"], True)]


def test_import_accepts_weak_pin_that_is_already_stored(site):
    (subject_id,) = add_people(site, ["Ann"])
    set_pin(site, subject_id, pin_hash := compute_pin_hash(site, "1234"))
    assert "1 unchanged" in import_table(site, "name,pin\nAnn,1234\n").summary
    assert get_pin_hash(site, subject_id) == pin_hash


def test_import_consent_no_erases_face_even_if_suspended(site):
    _, bob_id = add_people(site, ["Ann", "Bob"])
    update_person(site, bob_id, {"suspended": True})
    plan = import_table(site, "name,consent,consent note\nAnn,no,by email\nBob,no,\n")
    assert all(entry.is_restriction and "consent withdrawn" in entry.details for entry in plan.entries)
    assert [(p.photos, p.consent_withdrawn) for p in list_people(site)] == [(0, True)] * 2
    assert not site.db.execute("SELECT * FROM face_references").fetchall()


def test_import_restores_withdrawn_consent_only_with_readmit(site):
    withdraw_consent(site, *add_people(site, ["Ann"]))
    assert "1 skipped" in import_table(site, "name,consent\nAnn,yes\n").summary
    assert get_person_by_name(site, "Ann").consent_withdrawn
    import_table(site, "name,consent\nAnn,yes\n", readmit=True)
    assert not get_person_by_name(site, "Ann").consent_withdrawn
