"""Imported cards, a guest PIN and a removal, on a real terminal process."""

from edgeface.access.reasons import Reason
from tests.support.sites import create_lbp_site, invoke_enroll
from tools.harness.sites import pair_terminal
from tools.harness.terminal import Terminal


def test_imported_card_and_guest_pin_open_door_until_revoked_or_used(tmp_path):
    path = tmp_path / "staff.csv"
    path.write_text("Name,Groups,Facility code,Card number\nAnn,Staff,35,20508\nBob,,35,20509\n")
    with create_lbp_site(tmp_path / "site") as site, Terminal(tmp_path / "door") as door:
        pair_terminal(site, "front", door)
        invoke_enroll(site.directory, "import", path)
        invoke_enroll(site.directory, "group", "allow", "Staff", "front")
        guest_arguments = ["guest", "add", "Courier", "--until", "1h", "--single-use", "--group", "Staff"]
        pin = invoke_enroll(site.directory, *guest_arguments).stdout.split()[-1]
        invoke_enroll(site.directory, "sync")

        door.send("card 35:20509")
        door.wait_for(event="denied", reason=Reason.UNKNOWN_CARD)
        door.send("card 35:20508")
        door.wait_for(event="granted", name="Ann")
        door.send(f"keys {pin}#")
        door.wait_for(event="granted", name="Courier")
        door.send(f"keys {pin}#")
        door.wait_for(event="denied", reason=Reason.ALREADY_USED)

        assert "In force on front" in invoke_enroll(site.directory, "remove", "Ann", "--yes").stderr
        assert "skip Ann" in invoke_enroll(site.directory, "import", path).stdout
        invoke_enroll(site.directory, "sync")
        door.send("card 35:20508")
        door.wait_for(event="denied", reason=Reason.UNKNOWN_CARD)
