"""The `web` and `serve` commands."""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from edgeface.commandline import create_app, print_message, print_warning
from edgeface.management.cli.backup import PASSPHRASE_VARIABLE
from edgeface.management.cli.options import get_site_directory
from edgeface.management.cli.sites import Models, create_site_and_summarize
from edgeface.management.services.backup import DEFAULT_KEEP_COUNT
from edgeface.management.web.server import BACKUP_PASSPHRASE_PATH, ServerOptions, serve_console, serve_site
from edgeface.site.accounts import list_accounts
from edgeface.site.database import Site

app = create_app()

_M_ARENA_MAX = -8  # From glibc's malloc.h.
_TRIM_INTERVAL_SECONDS = 3.0
_STOP_POLL_SECONDS = 0.2


def _ensure_site(context: typer.Context, models: Path | None) -> Path:
    """Create the site if it does not exist, or else migrate it. Return its directory."""
    site_directory = get_site_directory(context)
    if not Site.is_site(site_directory):
        print_warning(create_site_and_summarize(site_directory, models=models))
    with Site.open(site_directory):
        return site_directory


def _create_stop_event() -> threading.Event:
    stop_event = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop_event.set())
    return stop_event


def _call_allocator(function_name: str, *arguments: int) -> None:
    """Call a tuning function of glibc's allocator. It does nothing with another C library."""
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), function_name, None)):
        function(*arguments)


def _wait_for_stop(stop_event: threading.Event) -> None:
    """Meanwhile release freed heap memory, which glibc would keep after a burst of deliveries."""
    gc.collect()
    gc.freeze()  # Scanning the imported modules would pause a request for 0.1 s.
    next_trim_time = 0.0
    # Event.wait() cannot be interrupted on Windows, and it can deadlock with set() in a signal handler.
    while not stop_event.is_set():
        time.sleep(_STOP_POLL_SECONDS)
        if time.monotonic() >= next_trim_time:
            next_trim_time = time.monotonic() + _TRIM_INTERVAL_SECONDS
            _call_allocator("malloc_trim", 0)


@app.command("web")
def run_console(
    context: typer.Context,
    port: Annotated[int, typer.Option(min=0, max=65535, help="By default any free port.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the URL.")] = False,
    models: Models = None,
) -> None:
    """Open the console in a browser. Creates the site if there is none."""
    with serve_console(_ensure_site(context, models), port) as guard:
        stop_event = _create_stop_event()
        print_message(guard.create_url())
        print_warning("Whoever has this URL can open the doors. Ctrl+C stops the console.")
        if not no_browser:
            threading.Thread(
                target=webbrowser.open, args=(guard.create_url(single_use=True),), daemon=True
            ).start()
        _wait_for_stop(stop_event)


@app.command("serve")
def run_server(
    context: typer.Context,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Any address but loopback is served with TLS only.")
    ] = "127.0.0.1:8480",
    certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A PEM certificate chain. By default self-signed.")
    ] = None,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="The certificate's PEM key.")] = None,
    trusted_proxies: Annotated[
        list[str] | None,
        typer.Option("--trusted-proxy", metavar="ADDRESS", help="A reverse proxy that is not on loopback."),
    ] = None,
    backup_directory: Annotated[
        Path | None, typer.Option(metavar="DIRECTORY", help="For nightly backups. By default SITE/backups.")
    ] = None,
    keep_backups: Annotated[
        int, typer.Option(min=0, max=10_000, metavar="COUNT", help="0 disables nightly backups.")
    ] = DEFAULT_KEEP_COUNT,
    models: Models = None,
) -> None:
    """Run the console with accounts, the API, the reconcile loop, alerts and nightly backups.

    The backups' passphrase is EDGEFACE_PASSPHRASE, or else a generated one that is stored with the site.
    """
    site_directory = _ensure_site(context, models)
    _call_allocator("mallopt", _M_ARENA_MAX, 1)  # Each door has threads, and each arena retains memory.
    passphrase = os.environ.get(PASSPHRASE_VARIABLE)
    options = ServerOptions(
        listen, certificate, key, trusted_proxies or (), backup_directory, keep_backups, passphrase
    )
    with serve_site(site_directory, options) as address:
        stop_event = _create_stop_event()
        print_message(address.url)
        if address.fingerprint:
            print_message(f"Certificate SHA-256 fingerprint: {address.fingerprint}")
        if keep_backups and not passphrase:
            print_warning(
                f"Nightly backups use the passphrase in {site_directory / BACKUP_PASSPHRASE_PATH}. "
                "Keep a copy of it on another machine."
            )
        with Site.open(site_directory) as site:
            if not list_accounts(site):
                print_warning("There is no account yet. Run `edgeface-enroll user add NAME --role admin`.")
        _wait_for_stop(stop_event)
