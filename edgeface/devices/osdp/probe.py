"""A connection test for `doctor` and `wiring`."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from edgeface.devices.osdp.link import Link
from edgeface.devices.osdp.panel_link import PanelLink
from edgeface.devices.osdp.reader_link import ReaderLink
from edgeface.devices.osdp.settings import OsdpSettings
from edgeface.devices.wiegand import Reading, WiegandFormat

_PROBE_TIMEOUT_SECONDS = 15.0


@contextmanager
def probe_link(
    settings: OsdpSettings,
    state_directory: Path,
    wiegand_format: WiegandFormat,
    on_reading: Callable[[Reading], None] = lambda _: None,
) -> Iterator[str | None]:
    """Connect, and yield None or the cause of the failure. The terminal must not be using the port.

    In the controller role, `on_reading` gets the reader's cards and keys until the block ends.
    """
    faults: SimpleQueue[str | None] = SimpleQueue()
    link: Link
    if settings.role == "reader":
        link = PanelLink(settings, state_directory, faults.put)
    else:
        link = ReaderLink(settings, state_directory, faults.put, wiegand_format, on_reading, lambda _: None)
    link.start()
    with closing(link):
        fault: str | None = f"No answer on {settings.port}"
        with suppress(Empty):
            fault = faults.get(timeout=_PROBE_TIMEOUT_SECONDS)
            if fault and settings.install_key:  # The first session fails until the key is installed.
                fault = faults.get(timeout=_PROBE_TIMEOUT_SECONDS)
        yield fault
