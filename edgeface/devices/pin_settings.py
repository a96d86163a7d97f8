"""The `[pins]` section: GPIO (BCM) assignments, polarities and the Wiegand format, with safety checks."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from edgeface.devices.wiegand import CARD_LENGTHS, WiegandFormat
from edgeface.errors import EdgefaceError

OUTPUTS = ("lock", "green_led", "red_led", "amber_led", "buzzer", "alarm", "lamp")
SWITCHES = ("exit_button", "door_contact", "tamper", "fire_alarm", "bell")
SENSORS = ("motion_sensor",)
READER_LINES = ("wiegand_d0", "wiegand_d1")
INPUTS = SWITCHES + SENSORS + READER_LINES

_PINS_HIGH_AT_BOOT = range(2, 9)
_SERIAL_CONSOLE_PINS = (14, 15)


class PinError(EdgefaceError):
    pass


def _parse_gpio_number(value: object) -> int | None:
    text = str(value).strip().lower()
    if text in ("false", "none", ""):
        return None
    number = text.removeprefix("gpio").removeprefix("bcm").strip()
    if not (number.isdecimal() and len(number) <= 2 and 2 <= int(number) <= 27):
        raise ValueError("expected a GPIO (BCM) number from 2 to 27, or false if nothing is wired")
    return int(number)


def _validate_frame_length(length: int) -> int:
    if length not in CARD_LENGTHS:
        raise ValueError(f"expected one of {', '.join(map(str, CARD_LENGTHS))}")
    return length


def _wrap_scalar(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


Pin = Annotated[int | None, BeforeValidator(_parse_gpio_number)]
FrameLength = Annotated[int, AfterValidator(_validate_frame_length)]


class PinSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    driver: Literal["gpio", "mock"] = "gpio"

    lock: Annotated[int, BeforeValidator(_parse_gpio_number)] = 17
    green_led: Pin = 22
    red_led: Pin = 23
    amber_led: Pin = 24
    buzzer: Pin = 27
    alarm: Pin = 25
    lamp: Pin = None
    lock_active_low: bool = False
    """True if a low level releases the lock."""
    alarm_active_low: bool = False
    lamp_active_low: bool = False

    # Inputs have no default pin, because an unwired contact reads as an open door.
    exit_button: Pin = None
    door_contact: Pin = None
    tamper: Pin = None
    fire_alarm: Pin = None
    bell: Pin = None
    motion_sensor: Pin = None
    """A PIR module whose output is high during motion."""
    exit_button_normally_closed: bool = False
    fire_alarm_normally_closed: bool = False
    bell_normally_closed: bool = False
    door_contact_normally_closed: bool = True
    """True if the circuit is closed while the door is closed."""
    tamper_normally_closed: bool = True

    wiegand_d0: Pin = None
    wiegand_d1: Pin = None
    wiegand_card_bits: Annotated[tuple[FrameLength, ...], BeforeValidator(_wrap_scalar)] = CARD_LENGTHS
    wiegand_byte_order: Literal["big", "little"] = "big"
    wiegand_pin_bits: FrameLength | None = None
    wiegand_pin_digits: int = Field(default=6, ge=4, le=12)

    @property
    def wiegand_format(self) -> WiegandFormat:
        return WiegandFormat(
            self.wiegand_card_bits, self.wiegand_byte_order, self.wiegand_pin_bits, self.wiegand_pin_digits
        )

    def get_wired_pins(self, names: tuple[str, ...] = OUTPUTS + INPUTS) -> dict[str, int]:
        """Return the GPIO number of each of `names` that has one."""
        return {name: pin for name in names if (pin := getattr(self, name)) is not None}

    def get_active_level(self, name: str) -> bool:
        """Return the level of an output that is on, or of an input that is not at rest."""
        if name in SWITCHES:
            return bool(getattr(self, f"{name}_normally_closed"))
        return not getattr(self, f"{name}_active_low", False)

    @model_validator(mode="after")
    def _validate_assignments(self) -> Self:
        name_by_pin: dict[int, str] = {}
        for name, pin in self.get_wired_pins().items():
            if (first_name := name_by_pin.setdefault(pin, name)) != name:
                raise ValueError(
                    f"GPIO {pin} is used by both {first_name} and {name}. Move one, or set it to false"
                )
        if len(self.get_wired_pins(READER_LINES)) == 1:
            raise ValueError("a reader needs both wiegand_d0 and wiegand_d1")
        return self

    @model_validator(mode="after")
    def _validate_boot_level(self) -> Self:
        if self.lock in _SERIAL_CONSOLE_PINS or (self.lock in _PINS_HIGH_AT_BOOT) != self.lock_active_low:
            fix = "4 for an active-low" if self.lock_active_low else "17 for an active-high"
            raise ValueError(
                f"lock = {self.lock} would release the lock while the board boots. Use GPIO {fix} relay"
            )
        return self
