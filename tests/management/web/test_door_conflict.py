"""A restored site whose door holds newer rules, against a real terminal."""

import shutil

from edgeface.management.services.doors import pair_door, sync_now
from edgeface.management.services.people import create_person, update_person
from edgeface.management.sync.reconcile import ReconcileLoop
from tests.support.waiting import wait_until
from tools.harness.terminal import Terminal


def test_door_page_conflict_is_explained_and_overwrite_resolves_it(site, client, tmp_path, monkeypatch):
    subject_id = create_person(site, "Member 01", {"cards": ["7"]})
    with Terminal(tmp_path / "door") as door:
        door_id = pair_door(site, "Front", door.address, door.create_code()).door.id
        list(sync_now(site))
        old_directory = shutil.copytree(site.directory, tmp_path / "old")
        update_person(site, subject_id, {"suspended": True})
        list(sync_now(site))

        client.reset_state(old_directory)
        url = f"/doors/{door_id}"
        with ReconcileLoop(old_directory) as loop:
            monkeypatch.setitem(client.app.extensions, "reconcile_loop", loop)
            wait_until(lambda: "Overwrite its rules" in client.get_text(url, "status"))
            text = client.get_text(url, "status")
            assert "Member 01" in text and "--" not in text
            assert "Front: holds newer rules" in client.get_text("/people", "delayed")
            assert door.door_state.load_bundle().rules.subjects[0].suspended
            client.post_form(f"{url}/overwrite")
            wait_until(lambda: "Up to date" in client.get_text(url, "status"))
        assert not door.door_state.load_bundle().rules.subjects[0].suspended
