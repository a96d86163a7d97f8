"""The levels of the LEDs and the buzzer, as a function of time."""

from enum import Enum

STEP_SECONDS = 0.1
_OUTPUT_NAMES = ("green_led", "amber_led", "red_led", "buzzer")


class IndicatorPattern(Enum):
    """One string for each output, with one character a step: `#` is on. An empty string is transparent."""

    # States, which repeat.
    IDLE = (".", ".", ".", ".")
    UNLOCKED = ("#", ".", ".", ".")
    LOOK = (".", "#", ".", ".")
    TURN = (".", "##..", ".", ".")
    SECOND_FACTOR = ("##..", ".", ".", ".")
    LOCKDOWN = (".", ".", "#", ".")
    PAUSED = (".", ".", "#####.....", ".")
    FAULT = (".", ".", "#...................", ".")
    ALARM = ("", "", "##..", "#####.....")

    # Cues, which play once.
    KEY = ("", "", "", "#")
    ASK_TURN = ("", "", "", "#.#")
    ACCEPTED = ("", "", "", "####")
    DENIED = ("", "", "############", "#.#.#.......")


def compute_levels(
    states: list[IndicatorPattern], now: float, cue: IndicatorPattern | None, cue_started_at: float
) -> dict[str, bool]:
    """Return each output's level at `now`. Later `states` override earlier ones, and `cue` overrides all."""
    levels = {}
    for state in states:
        for name, steps in zip(_OUTPUT_NAMES, state.value, strict=True):
            if steps:
                levels[name] = steps[int(now / STEP_SECONDS) % len(steps)] == "#"
    if cue:
        index = max(0, int((now - cue_started_at) / STEP_SECONDS))  # A cue may start after `now` was read.
        for name, steps in zip(_OUTPUT_NAMES, cue.value, strict=True):
            if index < len(steps):
                levels[name] = steps[index] == "#"
    return levels
