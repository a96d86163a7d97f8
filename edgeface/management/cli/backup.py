"""The commands `backup` and `restore`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from edgeface.commandline import create_app, print_message, print_warning
from edgeface.errors import EdgefaceError
from edgeface.management.cli.options import get_site_directory, open_site
from edgeface.management.services.backup import create_backup, restore_backup

app = create_app()

PASSPHRASE_VARIABLE = "EDGEFACE_PASSPHRASE"
_MAX_PASSPHRASE_BYTES = 4096


@app.command("backup")
def run_backup(
    context: typer.Context,
    path: Annotated[
        Path, typer.Argument(metavar="[FILE|DIRECTORY]", help="In a directory, the file gets a dated name.")
    ] = Path(),
    keep: Annotated[
        int | None, typer.Option(min=1, metavar="COUNT", help="Delete all but this many dated backups there.")
    ] = None,
) -> None:
    """Save the whole site in one encrypted file.

    An earlier backup at FILE is kept under a dated name. The passphrase is prompted for, or read from
    EDGEFACE_PASSPHRASE or standard input.
    """
    site, is_replacing = open_site(context), path.is_file()
    saved_path = create_backup(site, path, _read_passphrase(confirm=True), keep)
    print_message(f"Saved {saved_path}. It cannot be opened without its passphrase.")
    if is_replacing:
        print_warning("The earlier backup is kept beside it, under a dated name.")


@app.command("restore")
def run_restore(context: typer.Context, file: Annotated[Path, typer.Argument(metavar="FILE")]) -> None:
    """Create the directory that --site names from a backup.

    The passphrase is prompted for, or read from EDGEFACE_PASSPHRASE or standard input.
    """
    notices = restore_backup(file, get_site_directory(context), _read_passphrase(confirm=False))
    print_message(f"Restored the site into {get_site_directory(context)}.")
    for notice in notices:
        print_warning(notice)
    print_warning(
        "Run `edgeface-enroll sync` next: the doors will report the people removed since the backup. "
        "A removal that never reached any door must be made again."
    )


def _read_passphrase(*, confirm: bool) -> str:
    if passphrase := os.environ.get(PASSPHRASE_VARIABLE):
        return passphrase
    if sys.stdin.isatty():
        return str(typer.prompt("Passphrase", hide_input=True, confirmation_prompt=confirm, err=True))
    line = sys.stdin.buffer.readline(_MAX_PASSPHRASE_BYTES + 1)
    if len(line) > _MAX_PASSPHRASE_BYTES:
        raise EdgefaceError(f"The passphrase on standard input is over {_MAX_PASSPHRASE_BYTES:,} bytes.")
    try:
        passphrase = line.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise EdgefaceError("The passphrase on standard input is not UTF-8 text.") from None
    if not passphrase:
        raise EdgefaceError(
            f"There is no passphrase. Type it at a terminal, pipe it in, or set {PASSPHRASE_VARIABLE}."
        )
    return passphrase
