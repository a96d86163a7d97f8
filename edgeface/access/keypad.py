"""Assembles keys into a PIN: digits, then # to submit or * to clear."""

from math import inf

from edgeface.access.credentials import MAX_PIN_LENGTH

KEY_TIMEOUT_SECONDS = 10.0


class Keypad:
    def __init__(self) -> None:
        self._digits = ""
        self._last_key_at = -inf

    def press_key(self, key: str, now: float) -> str | None:
        """Return the PIN that `key` completes, or None."""
        digits = self._digits if now - self._last_key_at < KEY_TIMEOUT_SECONDS else ""
        # One excess digit is kept, so that a longer entry cannot match the PIN that is its prefix.
        self._digits = "" if key in "*#" else (digits + key)[: MAX_PIN_LENGTH + 1]
        self._last_key_at = now
        return digits if key == "#" and digits else None
