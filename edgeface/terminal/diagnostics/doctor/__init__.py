"""Checks a door's installation, and gives the fix for each fault."""

import sqlite3
from collections.abc import Iterator, Mapping

from edgeface.errors import EdgefaceError
from edgeface.terminal.config import Config
from edgeface.terminal.diagnostics.doctor import board, feedback, state
from edgeface.terminal.diagnostics.doctor.findings import Check, Finding, Level

__all__ = ["Level", "run_checks"]

_CHECKS: dict[str, Check] = {
    "power": board.check_power,
    "clock": board.check_clock,
    "settings": state.check_settings,
    "permissions": state.check_permissions,
    "storage": state.check_storage,
    "people": state.check_people,
    "inputs": state.check_inputs,
    "models": state.check_models,
    "liveness": state.check_liveness,
    "screen": feedback.check_screen,
    "voice": feedback.check_voice,
    "lamp": feedback.check_lamp,
    "pins": board.check_pins,
    "osdp": board.check_osdp,
}


def run_checks(config: Config) -> Iterator[tuple[str, Finding]]:
    """Yield each finding with the name of its check, as soon as it is known."""
    library_results = list(iter_findings({"libraries": board.check_libraries}, config))
    yield from library_results
    yield from iter_findings(_CHECKS, config)
    if all(finding.level is Level.OK for _, finding in library_results):
        # Imported only now, because a library built for another processor would kill this process.
        from edgeface.terminal.diagnostics.doctor import camera

        yield from iter_findings({"camera": camera.check_camera, "speed": camera.measure_latency}, config)


def iter_findings(checks: Mapping[str, Check], config: Config) -> Iterator[tuple[str, Finding]]:
    """Run `checks`. An expected exception becomes a fault, and the remaining checks still run."""
    for name, check in checks.items():
        try:
            for finding in check(config):
                yield name, finding
        except EdgefaceError as error:  # Its message includes the fix.
            yield name, Finding(Level.FAULT, str(error))
        except PermissionError as error:
            yield name, Finding(Level.FAULT, f"Permission denied: {error.filename}.", "Use sudo.")
        except (OSError, sqlite3.Error) as error:
            yield name, Finding(Level.FAULT, str(error), "Look for SD card errors in `journalctl -k`.")
