"""The installer's commands: `doctor`, `wiring` and `aim`."""

import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from edgeface.commandline import JsonFlag, create_app, print_json, print_message
from edgeface.devices.pins import open_pins
from edgeface.errors import EdgefaceError
from edgeface.terminal.config import load_config
from edgeface.terminal.defaults import (
    CameraOption,
    ConfigOption,
    MockDirectoryOption,
    PinsOption,
    StateOption,
)
from edgeface.terminal.diagnostics.doctor import Level, run_checks
from edgeface.terminal.diagnostics.wiring import WiringTest
from edgeface.terminal.privileges import drop_privileges_to_owner, is_service_running

app = create_app()


@app.command("doctor")
def check_door(
    config_path: ConfigOption = None,
    state: StateOption = None,
    camera: CameraOption = None,
    pins: PinsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Check the camera, pins, clock, storage, models and optional parts. It never releases the lock."""
    config = load_config(config_path, state=state, camera=camera, pins=pins)
    drop_privileges_to_owner(config.state)
    fault_count = 0
    for check_name, finding in run_checks(config):
        fault_count += finding.level is Level.FAULT
        if as_json:
            print_json({"check": check_name, **asdict(finding)})
        else:
            fix = f"\n{'':21}Fix: {finding.fix}" if finding.fix else ""
            print_message(f"{finding.level:8}{check_name:13}{finding.text}{fix}")
    if fault_count:
        raise EdgefaceError(f"Found {fault_count} {'fault' if fault_count == 1 else 'faults'}.")


@app.command("wiring")
def check_wiring(
    config_path: ConfigOption = None,
    state: StateOption = None,
    pins: PinsOption = None,
    mock_directory: MockDirectoryOption = None,
) -> None:
    """Test each configured part in turn. It asks before it releases the lock or sounds the alarm."""
    config = load_config(config_path, state=state, pins=pins)
    _require_stopped_service()
    if sys.platform != "win32":  # Neither a dropped connection nor Ctrl-Z may leave the lock released.
        for signal_number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP):
            signal.signal(signal_number, lambda *_: sys.exit(1))
    with open_pins(config.pins, mock_directory) as opened_pins:
        test = WiringTest(config, opened_pins, print_message, lambda question: typer.confirm(question, None))
        failed_parts = test.run()
    if failed_parts:
        raise EdgefaceError(f"Fix the wiring of: {', '.join(failed_parts)}.")
    print_message("Every tested part works.")


@app.command("aim")
def show_camera_view(
    config_path: ConfigOption = None,
    camera: CameraOption = None,
    seconds: Annotated[float, typer.Option(min=0, help="Stop after this long, or at Ctrl-C.")] = 300,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the last frame as a JPEG.")] = None,
) -> None:
    """Show the camera's view in this terminal, with advice on aiming. Stand where a visitor would."""
    # Deferred, because `doctor` must start even if OpenCV does not load.
    from edgeface.terminal.diagnostics.aim import run_aiming_session

    config = load_config(config_path, camera=camera)
    _require_stopped_service()
    run_aiming_session(config, seconds, save)


def _require_stopped_service() -> None:
    if is_service_running():
        raise EdgefaceError("The service holds the camera and the pins. Run `sudo systemctl stop edgeface`.")
