"""The one table of text that the screen shows and the voice speaks."""

from enum import StrEnum, auto


class Message(StrEnum):
    """Each value is a key under `[prompts]` and the stem of a WAV file."""

    COME_CLOSER = auto()
    STEP_BACK = auto()
    LOOK = auto()
    TURN = auto()
    TOO_DARK = auto()
    SHOW_CARD = auto()
    ENTER_PIN = auto()
    CARD_OR_PIN = auto()
    GRANTED = auto()
    DENIED = auto()
    TRY_AGAIN = auto()
    UNLOCKED = auto()
    LOCKDOWN = auto()
    UNAVAILABLE = auto()
    BELL = auto()
    ENROLLING = auto()
    ENROLLED = auto()


DEFAULT_TEXTS = {
    Message.COME_CLOSER: "Come closer",
    Message.STEP_BACK: "Step back",
    Message.LOOK: "Look at the camera",
    Message.TURN: "Turn your head",
    Message.TOO_DARK: "Too dark to see you",
    Message.SHOW_CARD: "Show your card",
    Message.ENTER_PIN: "Enter your PIN",
    Message.CARD_OR_PIN: "Use your card or PIN",
    Message.GRANTED: "Welcome",
    Message.DENIED: "Access denied",
    Message.TRY_AGAIN: "Try again shortly",
    Message.UNLOCKED: "The door is unlocked",
    Message.LOCKDOWN: "No entry",
    Message.UNAVAILABLE: "Camera out of service",
    Message.BELL: "Please wait",
    Message.ENROLLING: "Taking your picture",
    Message.ENROLLED: "All done",
}
