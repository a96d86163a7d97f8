"""Checks of the state directory and of what it holds: settings, audit log, bundle and models."""

import os
import shlex
import shutil
import sqlite3
import sys
import tempfile
import zlib
from contextlib import closing
from functools import lru_cache
from pathlib import Path

from edgeface.access.rules import Mode
from edgeface.models.registry import find_missing_models
from edgeface.protocol.bundle import Bundle
from edgeface.storage.files import flush_to_disk
from edgeface.terminal.config import NONE, RESTORED_FILE_NAME, Config, list_missing_secrets
from edgeface.terminal.diagnostics.doctor.findings import SYNC_FIX, Finding, Findings, Level
from edgeface.terminal.recognizer.messages import BACKGROUND_FILE_NAME
from edgeface.terminal.storage.pairing import load_pairing
from edgeface.terminal.storage.state import DoorState
from edgeface.vision.extractor_id import get_earlier_release
from edgeface.vision.pipeline_config import PASSIVE_NETWORKS

MIN_FREE_BYTES = 300_000_000
"""Enough for a full audit log."""

_CAMERA_MODES = (Mode.FACE, Mode.FACE_AND_CARD, Mode.FACE_AND_PIN)
_READER_MODES = (Mode.CARD, Mode.PIN, Mode.FACE_AND_CARD, Mode.FACE_AND_PIN)


def load_cached_bundle(state: DoorState) -> Bundle | None:
    """Parse the bundle once for all checks."""
    paths = filter(Path.exists, (state.bundle_path, state.spare_path))
    return _load_bundle(state.directory, tuple(zlib.crc32(path.read_bytes()) for path in paths))


@lru_cache(maxsize=1)
def _load_bundle(directory: Path, _checksums: tuple[int, ...]) -> Bundle | None:
    return DoorState(directory).load_bundle()


def check_settings(config: Config) -> Findings:
    if (path := config.state / RESTORED_FILE_NAME).exists():
        yield Finding(
            Level.OK, f"The replaced door's settings in {path} apply, except where the settings file differs."
        )
    for name in list_missing_secrets(config):
        section, _, key = name.partition(".")
        yield Finding(
            Level.FAULT,
            f"The replaced door had {name}, which is secret and was not copied.",
            f"Set {key} under [{section}] in the settings file.",
        )


def check_permissions(config: Config) -> Findings:
    directory, quoted_directory = config.state, shlex.quote(str(config.state))
    if not directory.is_dir():
        yield Finding(
            Level.NOTE,
            f"{directory} does not exist yet.",
            "`edgeface run` creates it. Or pass another as --state.",
        )
        return
    if not os.access(directory, os.R_OK | os.W_OK | os.X_OK):
        yield Finding(
            Level.FAULT,
            f"This user cannot write in {directory}.",
            "Use sudo, and check that the disk is writable.",
        )
        return
    status = directory.stat()
    foreign_names = [path.name for path in directory.glob("*") if path.lstat().st_uid != status.st_uid]
    is_shared = sys.platform != "win32" and status.st_mode & 0o077
    if foreign_names:
        yield Finding(
            Level.FAULT,
            f"The service cannot open files that another user owns: {', '.join(sorted(foreign_names))}.",
            f"sudo chown -R --reference={quoted_directory} {quoted_directory}",
        )
    if is_shared:
        yield Finding(
            Level.FAULT, f"Other users can access {directory}.", f"sudo chmod 700 {quoted_directory}"
        )
    if not (foreign_names or is_shared):
        yield Finding(Level.OK, f"{directory} is private to its owner.")


def check_storage(config: Config) -> Findings:
    if not config.state.is_dir():
        return
    free_bytes = shutil.disk_usage(config.state).free
    if free_bytes < MIN_FREE_BYTES:
        yield Finding(
            Level.FAULT,
            f"Only {free_bytes // 10**6} MB are free.",
            "Free some space, starting with `sudo apt clean`.",
        )
        return
    with tempfile.TemporaryFile(dir=config.state) as file:
        file.write(bytes(4096))
        flush_to_disk(file)
    yield Finding(Level.OK, f"The disk is writable, and {free_bytes / 1e9:.1f} GB are free.")
    log_path = DoorState(config.state).audit_path
    if not log_path.exists():
        return
    try:
        with closing(sqlite3.connect(log_path, timeout=60)) as connection:
            result = connection.execute("PRAGMA quick_check(1)").fetchone()[0]
    except sqlite3.DatabaseError as error:
        result = str(error)
    if result == "ok":
        yield Finding(Level.OK, "The audit log passes its integrity check.")
    else:
        yield Finding(
            Level.FAULT,
            f"The audit log cannot be read: {result}.",
            f"{SYNC_FIX} The door recovers what it can into a new log. If this recurs, replace the SD card.",
        )


def check_people(config: Config) -> Findings:
    state = DoorState(config.state)
    if not load_pairing(state):
        yield Finding(Level.NOTE, "The door is not paired with a site.", "Run `edgeface pair`.")
    bundle = load_cached_bundle(state)
    if bundle is None:
        yield Finding(Level.NOTE, "The door holds no people, so it denies everyone.", SYNC_FIX)
    elif not state.has_matching_copies():
        yield Finding(Level.FAULT, "One of the bundle's two copies is corrupt.", SYNC_FIX)
    else:
        yield Finding(
            Level.OK, f"People: {len(bundle.rules.subjects):,}, of whom {len(bundle.gallery):,} with a face."
        )


def check_inputs(config: Config) -> Findings:
    """Check that the door has the camera and the reader that its mode requires."""
    if not (bundle := load_cached_bundle(DoorState(config.state))):
        return
    mode = bundle.rules.mode
    lacks_reader = mode in _READER_MODES and not config.has_reader
    lacks_camera = mode in _CAMERA_MODES and config.camera.source == NONE
    if lacks_reader:
        yield Finding(
            Level.FAULT,
            f"The mode is {mode}, but no reader is configured, so nobody can enter.",
            "Set wiegand_d0 and wiegand_d1 under [pins], add an OSDP reader, or change the door's mode.",
        )
    if lacks_camera:
        yield Finding(
            Level.FAULT,
            f"The mode is {mode}, but the camera is off, so nobody can enter.",
            "Set source under [camera], or change the door's mode.",
        )
    if not (lacks_reader or lacks_camera):
        yield Finding(Level.OK, f"The door has the inputs that the mode {mode} requires.")


def check_models(config: Config) -> Findings:
    state = DoorState(config.state)
    if bundle := load_cached_bundle(state):
        if missing_networks := find_missing_models(bundle.pipeline_config.networks, state.models_directory):
            yield Finding(Level.FAULT, f"Missing or corrupt: {', '.join(missing_networks)}.", SYNC_FIX)
        else:
            yield Finding(Level.OK, f"The {bundle.pipeline_config.template} template has its models.")
        if release := get_earlier_release(bundle.pipeline_config, bundle.gallery.extractor_id):
            yield Finding(
                Level.NOTE,
                f"The gallery has the templates of edgeface {release}.",
                "Upgrade the site, and sync.",
            )


def check_liveness(config: Config) -> Findings:
    if config.camera.source == NONE:
        return
    if not config.camera.liveness:
        yield Finding(
            Level.NOTE,
            "All liveness checks are off, so a photograph of a member opens the door.",
            "Remove liveness = false under [camera].",
        )
        return
    if missing_networks := find_missing_models(PASSIVE_NETWORKS, DoorState(config.state).models_directory):
        yield Finding(
            Level.NOTE, f"The passive classifier cannot run without {', '.join(missing_networks)}.", SYNC_FIX
        )
    else:
        yield Finding(Level.OK, "The passive classifier has its models.")
    if (config.state / BACKGROUND_FILE_NAME).exists():
        yield Finding(Level.OK, "The scene check has a stored background.")
    else:
        yield Finding(
            Level.NOTE,
            "The scene check has no background yet, so it is skipped.",
            "Start the door, and let the camera see the empty doorway for a few seconds.",
        )
