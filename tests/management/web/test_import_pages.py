"""The import pages, in-process."""

import io
import re
from datetime import date
from pathlib import Path

import pytest

from edgeface.management.services import groups
from edgeface.management.services.people import create_person, remove_person, update_person
from edgeface.site import people


def upload_csv(client, text):
    return client.post_form("/people/import", files=(io.BytesIO(text.encode()), "people.csv"))["redirect_url"]


def get_fingerprint(client, url):
    match = re.search(r'name="fingerprint" value="(\w+)"', client.get_html(url))
    return match and match[1]


def test_import_unknown_column_and_ambiguous_date_stop_until_resolved(site, client):
    groups.create_group(site, "Staff")
    url = upload_csv(client, "name,Crew,until\nA,Staff,01/02/2037\n")
    assert "Column “Crew”" in client.get_text(url) and not get_fingerprint(client, url)
    client.post_form(f"{url}/options", column_0="groups")
    error = client.get_text(url, "import-error")
    assert "Line 2" in error and "--" not in error
    client.post_form(f"{url}/options", column_0="groups", dates="dmy")
    assert "1 added" in client.get_text(url, "plan") and not people.count_people(site)
    upload_directory = Path(
        client.app.extensions["pending_imports"].get_import(url.rpartition("/")[2]).upload_directory.name
    )
    client.post_form(f"{url}/apply", fingerprint=get_fingerprint(client, url))
    person = people.get_person_by_name(site, "A")
    assert (person.groups, person.last_day) == (["Staff"], date(2037, 2, 1))
    assert not upload_directory.exists()


def test_import_change_needs_confirmation_and_current_plan(site, client):
    subject_id = create_person(site, "A", {"cards": ["7"]})
    url = upload_csv(client, "name,cards\nA,8\n")
    fingerprint = get_fingerprint(client, url)
    assert "1 changed" in client.post_form(f"{url}/apply", fingerprint=fingerprint)["question"]
    update_person(site, subject_id, {"cards": ["9"]})
    client.post_form(f"{url}/apply", fingerprint=fingerprint, confirmed="yes")
    assert people.get_person(site, subject_id).cards == ["9"]
    client.post_form(f"{url}/apply", fingerprint=get_fingerprint(client, url), confirmed="yes")
    assert people.get_person(site, subject_id).cards == ["8"]


def test_import_removed_person_is_skipped_until_readmitted(site, client):
    remove_person(site, create_person(site, "A"))
    url = upload_csv(client, "name,cards\nA,8\n")
    assert "A Skip" in client.get_text(url, "plan") and not get_fingerprint(client, url)
    client.post_form(f"{url}/options", readmit="yes")
    assert "1 added" in client.get_text(url, "plan")
    client.post_form(f"{url}/cancel")
    assert client.http.get(url).status_code == 404 and not people.count_people(site)


@pytest.mark.parametrize("filename", ["../outside.csv", "/outside.csv", "a/" * 20 + "deep.jpg", "x" * 300])
def test_import_invalid_file_name_is_refused(client, filename):
    assert "error" in client.post_form("/people/import", files=(io.BytesIO(b"name\nA\n"), filename))
