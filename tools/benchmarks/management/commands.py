"""The `edgeface-enroll` command lines that are measured, in the order in which they run."""

import importlib
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import typer

from edgeface.management import cli
from tools.benchmarks.management import launcher
from tools.benchmarks.management.workspace import PASSWORD, Measurement, Workspace
from tools.harness.terminal import get_script_path

CASES = """
--help
--site {work}/new init --template lbp --time-zone UTC
web --no-browser
serve --listen 127.0.0.1:0 --keep-backups 0
settings
check
list
list --json
list {first_name}
show E7
export E7 {work}/export.zip
guest list
who
who --json
who --door 'Door 0'
who --person E7
group list
schedule list
holiday list
door-rules
door list
door settings 'Door 0'
door discover --interface 127.0.0.1 --seconds 0.1
status
sync 'Door 0'
events
events --person {first_name}
events --door 'Door 1' --kind alarm --since 60d --until 30d
events --csv {work}/events.csv
events --json
report attendance
alarms
changes
changes --person E7
label
tune
tune --report {work}/report.html
identify {inputs}/faces/1/0.jpg
evaluate {inputs}/faces --template lbp
backup {work}/site.backup
--site {work}/restored restore {work}/site.backup
unlock 'Door 0'
remove E8 --yes
suspend E9
lockdown
lockdown 'Door 0' --off
resume E9
remove E10 --yes --no-sync
add Newcomer {inputs}/faces/1 --group 'Group 1'
add Cardholder --no-face --group 'Group 1'
rename E11 Renamed
dates E11 --until 2040-01-01 --no-sync
access E11 'Group 1' --no-sync
consent E11 form
consent E11 --withdraw --no-sync
card add E11 2:1
card remove E11 2:1 --no-sync
pin set E11
pin remove E11 --no-sync
guest add Visitor --until 4h --group 'Group 1'
schedule set Nights 'daily 22:00-06:00'
schedule rename Nights Late
group add Cleaners
group allow Cleaners 'Door 1' --schedule Late
group join Cleaners E12
group leave Cleaners E12 --no-sync
group disallow Cleaners 'Door 1' --no-sync
group rename Cleaners Janitors
group remove 'Group 2' --no-sync
schedule remove Late
holiday add 2041-01-01 --no-sync
holiday remove 2041-01-01
door-rules 'Door 1' --mode card --no-sync
settings --time-zone Asia/Tokyo
label {event[unknown_face]} someone-else
tune --threshold 0.7 --apply --no-sync
tune --undo --no-sync
alarms acknowledge --all
user add Pat --role admin
user list
user password Pat
user role Pat viewer
user reset-totp Pat
user enable Pat
user remove Pat
token create Script --role viewer
token list
token enable Script
token revoke Script
alert add {webhook}
alert list
alert test 1
alert remove 1
sync 'Door 1' --usb {work}/usb
door move 'Door 1' {closed_address}
door remove 'Door 0' --yes
door add 'Door 0' {address} {code}
import {inputs}/members.xlsx --no-sync
import {inputs}/badges
settings --retention-days 72 --yes
events --limit 1
template lbp
import {inputs}/newcomers.csv
""".strip().splitlines()
_SERVER_COMMANDS = ("web", "serve")
_EXPECTED_FAILURES = ("lockdown",)  # The unreachable doors do not confirm.


def list_unmeasured_commands() -> list[str]:
    """Return the commands of the Typer application that no case runs."""

    def iter_paths(prefix: str, group: Any) -> Iterator[str]:
        for name, command in group.commands.items():
            is_group = hasattr(command, "commands")
            if not is_group or command.invoke_without_command:
                yield f"{prefix}{name}"
            if is_group:
                yield from iter_paths(f"{prefix}{name} ", command)

    modules = (importlib.import_module(f"{cli.__name__}.{name}") for name in cli.SUMMARIES_BY_MODULE)
    paths = [path for module in modules for path in iter_paths("", typer.main.get_group(module.app))]
    cases = [f"{case.split(maxsplit=2)[2] if case.startswith('--site') else case} " for case in CASES]
    return [path for path in paths if not any(case.startswith(f"{path} ") for case in cases)]


def measure_commands(workspace: Workspace, cases: Sequence[str]) -> Iterator[tuple[str, Measurement]]:
    """Run each case once. A server's time ends when it prints its URL."""
    environment = os.environ | {
        "EDGEFACE_SITE": str(workspace.site.directory),
        "EDGEFACE_PASSPHRASE": PASSWORD,
    }
    for case in cases:
        arguments = [workspace.expand_placeholders(word) for word in shlex.split(case)]
        mode = "--server" if arguments[0] in _SERVER_COMMANDS else "--command"
        process = subprocess.run(
            [sys.executable, "-IS", launcher.__file__, mode, get_script_path("edgeface-enroll"), *arguments],
            input="48151623\n" if arguments[0] == "pin" else f"{PASSWORD}\n",
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        )
        exit_status, *values = json.loads(process.stdout)
        if "Traceback" in process.stderr or bool(exit_status) != (case in _EXPECTED_FAILURES):
            raise SystemExit(f"`{case}` exited with status {exit_status}:\n{process.stderr[-2000:]}")
        yield case, Measurement(*values)
