import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from edgeface.management.services.doors import move_door
from edgeface.management.sync.network import sync_doors
from edgeface.management.sync.status import fetch_statuses, list_stored_statuses
from edgeface.models import registry
from edgeface.site.database import Site
from edgeface.site.erasure import remove_people
from edgeface.site.faces import load_references
from edgeface.site.people import get_person_by_name
from edgeface.storage.files import get_draft_path
from tests.support.api_door import (
    corrupt_byte,
    find_files_containing,
    get_subject_names,
    list_collected,
    sync_all,
)
from tests.support.commands import parse_json_lines
from tools.harness.sites import add_people, create_synthetic_site


def test_sync_sends_bundle_only_on_change_and_time_always(site, door):
    assert get_subject_names(door.in_force) == {"Ann", "Bob", "Cyd"}
    before = time.time()
    assert sync_all(site)["front"].people is None
    assert before <= door.offered_time <= time.time()
    add_people(site, ["Dee"])
    assert not list_stored_statuses(site)[0].up_to_date
    assert sync_all(site)["front"].people == 4
    assert list_stored_statuses(site)[0].up_to_date


def test_sync_removal_from_300_keeps_other_references_aligned(site, door):
    ids = add_people(site, [f"Person {number:03}" for number in range(300)])
    sync_all(site)
    references = dict(zip(*load_references(site), strict=True))
    remove_people(site, [ids[0], ids[-1]])
    sync_all(site)
    with door.pause_server():
        bundle = door.state.load_bundle()
    names = {subject.id: subject.name for subject in bundle.rules.subjects}
    for number, subject_id in enumerate(ids[1:-1], 1):
        assert names[bundle.gallery.search(references[subject_id])[0].subject_id] == f"Person {number:03}"
    for trace in (b"Person 000", b"Person 299", references[ids[0]].tobytes(), references[ids[-1]].tobytes()):
        assert not find_files_containing(door.state.directory, trace)


def test_status_offline_door_lists_removal_until_confirmed(site, door, new_door, enroll):
    back = new_door()
    back.pair(site, "back")
    sync_all(site)
    remove_people(site, [get_person_by_name(site, "Bob").id])
    with back.pause_server():
        failed = enroll("sync", ok=False)
        assert "front: 2 people sent" in failed.stdout
        assert "back: failed" in failed.stderr
        assert "back: UNDELIVERED: Bob is not yet removed" in enroll("status").stdout
    listed = parse_json_lines(enroll("status", "--json"))
    assert [(each["door"], each["up_to_date"], each["unconfirmed_removals"]) for each in listed] == [
        ("back", False, 1),
        ("front", True, 0),
    ]
    sync_all(site)
    assert [each.unconfirmed_removals for each in list_stored_statuses(site)] == [0, 0]


def test_sync_unresponsive_door_delays_no_other(site, door, new_door):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        move_door(site, new_door().pair(site, "attic").id, f"127.0.0.1:{listener.getsockname()[1]}")
        results = sync_doors(site)
        assert next(results).door == "front"
    assert next(results).error


@pytest.mark.parametrize("copies", [["bundle_path"], ["spare_path"], ["bundle_path", "spare_path"]])
def test_sync_repairs_damaged_gallery(site, door, copies):
    for copy in copies:
        corrupt_byte(getattr(door.state, copy), -1)
    assert "damaged" in fetch_statuses(site)[0].problem
    assert sync_all(site)["front"].people == 3
    assert fetch_statuses(site)[0].up_to_date
    assert door.state.has_matching_copies()


def test_concurrent_syncs_succeed_and_collect_each_event_once(site, door):
    def run_sync(_):
        with Site.open(site.directory) as thread_site:
            return sync_all(thread_site)["front"].error

    door.append_notices(*range(6000))
    add_people(site, ["Dee"])
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run_sync, range(3))) == [None] * 3
    assert list_collected(site) == [*map(str, range(6000))]
    assert "Dee" in get_subject_names(door.in_force)


def test_sync_sends_missing_models(tmp_path, new_door, models):
    with create_synthetic_site(tmp_path / "site", "lbp+sface") as site:
        door = new_door()
        door.pair(site)
        assert "is missing or damaged" in sync_all(site)["front"].error
        site.models_directory.symlink_to(models)
        assert sync_all(site)["front"].error is None
        assert registry.load_pipeline(
            site.pipeline_config, door.state.models_directory
        ).extractor_id == site.get_setting("extractor_id")

        corrupt_byte(registry.get_published_path("yunet", door.state.models_directory), 100)
        assert sync_all(site)["front"].error is None
        assert not registry.find_missing_models(site.pipeline_config.networks, door.state.models_directory)


@pytest.mark.usefixtures("passive_classifier")
def test_sync_sends_passive_classifier_that_status_names_as_missing(site, door, models, enroll):
    assert "front: It lacks the models minifasnet" in enroll("status").stdout
    site.models_directory.symlink_to(models)
    assert sync_all(site)["front"].error is None
    assert fetch_statuses(site)[0].missing_models == ()


@pytest.mark.usefixtures("passive_classifier")
def test_first_bundle_waits_for_passive_classifier(site, new_door, models):
    door = new_door()
    door.pair(site)
    site.models_directory.symlink_to(models)
    published_path = registry.get_published_path("minifasnet-v2", door.state.models_directory)
    get_draft_path(published_path).mkdir(parents=True)  # Makes the installation fail.
    assert "could not prepare minifasnet" in sync_all(site)["front"].error
    assert door.in_force is None
