"""Lets commands run under sudo without creating files that the service's user cannot open."""

import os
import subprocess
import sys
from pathlib import Path


def is_service_running() -> bool:
    if not Path("/run/systemd/system").is_dir():
        return False
    return subprocess.run(["systemctl", "is-active", "--quiet", "edgeface"], check=False).returncode == 0


def drop_privileges_to_owner(directory: Path) -> None:
    """Permanently become the owner of `directory`. Read the settings first: that user may lack access."""
    if sys.platform == "win32" or os.geteuid() != 0 or not directory.is_dir():
        return
    if not (owner := directory.stat()).st_uid:
        return
    import pwd  # Not available on Windows.

    try:
        os.initgroups(pwd.getpwuid(owner.st_uid).pw_name, owner.st_gid)
    except KeyError:  # An SD card from another machine.
        os.setgroups([])
    os.setgid(owner.st_gid)
    os.setuid(owner.st_uid)
