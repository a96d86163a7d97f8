"""The time of day, and whether it is trusted. Most Pis have no RTC, and boot with a stale time."""

import ctypes
import threading
import time
from contextlib import suppress
from pathlib import Path

from edgeface.access.decision import WallTime
from edgeface.access.reasons import Reason
from edgeface.storage.codec import MalformedError, decode_json, encode_json
from edgeface.storage.files import write_private

MIN_JUMP_SECONDS = 5.0
_PLAUSIBLE_RANGE = (1_767_225_600, 7_258_118_400)  # 2026 to 2200
_TIMESYNCD_PATH = Path("/run/systemd/timesync/synchronized")
_RTC_PATH = Path("/sys/class/rtc/rtc0/since_epoch")
_BOOT_ID_PATH = Path("/proc/sys/kernel/random/boot_id")
_TIME_ERROR = 5
# Prefixes of the keys in the offset file, each followed by the boot id.
_SITE_KEY, _VERIFIED_KEY = "1", "verified"


def is_system_clock_synchronized() -> bool:
    return _read_last_sync_time() is not None or _is_confirmed_by_kernel()


def read_boot_id() -> str:
    return _BOOT_ID_PATH.read_text().strip()


def _read_last_sync_time() -> float | None:
    """Return when systemd-timesyncd last set the clock, or None if it has not or the clock is now earlier."""
    with suppress(OSError):
        synced_at = _TIMESYNCD_PATH.stat().st_mtime
        return synced_at if synced_at < time.time() + MIN_JUMP_SECONDS else None
    return None


def _is_confirmed_by_kernel() -> bool:
    """Whether an RTC agrees with the system clock, or an NTP daemon has marked it as synchronized."""
    with suppress(OSError, ValueError):
        if abs(int(_RTC_PATH.read_text()) - time.time()) < 60:
            return True
    adjtimex = getattr(ctypes.CDLL(None), "adjtimex", None)
    # A zeroed `struct timex` makes the call read-only.
    return adjtimex is not None and 0 <= adjtimex(ctypes.create_string_buffer(512)) < _TIME_ERROR


def _is_plausible(timestamp: float) -> bool:
    return _PLAUSIBLE_RANGE[0] <= timestamp < _PLAUSIBLE_RANGE[1]


def _is_close(offset: float, other_offset: float | None, tolerance: float = MIN_JUMP_SECONDS) -> bool:
    return other_offset is not None and abs(offset - other_offset) < tolerance


class DoorClock:
    """Holds each time as an offset from the monotonic clock, so that a jump is detected immediately.

    The offsets are saved with the boot id, so that they outlast a restart of the process but not a reboot.
    """

    def __init__(self, offset_path: Path, always_trusted: bool = False) -> None:
        self._offset_path = offset_path
        self._always_trusted = always_trusted
        self._save_lock = threading.Lock()
        self._saved_offsets: dict[str, float] = {}
        with suppress(OSError, MalformedError):
            for key, offset in decode_json(dict[str, float], offset_path.read_bytes()).items():
                prefix, _, boot_id = key.partition(" ")
                if boot_id == read_boot_id():
                    self._saved_offsets[prefix] = offset
        self._system_offset = time.time() - self.get_monotonic()
        self._site_offset = self._saved_offsets.get(_SITE_KEY)
        self._verified_offset: float | None = None
        self._last_sync_time: float | None = None
        if _VERIFIED_KEY in self._saved_offsets:
            # The clock may have jumped since the last synchronization, so that one alone proves nothing.
            with suppress(OSError):
                self._last_sync_time = _TIMESYNCD_PATH.stat().st_mtime
            if _is_close(self._system_offset, self._saved_offsets[_VERIFIED_KEY]):
                self._verified_offset = self._system_offset
        self.check_sources()

    def get_monotonic(self) -> float:
        return time.monotonic()

    def get_wall_time(self) -> WallTime:
        now, system_time, site_offset = self.get_monotonic(), time.time(), self._site_offset
        is_verified = self._always_trusted or _is_close(system_time - now, self._verified_offset)
        if is_verified and _is_plausible(system_time):
            return WallTime(system_time, True)
        if site_offset is not None and _is_plausible(now + site_offset):
            return WallTime(now + site_offset, True)
        return WallTime(system_time, False)

    def check_sources(self) -> tuple[Reason, str] | None:
        """Query the system's time sources, which may be slow. Return a notice if the clock has jumped."""
        sync_time, is_confirmed = _read_last_sync_time(), _is_confirmed_by_kernel()
        offset = time.time() - self.get_monotonic()
        jump, self._system_offset = offset - self._system_offset, offset
        has_jumped = abs(jump) >= MIN_JUMP_SECONDS
        is_newly_synchronized = sync_time not in (None, self._last_sync_time)
        is_verified = (
            is_confirmed or is_newly_synchronized or (self._verified_offset is not None and not has_jumped)
        )
        self._verified_offset = offset if is_verified else None
        self._last_sync_time = sync_time or self._last_sync_time
        if is_verified:
            self._save_offset(_VERIFIED_KEY, offset)
        return (Reason.CLOCK_JUMPED, f"by {jump:+.0f} s") if has_jumped else None

    def accept_time(self, timestamp: float) -> bool:
        """Use the site's Unix time until the next boot. Return True if the time was untrusted before."""
        if not _is_plausible(timestamp):
            return False
        was_untrusted = not self.get_wall_time().trusted
        self._site_offset = timestamp - self.get_monotonic()
        self._save_offset(_SITE_KEY, self._site_offset)
        return was_untrusted

    def _save_offset(self, prefix: str, offset: float) -> None:
        with self._save_lock, suppress(OSError):
            if not _is_close(offset, self._saved_offsets.get(prefix), tolerance=1.0):
                self._saved_offsets[prefix] = offset
                document = {f"{key} {read_boot_id()}": value for key, value in self._saved_offsets.items()}
                write_private(self._offset_path, encode_json(document))
