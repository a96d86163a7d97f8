"""The site's time zone, target FPIR and event retention."""

from zoneinfo import available_timezones

from edgeface.biometrics.bounds import FPIR_RANGE
from edgeface.errors import EdgefaceError
from edgeface.management.rates import format_frequency
from edgeface.site.change_log import record_change
from edgeface.site.database import Site
from edgeface.site.events import count_expiring_events

MAX_RETENTION_DAYS = 3650


class UnconfirmedErasureError(EdgefaceError):
    """A shorter retention period would erase `event_count` stored events."""

    def __init__(self, event_count: int, retention_days: int) -> None:
        self.event_count = event_count
        super().__init__(
            f"A retention of {retention_days:,} days permanently erases {event_count:,} stored events."
        )


def change_settings(
    site: Site,
    *,
    time_zone: str | None = None,
    fpir: float | None = None,
    retention_days: int | None = None,
    confirm_erasure: bool = False,
) -> None:
    """Change the given settings in one transaction.

    Raise UnconfirmedErasureError if `retention_days` would erase events and `confirm_erasure` is False.
    """
    if fpir is not None and not FPIR_RANGE[0] <= fpir <= FPIR_RANGE[1]:
        min_text, max_text = map(format_frequency, FPIR_RANGE)
        raise EdgefaceError(f"The rate of strangers admitted must be from {min_text} to {max_text}.")
    if retention_days is not None and not 1 <= retention_days <= MAX_RETENTION_DAYS:
        raise EdgefaceError(f"The retention must be from 1 to {MAX_RETENTION_DAYS:,} days.")
    zone_name = None if time_zone is None else resolve_time_zone(time_zone)
    with site.write():
        is_shortened = retention_days is not None and retention_days < site.retention_days
        needs_confirmation = is_shortened and not confirm_erasure
        if retention_days and needs_confirmation and (count := count_expiring_events(site, retention_days)):
            raise UnconfirmedErasureError(count, retention_days)
        # An explicit FPIR is stored even if it equals the default, so that it survives a change of template.
        for name, value in {"time_zone": zone_name, "fpir": fpir, "retention_days": retention_days}.items():
            if value is not None and value != site.get_setting(name):
                site.configure(**{name: value})
                record_change(site, "site.settings", f"{name}: {value}")


def resolve_time_zone(name: str) -> str:
    """Return the IANA spelling of the time zone `name`, or raise EdgefaceError."""
    zones = {zone.casefold(): zone for zone in available_timezones() - {"localtime", "Factory"}}
    if zone := zones.get(name.strip().replace(" ", "_").casefold()):
        return zone
    raise EdgefaceError(f'"{name[:80]}" is not a time zone. Give an IANA name such as Europe/Paris.')


def get_target_fpir(site: Site) -> float:
    return float(site.get_setting("fpir") or site.pipeline_config.default_fpir)
