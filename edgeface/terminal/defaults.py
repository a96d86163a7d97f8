"""Default paths, and the command-line options shared by the door's commands."""

from pathlib import Path
from typing import Annotated

import typer

CONFIG_FILE = Path("/etc/edgeface/edgeface.toml")
STATE_DIRECTORY = Path("/var/lib/edgeface")

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="FILE", help=f"The settings file. By default {CONFIG_FILE}, if it exists."
    ),
]
StateOption = Annotated[
    Path | None,
    typer.Option("--state", metavar="DIR", help=f"The door's state directory. By default {STATE_DIRECTORY}."),
]
CameraOption = Annotated[
    str | None,
    typer.Option(
        "--camera",
        metavar="SOURCE",
        help="auto, picamera, usb, a number, a URL, a video, a directory or none.",
    ),
]
PinsOption = Annotated[str | None, typer.Option("--pins", metavar="gpio|mock", help="mock needs no Pi.")]
MockDirectoryOption = Annotated[
    Path | None,
    typer.Option("--bench", metavar="DIR", help="Mock pins write DIR/history and read the FIFO DIR/inputs."),
]
