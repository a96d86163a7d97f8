"""Connects an OSDP link to the running door. Bus threads only post jobs to the controller."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from edgeface.access.events import Event, Kind, Method
from edgeface.access.health import Health
from edgeface.access.reasons import Reason
from edgeface.devices.osdp.link import Link
from edgeface.devices.osdp.panel_link import PanelLink, PanelResult
from edgeface.devices.osdp.reader_link import ReaderLink
from edgeface.devices.osdp.settings import OsdpSettings
from edgeface.devices.wiegand import Card, Reading, WiegandFormat, decode_frame, encode_frame
from edgeface.terminal.runtime.running_door import RunningDoor

_OUTCOME_BY_RESULT = {
    PanelResult.GRANTED: (Kind.GRANTED, None, "by the access panel"),
    PanelResult.DENIED: (Kind.DENIED, Reason.PANEL_DENIED, None),
    PanelResult.UNDELIVERED: (Kind.DENIED, Reason.PANEL_OFFLINE, "it did not collect the card number"),
}


def start_osdp(
    settings: OsdpSettings, wiegand_format: WiegandFormat, door: RunningDoor, state_directory: Path
) -> Link:
    """Start the link for `settings.role`. Call it before the first bundle is loaded."""
    link: Link
    if settings.role == "reader":
        panel = _OsdpPanel(settings, wiegand_format, door, state_directory)
        door.loop.post_job(lambda controller: setattr(controller, "panel", panel))
        link = panel.link
    else:
        door.has_reader = True
        link = _connect_reader(settings, wiegand_format, door, state_directory)
    link.start()
    return link


def _connect_reader(
    settings: OsdpSettings, wiegand_format: WiegandFormat, door: RunningDoor, state_directory: Path
) -> ReaderLink:
    loop = door.loop

    def post_reading(reading: Reading) -> None:
        read_at = time.monotonic()
        loop.post_job(
            lambda controller: controller.handle_reading(reading) if loop.is_recent(read_at) else None
        )

    def post_tamper(is_active: bool) -> None:
        loop.post_job(lambda controller: controller.set_tamper("osdp", is_active))

    def show_notification(event: Event | None, health: Health) -> None:
        link.show_state(health.locked, health.lockdown)
        if event and event.method in (Method.FACE, Method.CARD, Method.PIN):
            if event.kind is Kind.GRANTED or event.reason == Reason.FIRST_FACTOR:
                link.play_accepted_cue()
            elif event.kind is Kind.DENIED and event.method is not Method.FACE:
                link.play_denied_cue()

    on_fault = partial(loop.set_condition, Reason.OSDP_FAULT)
    link = ReaderLink(settings, state_directory, on_fault, wiegand_format, post_reading, post_tamper)
    door.subscribe(show_notification)
    return link


class _OsdpPanel:
    """The controller's `AccessPanel`."""

    def __init__(
        self, settings: OsdpSettings, wiegand_format: WiegandFormat, door: RunningDoor, state_directory: Path
    ) -> None:
        self.link = PanelLink(settings, state_directory, partial(door.loop.set_condition, Reason.OSDP_FAULT))
        self._frame_length = settings.card_bits
        self._byte_order = wiegand_format.byte_order
        self._loop = door.loop
        door.subscribe(lambda _, health: setattr(self.link, "is_tampered", Reason.TAMPER in health.alarms))

    def send_card(self, card_numbers: Sequence[int], grant: Event) -> Reason:
        frame = next(filter(None, map(self._encode_card, card_numbers)), None)
        if frame is None:
            return Reason.NO_CARD
        if not self.link.is_online:
            return Reason.PANEL_OFFLINE
        self.link.send_frame(frame, partial(self._post_result, grant))
        return Reason.SENT_TO_PANEL

    def get_levels(self, now: float) -> Mapping[str, bool]:
        return self.link.get_levels(now)

    def _encode_card(self, number: int) -> str | None:
        """Return None if `number` does not fit: truncated, it could be someone else's at the panel."""
        try:
            frame = encode_frame(Card(number), self._frame_length)
        except ValueError:
            return None
        card = decode_frame(frame, byte_order=self._byte_order)  # The byte swap is its own inverse.
        return encode_frame(card, self._frame_length) if isinstance(card, Card) else None

    def _post_result(self, grant: Event, result: PanelResult) -> None:
        kind, reason, detail = _OUTCOME_BY_RESULT[result]
        event = replace(grant, kind=kind, reason=reason, detail=detail, face=None)
        self._loop.post_job(lambda controller: controller.handle_panel_result(event))
