import shutil
import socket
import time

from edgeface.access.events import Event, Kind
from edgeface.management.services import doors
from edgeface.management.sync.reconcile import ReconcileLoop
from edgeface.management.sync.status import DeliveryState
from edgeface.site.database import Site
from edgeface.site.doors import get_door_by_name
from edgeface.site.erasure import remove_people
from edgeface.site.people import get_person_by_name, set_suspended
from tests.support.api_door import corrupt_byte, get_subject_names, list_collected, sync_all
from tests.support.commands import run_enroll
from tests.support.waiting import wait_until
from tools.harness.sites import add_people


class RecordingListener:
    def __init__(self, failure_count=0):
        self.reasons, self.statuses, self._failure_count = [], [], failure_count

    def handle_events(self, site, events):
        self._failure_count -= 1
        if self._failure_count >= 0:
            raise OSError("The queue is full.")
        self.reasons += [site_event.event.reason or site_event.event.detail for site_event in events]

    def handle_statuses(self, site, statuses):
        self.statuses = statuses


def wait_for_state(loop, site, state, name="front"):
    def find_status():
        statuses = loop.list_statuses(site)
        return next(
            (s for s in statuses if (s.door.name, s.state) == (name, state) and s.reachable is not None), None
        )

    return wait_until(find_status)


def test_loop_delivers_change_made_by_another_process(site, door, loop):
    wait_for_state(loop, site, DeliveryState.CURRENT)
    run_enroll(site.directory, "remove", "Bob", "--yes", "--no-sync")
    wait_until(lambda: get_subject_names(door.in_force) == {"Ann", "Cyd"})
    assert wait_for_state(loop, site, DeliveryState.CURRENT).restrictions == ()


def test_loop_follows_doors_paired_and_removed_while_running(site, loop, new_door):
    door = new_door()
    door_id = door.pair(site).id
    wait_until(lambda: get_subject_names(door.in_force))
    doors.remove_door(site, door_id)
    assert loop.list_statuses(site) == []


def test_loop_delivers_lockdown_and_its_end_to_returning_door(site, door, loop):
    for enabled, kind in ((True, "lockdown"), (False, "lockdown_end")):
        with door.pause_server():
            assert doors.set_door_lockdown(site, None, enabled)[0].error
            status = wait_for_state(loop, site, DeliveryState.OFFLINE)
            assert (status.lockdown, status.lockdown_confirmed) == (enabled, False)
            assert [restriction.kind for restriction in status.restrictions] == [kind]
        assert wait_for_state(loop, site, DeliveryState.CURRENT).lockdown_confirmed
        assert door.in_force.rules.lockdown == enabled


def test_loop_unresponsive_door_delays_no_other(site, door, new_door):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        doors.move_door(site, new_door().pair(site, "attic").id, f"127.0.0.1:{listener.getsockname()[1]}")
        with ReconcileLoop(site.directory) as loop:
            add_people(site, ["Dee"])
            wait_for_state(loop, site, DeliveryState.CURRENT)
            assert not loop.list_statuses(site)[0].up_to_date
            listener.close()


def test_loop_listener_receives_each_event_once_across_restart_and_failure(site, door):
    door.append_notices("old")
    sync_all(site)
    listener = RecordingListener(failure_count=1)
    with ReconcileLoop(site.directory, listener):
        door.log.append([Event(Kind.ALARM, time.time(), reason="duress")])
        wait_until(lambda: listener.reasons)
    door.append_notices("collected by a command")
    sync_all(site)
    with ReconcileLoop(site.directory, listener):
        wait_until(lambda: len(listener.reasons) > 1)
    assert listener.reasons == ["duress", "collected by a command"]


def test_loop_listener_learns_of_offline_door_and_undelivered_restriction(site, door):
    listener = RecordingListener()
    with door.pause_server(), ReconcileLoop(site.directory, listener):
        remove_people(site, [get_person_by_name(site, "Bob").id])
        (status,) = wait_until(
            lambda: [s for s in listener.statuses if s.restrictions and s.unreachable_since]
        )
    assert status.restrictions[0].description == "Bob is not yet removed"
    assert status.undelivered_since <= time.time()


def test_loop_in_conflict_delivers_restriction_and_waits_for_overwrite(tmp_path, site, door):
    with Site.open(shutil.copytree(site.directory, tmp_path / "copy")) as copy:
        set_suspended(site, get_person_by_name(site, "Bob").id, True)
        sync_all(site)
        with ReconcileLoop(copy.directory) as loop:
            assert "Bob is suspended" in wait_for_state(loop, copy, DeliveryState.CONFLICT).problem
            remove_people(copy, [get_person_by_name(copy, "Ann").id])
            wait_until(lambda: get_subject_names(door.in_force) == {"Bob", "Cyd"})
            assert any(subject.suspended for subject in door.in_force.rules.subjects)
            doors.sync_now(copy, overwrite=True)
            assert wait_for_state(loop, copy, DeliveryState.CURRENT).problem is None


def test_loop_repairs_damaged_gallery(site, door, loop):
    wait_for_state(loop, site, DeliveryState.CURRENT)
    corrupt_byte(door.state.bundle_path, -1)
    wait_until(door.state.has_matching_copies)


def test_two_loops_settle_without_resending(site, door, loop):
    with ReconcileLoop(site.directory) as second_loop:
        add_people(site, ["Dee"])
        wait_for_state(second_loop, site, DeliveryState.CURRENT)
        for count in range(1, 4):
            door.append_notices(count)
            wait_until(lambda count=count: len(list_collected(site)) == count)
    assert get_door_by_name(site, "front").sent_serial <= 5
