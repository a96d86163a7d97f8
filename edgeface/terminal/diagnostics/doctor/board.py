"""Checks of the board: libraries, power, clock, pins and the OSDP line."""

import os
import platform
import signal
import subprocess
import sys
import time
from pathlib import Path

from edgeface.devices.pins import open_pins
from edgeface.terminal.clock import is_system_clock_synchronized
from edgeface.terminal.config import Config
from edgeface.terminal.diagnostics.doctor.findings import Finding, Findings, Level
from edgeface.terminal.privileges import is_service_running

SYSFS = Path("/sys")
LIBRARIES = "cv2, onnxruntime"


def check_libraries(_config: Config) -> Findings:
    # In a child process, because a build for another processor raises SIGILL, which Python cannot catch.
    command = [sys.executable, "-P", "-c", f"import {LIBRARIES}"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if result.returncode == 0:
        environment = f"Python {platform.python_version()} on {platform.machine()}"
        yield Finding(Level.OK, f"OpenCV and onnxruntime load in {environment}.")
        return
    is_killed = result.returncode < 0
    cause = signal.strsignal(-result.returncode) if is_killed else result.stderr.strip().split("\n")[-1]
    yield Finding(
        Level.FAULT, f"OpenCV or onnxruntime does not load: {cause}", "Run deploy/install.sh again."
    )


def check_power(_config: Config) -> Findings:
    for alarm in _read_attributes("class/hwmon/*/in0_lcrit_alarm"):
        if alarm == "1":
            yield Finding(
                Level.FAULT,
                "The supply voltage is too low.",
                "Use the Pi's own supply, and another for the lock.",
            )
        else:
            yield Finding(Level.OK, "The supply voltage is high enough.")


def check_clock(config: Config) -> Findings:
    reading = f"The clock reads {time.strftime('%Y-%m-%d %H:%M %Z')}"
    if is_system_clock_synchronized():
        yield Finding(Level.OK, f"{reading}, set from the network or a real-time clock.")
    elif config.door.clock == "trusted":
        yield Finding(
            Level.NOTE, f'{reading}, and clock = "trusted".', "If the time is wrong, check its battery."
        )
    else:
        yield Finding(
            Level.NOTE,
            f"{reading}, with no time source. After a reboot, people with hours or dates are denied "
            "until the next sync.",
            "Let the door reach a time server, or fit a real-time clock.",
        )


def check_pins(config: Config) -> Findings:
    if config.pins.driver == "mock":
        yield Finding(
            Level.NOTE, "The pins are mocked: no lock is driven.", 'For a real door, set driver = "gpio".'
        )
        return
    if "Y" in _read_attributes(f"module/{_get_header_driver()}/parameters/persist_gpio_outputs"):
        yield Finding(
            Level.FAULT,
            "An output keeps its level when its process dies, which could leave the lock released.",
            "Add dtparam=strict_gpiod to /boot/firmware/config.txt, and reboot.",
        )
    if "inactive" in _read_attributes("class/watchdog/watchdog0/state"):
        yield Finding(
            Level.NOTE,
            "The hardware watchdog is off, so nothing restarts the board if its kernel hangs.",
            "Set RuntimeWatchdogSec=1min in /etc/systemd/system.conf, and reboot.",
        )
    if is_service_running():
        yield Finding(Level.OK, "The running service holds the pins.")
        return
    with open_pins(config.pins) as pins:
        switch_states = pins.read_switches()
    yield Finding(Level.OK, f"All {len(config.pins.get_wired_pins())} wired pins can be claimed.")
    for name in filter(switch_states.get, switch_states):
        yield Finding(Level.NOTE, f"{name} is active.", "If it should be at rest, run `edgeface wiring`.")


def check_osdp(config: Config) -> Findings:
    if not (settings := config.osdp):
        return
    if not settings.secure_channel:
        yield Finding(
            Level.NOTE,
            "The secure channel is off, so whoever reaches the line can read and forge card numbers.",
            "Set key under [osdp], and remove secure_channel = false.",
        )
    if is_service_running():
        if os.access(settings.port, os.R_OK | os.W_OK):
            yield Finding(Level.OK, f"The running service holds {settings.port}.")
        else:
            yield Finding(
                Level.FAULT, f"Cannot open {settings.port}.", "Check the adapter and the group dialout."
            )
        return
    from edgeface.devices.osdp.probe import probe_link  # Loads a native library that few doors need.

    with probe_link(settings, config.state, config.pins.wiegand_format) as fault:
        yield (
            Finding(Level.FAULT, fault) if fault else Finding(Level.OK, f"The link on {settings.port} is up.")
        )


def _get_header_driver() -> str:
    """Return the module that drives the header. A kernel has both, and strict_gpiod sets only this one."""
    if compatible := _read_attributes("firmware/devicetree/base/compatible"):
        is_pi_5 = "bcm2712" in compatible[0]
    else:
        is_pi_5 = (SYSFS / "module/pinctrl_rp1").exists()
    return "pinctrl_rp1" if is_pi_5 else "pinctrl_bcm2835"


def _read_attributes(pattern: str) -> list[str]:
    return [path.read_text(encoding="ascii").strip() for path in SYSFS.glob(pattern)]
