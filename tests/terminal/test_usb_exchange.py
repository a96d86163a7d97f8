from edgeface.management.sync.pairing import add_door_via_usb
from edgeface.management.sync.usb import sync_via_usb
from edgeface.protocol.audit_log import AuditLog
from edgeface.protocol.usb import get_exchange_directory
from edgeface.terminal.storage.state import DoorState
from edgeface.terminal.sync.usb import create_usb_pairing_code, exchange_via_usb
from tools.harness.sites import add_people, create_synthetic_site


def test_exchange_with_corrupt_optional_model_still_installs_bundle(tmp_path):
    state, usb_directory = DoorState(tmp_path / "state"), tmp_path / "drive"
    usb_directory.mkdir()
    with create_synthetic_site(tmp_path / "site") as site:
        add_people(site, ["Ann"])
        add_door_via_usb(site, "shed", usb_directory, str(create_usb_pairing_code(state, usb_directory, 600)))
        sync_via_usb(site, usb_directory)
    (get_exchange_directory(usb_directory) / "minifasnet-v2.onnx").write_bytes(b"corrupt")
    result = exchange_via_usb(state, usb_directory)
    assert (result.subject_count, result.refusal) == (1, None)
    assert "model_refused" in [event.reason for event in AuditLog(state.audit_path).iter_events()]
