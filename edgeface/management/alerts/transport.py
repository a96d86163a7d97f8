"""Sending a notification through Apprise."""

import logging
from importlib import import_module
from types import ModuleType
from typing import Any

from edgeface.errors import EdgefaceError

MAX_URL_LENGTH = 2000
SEND_TIMEOUT_SECONDS = 15


class AlertDeliveryError(EdgefaceError):
    pass


def _import_apprise() -> ModuleType:
    """Deferred, because Apprise and its plugins take 30 MB that a site without alert rules does not need."""
    return import_module("apprise")


def load_service(url: str) -> Any:
    """Return the Apprise plugin for `url`. The error omits `url`, which usually holds a secret."""
    if len(url) > MAX_URL_LENGTH:
        raise EdgefaceError(f"An alert URL can have at most {MAX_URL_LENGTH} characters.")
    apprise = _import_apprise()
    asset = apprise.AppriseAsset(app_id="edgeface", app_desc="edgeface", image_url_mask="", image_url_logo="")
    service = apprise.Apprise.instantiate(url, asset=asset)
    if service is None:
        raise EdgefaceError(
            "That is not a valid Apprise URL. Use one such as ntfys://HOST/TOPIC, "
            "or jsons://HOST/PATH for a webhook (json:// without TLS)."
        )
    return service


def describe_destination(url: str) -> str:
    """Return the service's name and host. Any other part of `url` may be a secret."""
    service = load_service(url)
    host = service.host or ""
    return f"{service.service_name} ({host})" if "." in host else str(service.service_name)


def send_notification(url: str, title: str, body: str, *, is_urgent: bool) -> None:
    """Block for up to SEND_TIMEOUT_SECONDS. Raises AlertDeliveryError with Apprise's warning on failure."""
    apprise = _import_apprise()
    with apprise.Apprise(load_service(url)).notify(
        body,
        title,
        apprise.NotifyType.FAILURE if is_urgent else apprise.NotifyType.INFO,
        body_format=apprise.NotifyFormat.TEXT,
        timeout=SEND_TIMEOUT_SECONDS,
        log_level=logging.WARNING,
    ) as result:
        if not result:
            causes = [entry.message for entry in result.logs()]
            raise AlertDeliveryError(causes[0] if causes else f"Apprise reported {result.status.name}.")
