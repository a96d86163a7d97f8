"""Event reasons. The audit log, the console and MQTT share these values."""

from enum import StrEnum
from typing import Self


class Reason(StrEnum):
    message: str

    def __new__(cls, value: str, message: str = "") -> Self:
        reason = str.__new__(cls, value)
        reason._value_ = value
        reason.message = message
        return reason

    # Denials
    UNKNOWN_FACE = "unknown_face", "The face matched nobody who may use this door."
    NOT_ACQUIRED = "not_acquired", "No image of the face was good enough to compare."
    NO_TURN = "no_turn", "The face matched, but the head did not turn."
    UNPROVEN = "unproven", "The face matched, but liveness was not established."
    ATTACK_SUSPECTED = "attack_suspected", "A liveness check found a photograph or a screen."
    STALE_FRAME = "stale_frame", "The frame was too old by the time it was recognized."
    GALLERY_CHANGED = "gallery_changed", "The people and rules were replaced during the attempt."
    UNKNOWN_CARD = "unknown_card", "The card belongs to nobody who may use this door."
    UNKNOWN_PIN = "unknown_pin", "The PIN belongs to nobody who may use this door."
    WRONG_METHOD = "wrong_method", "This door does not open by that method."
    SECOND_FACTOR_MISSING = "second_factor_missing", "This door needs a face and a card or PIN, and got one."
    FACTORS_DIFFER = "factors_differ", "The face and the card or PIN belong to different people."
    LOCKED_OUT = "locked_out", "That method is paused after repeated failures."
    LOCKDOWN = "lockdown", "The door is in lockdown."
    SUSPENDED = "suspended", "The person is suspended."
    NOT_YET_VALID = "not_yet_valid", "The person's access has not started."
    EXPIRED = "expired", "The person's access has ended."
    ALREADY_USED = "already_used", "The guest's single entry has been used."
    OUTSIDE_SCHEDULE = "outside_schedule", "It is outside the person's hours."
    HOLIDAY = "holiday", "The person's hours do not apply on a holiday."
    CLOCK_UNTRUSTED = "clock_untrusted", "The door does not know the time, so time-limited access is refused."
    NO_CARD = "no_card", "The person has no card number that the access panel's format can carry."
    PANEL_DENIED = "panel_denied", "The access panel refused the card number."
    PANEL_OFFLINE = "panel_offline", "The access panel is not connected."

    # Alarms
    FORCED_OPEN = "forced_open", "The door was opened while it was locked."
    HELD_OPEN = "held_open", "The door was left open too long."
    TAMPER = "tamper", "The terminal's case was opened."
    FIRE = "fire", "The fire alarm is on, and the lock is released."
    DURESS = "duress", "A duress PIN was typed."

    # Faults
    CAMERA_FAULT = "camera_fault", "The camera delivers no frames."
    RECOGNIZER_FAULT = "recognizer_fault", "Face recognition has stopped."
    READER_FAULT = "reader_fault", "The card reader sent something unreadable."
    READER_MISSING = (
        "reader_missing",
        "The door's mode needs a card reader or keypad, and none is configured.",
    )
    CAMERA_MISSING = "camera_missing", "The door's mode needs a camera, and none is configured."
    OSDP_FAULT = "osdp_fault", "The OSDP link is down."
    FEEDBACK_FAULT = "feedback_fault", "The screen, the speaker or the lamp failed."
    STORAGE_FAULT = "storage_fault", "The door cannot write to its disk."
    LOG_DAMAGED = "log_damaged", "The audit log was damaged, and a new one was begun."
    EVENT_DAMAGED = "event_damaged", "One event in the door's log was altered or damaged."
    EVENTS_MISSING = "events_missing", "The door's log has a gap: events were deleted or lost."
    EVENTS_DROPPED = "events_dropped", "Events expired or overflowed before they were collected."
    LOG_REPLACED = "log_replaced", "The door's log was replaced, cut short or rolled back."
    PAIRING_DAMAGED = "pairing_damaged", "The door's key or pairing was damaged. Pair it again."
    EVENTS_LOST = "events_lost", "Some events could not be kept."
    BUNDLE_FAULT = "bundle_fault", "The door cannot read its people and rules."
    MODEL_REFUSED = "model_refused", "The door could not install an optional model."
    NETWORK_FAULT = "network_fault", "A network service of the door is unavailable."

    # Notices
    STARTED = "started", "The terminal started."
    STOPPED = "stopped", "The terminal stopped."
    CLEARED = "cleared", "An alarm or a fault has ended."
    FIRST_FACTOR = "first_factor", "The first of two factors was accepted."
    BELL = "bell", "The doorbell was pressed."
    SENT_TO_PANEL = "sent_to_panel", "The person's card number was sent to the access panel."
    SETTINGS_RESTORED = "settings_restored", "The door was given the settings of the door that it replaces."
    LOCKOUT_BEGAN = "lockout_began", "A method was paused after repeated failures."
    LOCKDOWN_BEGAN = "lockdown_began", "Lockdown began."
    LOCKDOWN_ENDED = "lockdown_ended", "Lockdown ended."
    UNLOCKED_HOURS_BEGAN = "unlocked_hours_began", "The door stands unlocked, by its schedule."
    UNLOCKED_HOURS_ENDED = "unlocked_hours_ended", "The door no longer stands unlocked."
    TOO_DARK = "too_dark", "The scene is too dark to find a face in."
    CLOCK_SET = "clock_set", "The door learned the time."
    CLOCK_JUMPED = "clock_jumped", "The system clock jumped."
    BUNDLE_INSTALLED = "bundle_installed", "New people and rules are in force."
    BUNDLE_REFUSED = "bundle_refused", "New people and rules were refused, and the old ones kept."
    PAIRED = "paired", "The door was paired with a site."
    PAIRING_REFUSED = "pairing_refused", "An attempt to pair was refused."
    UNPAIRED = "unpaired", "The door was removed from its site."
    SNAPSHOT_TAKEN = "snapshot_taken", "The operator looked through the door's camera."
    RETAINED_IGNORED = "retained_ignored", "A retained MQTT command was ignored."


def describe_reason(reason: str | None) -> str:
    """Return the message for a logged `reason`, or the value itself if it is from a newer version."""
    try:
        return Reason(reason).message if reason else ""
    except ValueError:
        return str(reason)
