import re
import shlex
import subprocess
from pathlib import Path

from typer.testing import CliRunner

from edgeface.management.cli import app as cli_app
from edgeface.protocol.messages import PORT as DOOR_PORT
from tests.support.requirements import require_program
from tools.harness.terminal import get_script_path

UNIT_TEXT = (Path(__file__).parents[3] / "systemd" / "edgeface-serve.service").read_text()


def test_unit_passes_systemd_verify_and_is_sandboxed(tmp_path):
    program, *arguments = shlex.split(re.search(r"^ExecStart=(.*)", UNIT_TEXT, re.MULTILINE)[1])
    assert CliRunner().invoke(cli_app, [*arguments, "--help"]).exit_code == 0
    assert f":{DOOR_PORT}" not in UNIT_TEXT
    path = tmp_path / "edgeface-serve.service"
    path.write_text(UNIT_TEXT.replace(program, get_script_path("edgeface-enroll")))
    for flags in (["verify", "--recursive-errors=no"], ["security", "--offline=true", "--threshold=20"]):
        subprocess.run([require_program("systemd-analyze"), *flags, path], check=True, capture_output=True)
