from edgeface.access.rules import Subject
from edgeface.terminal.storage.overrides import UsedEntries
from edgeface.terminal.storage.state import DoorState

GUEST = Subject("guest", "G", single_use=True)
SUBJECTS = [GUEST, Subject("member", "M")]


def test_used_entries_damaged_file_marks_current_guests_used(tmp_path):
    state = DoorState(tmp_path)
    assert UsedEntries(state).list_keys(SUBJECTS) == []
    state.used_entries_path.write_bytes(b"\0damage")
    assert UsedEntries(state).list_keys(SUBJECTS) == [GUEST.use_key]
    assert UsedEntries(state).list_keys([Subject("later", "L", single_use=True)]) == [GUEST.use_key]


def test_used_entries_cancelled_use_is_removed_from_file(tmp_path):
    used_entries = UsedEntries(DoorState(tmp_path))
    assert all(used_entries.set_used(*change) for change in (("a", True), ("b", True), ("a", False)))
    assert UsedEntries(DoorState(tmp_path)).list_keys(SUBJECTS) == ["b"]
