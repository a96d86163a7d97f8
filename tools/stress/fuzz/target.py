"""What the fuzz targets share."""

import atexit
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import NonCallableMock

from edgeface.access.health import Health
from edgeface.terminal.link import DoorInterface


@dataclass(frozen=True)
class FuzzTarget:
    check_input: Callable[[bytes], None]
    create_seeds: Callable[[], list[bytes]]


def decode_text(data: bytes) -> str:
    """Decode as Python decodes a command-line argument."""
    return data.decode(errors="surrogateescape")


def create_temporary_directory() -> Path:
    """Return a directory that is deleted at exit."""
    directory = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, directory)
    return Path(directory)


def create_mock_door() -> NonCallableMock:
    door = NonCallableMock(spec=DoorInterface)
    door.get_health.return_value = Health(True, None, False, (), (), "none", True, 1.8e9)
    return door
