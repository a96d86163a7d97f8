"""The pins that the wiring diagram assigns to parts that have no default."""

USUAL_INPUT_PINS = {
    "exit_button": 5,
    "door_contact": 6,
    "tamper": 13,
    "fire_alarm": 26,
    "wiegand_d0": 20,
    "wiegand_d1": 21,
}
ALL_OPTIONAL_PINS = USUAL_INPUT_PINS | {"lamp": 12, "bell": 16, "motion_sensor": 19}
