"""Photo directories in each layout, and spreadsheets with a photo column."""

import shutil

import pytest

from edgeface.management.importing.importer import apply_import, find_upload_source, parse_import, plan_import
from edgeface.management.importing.options import ImportOptions
from edgeface.management.importing.photo_files import read_photo_directory
from edgeface.management.services.people import remove_person, update_person, withdraw_consent
from edgeface.management.services.photos import remove_photo
from edgeface.samples import render_frame
from edgeface.site.faces import list_samples
from edgeface.site.people import get_person_by_name, list_people
from tests.support.sites import encode_jpeg, import_path, import_table, write_photos


def write_photo(path, person, number=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_jpeg(render_frame(person, number)))


def count_photos(site):
    return {person.label: person.photos for person in list_people(site)}


def identify_files(site, directory, *file_names):
    directory.mkdir()
    for file_name in file_names:
        (directory / file_name).write_text(file_name)
    records, _ = read_photo_directory(site, directory)
    return {(record.name, record.external_id): len(record.photos) for record in records}


def test_flat_directory_file_names_give_one_new_person(site, tmp_path):
    file_names = [
        *(
            "Ann Lee.jpg",
            "Lee, Ann.JPG",
            "ann_lee_2.jpg",
            "ann.lee.png",
            "ann-lee-03.jpeg",
            "Ann Lee (2).heic",
        ),
        *("Ann Lee - Copy.jpg", "Ann_Lee_0001.jpg.jpg", "Ann Lee 2026-05-01.jpg", "AnnLee2.jpg"),
    ]
    ignored_names = ["IMG_0042.jpg", "Screenshot 2026.png", "notes.txt", "Thumbs.db"]
    ((name, _), photo_count), *others = identify_files(
        site, tmp_path / "photos", *file_names, *ignored_names
    ).items()
    assert (name, photo_count, others) == ("Ann Lee", len(file_names), [])


@pytest.mark.parametrize(
    ("file_name", "expected"),
    [
        ("zoe_muller.jpg", ("Zoë Müller", "E1001")),
        ("Mueller, Zoe 2.jpg", ("Zoë Müller", "E1001")),
        ("e1001_2.jpg", ("Zoë Müller", "E1001")),
        ("sean_oneil.jpg", ("Seán O'Neil", "0042")),
        ("42.jpg", ("Seán O'Neil", "0042")),
        ("1003 - Ann Lee.jpg", ("Ann Lee", "1003")),
        ("ann_lee_1004.jpg", ("Ann Lee", "1004")),
        ("Ann Lee (1005).jpg", ("Ann Lee", "1005")),
        ("E1009.jpg", ("", "E1009")),
        ("Room 12.jpg", ("Room 12", None)),
        ("1003 Bob Ray.jpg", None),
        ("muller_zoe.jpg", None),
        ("mary_ray.jpg", None),
    ],
)
def test_flat_directory_file_name_matches_enrolled_person(site, tmp_path, file_name, expected):
    import_table(
        site,
        "id,name\nE1001,Zoë Müller\n0042,Seán O'Neil\n1003,Ann Lee\n1004,Ann Lee\n,Room 12\n,Mary Jo Ray\n",
    )
    assert identify_files(site, tmp_path / "photos", file_name) == ({expected: 1} if expected else {})


def test_flat_directory_with_last_names_first_matches_by_majority(site, tmp_path):
    import_table(site, "name\nAnn Lee\nMary Jo Ray\n")
    identities = identify_files(site, tmp_path / "photos", "lee_ann.jpg", "RAY Mary Jo.jpg")
    assert identities == {("Ann Lee", None): 1, ("Mary Jo Ray", None): 1}


def test_import_flat_directory_skips_unknown_ids_namesakes_and_archive(site, tmp_path):
    import_table(site, "id,name\n1001,Ann Lee\n1002,Ann Lee\n")
    for name, person in {"1001": 5, "1009": 6, "Ann Lee": 10, "bob_ray": 12, "old/Cy": 26}.items():
        write_photo(tmp_path / "photos" / f"{name}.jpg", person)
    output = "\n".join(import_path(site, tmp_path / "photos").format_lines())
    assert count_photos(site) == {"Ann Lee (1001)": 1, "Ann Lee (1002)": 0, "Bob Ray": 1}
    assert all(text in output for text in ("Nobody has the id 1009", "could be any of", "skip old"))


def test_import_frigate_library_skips_train_and_mixed_directories(site, tmp_path):
    write_photos(tmp_path / "faces" / "ann", 5, range(2))
    write_photos(tmp_path / "faces" / "train", 6, range(2))
    for person in (10, 12, 26, 27):
        write_photos(tmp_path / "faces" / "visitors", person, [0])
    output = "\n".join(import_path(site, tmp_path / "faces").format_lines())
    assert count_photos(site) == {"ann": 2}
    assert "Frigate" in output
    assert "skip visitors: no usable photo (the photos seem to show different people)" in output


def test_import_directory_again_undoes_no_restriction_unless_readmitted(site, tmp_path):
    directory = tmp_path / "photos"
    for name, person in {"Ann": 5, "Bob": 6, "Cy": 10, "Dee": 12}.items():
        write_photo(directory / name / "1.jpg", person)
    import_path(site, directory)
    ann, bob, cy, dee = list_people(site)
    remove_person(site, ann.id)
    update_person(site, bob.id, {"suspended": True})
    withdraw_consent(site, cy.id)
    remove_photo(site, dee.id, list_samples(site, dee.id)[0].id)
    before = list_people(site)
    shutil.copytree(directory / "Ann", directory / "Annie")
    plan = import_path(site, directory)
    assert [(entry.name, entry.action, entry.needs_readmit) for entry in plan.entries] == [
        (name, "skip", True) for name in ("Ann", "Annie", "Bob", "Cy", "Dee")
    ]
    assert list_people(site) == before
    shutil.rmtree(directory / "Annie")
    import_path(site, directory, readmit=True)
    assert [(p.photos, p.suspended, p.consent_withdrawn) for p in list_people(site)] == [
        (1, False, False)
    ] * 4


def test_apply_stores_no_photo_of_person_removed_or_withdrawn_since_parse(site, tmp_path):
    import_table(site, "name\nAnn\nBob\n")
    write_photo(tmp_path / "photos" / "Ann.jpg", 5)
    write_photo(tmp_path / "photos" / "Bob.jpg", 6)
    source = parse_import(site, tmp_path / "photos", ImportOptions())
    assert "2 enrolled" in plan_import(site, source).summary
    remove_person(site, get_person_by_name(site, "Ann").id)
    withdraw_consent(site, get_person_by_name(site, "Bob").id)
    apply_import(site, source)
    assert count_photos(site) == {"Bob": 0}


def test_import_photo_column_resolves_paths_inside_upload(site, tmp_path):
    upload = tmp_path / "upload" / "hr"
    for name, person in {
        "badges/ann.jpg": 5,
        "badges/Bob.JPG": 6,
        "cy/1.jpg": 10,
        "../../outside.jpg": 12,
    }.items():
        write_photo(upload / name, person)
    rows = [
        *("Ann,badges\\ann.jpg", "Bob,C:\\HR\\Badges\\bob.jpg", "Cy,cy", "Dee,dee/1.jpg"),
        *("Eve,../../outside.jpg", f"Fay,{tmp_path / 'outside.jpg'}"),
    ]
    (upload / "staff.csv").write_text("\n".join(["name,photo", *rows]))
    plan = import_path(site, find_upload_source(upload.parent))
    assert count_photos(site) == {"Ann": 1, "Bob": 1, "Cy": 1, "Dee": 0, "Eve": 0, "Fay": 0}
    assert str(plan.entries[3]) == "add Dee: every door; no usable photo (no such file)"
    import_path(site, upload / "staff.csv", allow_external_photos=True)
    assert count_photos(site)["Eve"] == 1
