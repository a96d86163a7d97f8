"""Runs in the terminal's processes: accelerates the clocks, mocks the framebuffer and traces grants.

Each grant is appended to the file `grants` before the lock is released, with the input that caused it.
"""

import json
import mmap
import os
import queue  # noqa: F401  Imported before the patch, these modules keep the real clock for their timeouts.
import subprocess  # noqa: F401
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import serial  # noqa: F401

SOAK_DIRECTORY = Path(os.environ["SOAK_DIRECTORY"])
with (SOAK_DIRECTORY / "shared-values").open("r+b") as file:
    SHARED_VALUES = memoryview(mmap.mmap(file.fileno(), 0)).cast("d")
SPEED, WALL_OFFSET, FRAME_COUNT = range(3)

real_monotonic = time.monotonic
time.monotonic = lambda: real_monotonic() * SHARED_VALUES[SPEED]
time.time = lambda: time.monotonic() + SHARED_VALUES[WALL_OFFSET]


def trace_grants() -> None:
    from edgeface.access.admission import Claim
    from edgeface.access.credentials import format_card, hash_pin
    from edgeface.access.state_machine import Signal
    from edgeface.terminal.runtime import loop
    from edgeface.terminal.runtime.controller import Controller

    handle_claim, apply_signal = Controller._handle_claim, Controller._apply_signal
    pins_by_hash: dict[object, str] = {}
    current_claims: list[Claim] = []

    def hash_and_record_pin(pin: str, salt: str) -> str:
        pins_by_hash[pin_hash := hash_pin(pin, salt)] = pin
        return pin_hash

    def describe_input(claim: Any) -> str:
        if claim.method == "face":
            return str(claim.detail).partition(";")[0]
        return (
            f"card {format_card(claim.key)}" if claim.method == "card" else f"keys {pins_by_hash[claim.key]}#"
        )

    def record_and_handle_claim(controller: Controller, claim: Claim) -> Any:
        current_claims.append(claim)
        try:
            return handle_claim(controller, claim)
        finally:
            current_claims.pop()

    def trace_and_apply_signal(controller: Controller, signal: Signal) -> None:
        if signal in (Signal.GRANT, Signal.EXIT):
            cause, name = "exit_button on" if signal is Signal.EXIT else "no input", None
            for claim in current_claims:
                cause = describe_input(claim)
                name = controller.roster.subject_index.by_id[claim.subject_id or ""].name
            with (SOAK_DIRECTORY / "grants").open("a") as trace:
                print(json.dumps([round(time.monotonic(), 6), cause, name]), file=trace)
        apply_signal(controller, signal)

    loop.hash_pin = hash_and_record_pin  # type: ignore[attr-defined]
    Controller._handle_claim = record_and_handle_claim  # type: ignore[method-assign, assignment]
    Controller._apply_signal = trace_and_apply_signal  # type: ignore[method-assign, assignment]


def trace_frames() -> None:
    """Count the frames, and put the clip number of each deciding frame in its outcome's detail."""
    from edgeface.biometrics.recognizer import Recognizer

    process_frame = Recognizer.process_frame

    def count_and_process_frame(recognizer: Recognizer, image: Any, captured_at: float) -> Any:
        SHARED_VALUES[FRAME_COUNT] += 1
        observation = process_frame(recognizer, image, captured_at)
        if observation.outcome is None:
            return observation
        clip_number = round(float(image[:4, :4].mean()) / 16)  # As `camera.encode_frame` marks it.
        detail = f"clip {clip_number}; {observation.outcome.detail}"
        return replace(observation, outcome=replace(observation.outcome, detail=detail))

    Recognizer.process_frame = count_and_process_frame  # type: ignore[method-assign, assignment]


if "run" in sys.orig_argv:
    from edgeface.devices import framebuffer

    framebuffer.ROOT_DIRECTORY = SOAK_DIRECTORY
    trace_grants()
if "edgeface.terminal.recognizer" in sys.orig_argv:
    trace_frames()
