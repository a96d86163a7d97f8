import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import get_script_path, run_command
from tests.support.requirements import require_program

UNIT_DIRECTORY = Path(__file__).parents[2] / "systemd"
UNIT_TEXT = (UNIT_DIRECTORY / "edgeface.service").read_text()
UNIT_VALUES = dict(re.findall(r"^(\w+)=(.*)", UNIT_TEXT, re.MULTILINE))


def run_systemd_analyze(*arguments):
    return subprocess.run([require_program("systemd-analyze"), *arguments], capture_output=True, text=True)


@pytest.fixture(
    params=["", (UNIT_DIRECTORY / "only-door-devices.conf").read_text()], ids=["alone", "device list"]
)
def unit(tmp_path, request):
    path = tmp_path / "edgeface.service"
    path.write_text(
        UNIT_TEXT.replace("/opt/edgeface/current/bin/edgeface", get_script_path("edgeface")) + request.param
    )
    return path


def test_unit_passes_systemd_verify(unit):
    result = run_systemd_analyze("verify", "--recursive-errors=no", unit)
    assert (result.returncode, result.stderr) == (0, "")
    unit.write_text(unit.read_text().replace("WatchdogSec", "WatchdogSecs"))
    assert run_systemd_analyze("verify", "--recursive-errors=no", unit).returncode != 0


def test_unit_exposure_is_within_limit(unit):
    report = run_systemd_analyze("security", "--offline=true", unit).stdout
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= 3.0


def test_unit_has_watchdog_and_hides_no_device():
    expected = {
        "Type": "notify",
        "User": "edgeface",
        "LimitCORE": "0",
        "Restart": "always",
        "WatchdogSec": "5",
    }
    assert expected.items() <= UNIT_VALUES.items()
    assert not {"PrivateDevices", "ProtectClock", "ProcSubset", "MemoryDenyWriteExecute"} & UNIT_VALUES.keys()


def test_exec_stop_post_locks_with_generous_timeout(tmp_path):
    assert int(UNIT_VALUES["TimeoutStopSec"]) >= 30
    config_path = UNIT_DIRECTORY.parent / "deploy/edgeface.toml"
    arguments = shlex.split(
        UNIT_VALUES["ExecStopPost"].replace("/etc/edgeface/edgeface.toml", str(config_path))
    )[1:]
    run_command("edgeface", *arguments, "--pins", "mock", "--bench", tmp_path)
    assert re.findall(r" lock (\d)", (tmp_path / "history").read_text()) == ["0"]
