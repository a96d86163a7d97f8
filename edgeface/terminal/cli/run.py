"""`edgeface run`."""

from pathlib import Path
from typing import Annotated

import typer

from edgeface.commandline import JsonFlag, create_app, print_warning
from edgeface.devices.pins import open_pins
from edgeface.errors import EdgefaceError
from edgeface.terminal.config import NONE, load_config
from edgeface.terminal.defaults import (
    CameraOption,
    ConfigOption,
    MockDirectoryOption,
    PinsOption,
    StateOption,
)
from edgeface.terminal.privileges import drop_privileges_to_owner
from edgeface.terminal.runtime.relock import save_pin_settings

app = create_app()


@app.command("run")
def run_door(
    config_path: ConfigOption = None,
    state_directory: StateOption = None,
    site_directory: Annotated[
        Path | None, typer.Option("--site", metavar="DIR", help="Use a site on this machine.")
    ] = None,
    camera: CameraOption = None,
    pin_driver: PinsOption = None,
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="The address for sync.")] = None,
    no_liveness: Annotated[
        bool, typer.Option("--no-liveness", help="Run no liveness check. A photograph then opens the door.")
    ] = False,
    has_preview: Annotated[
        bool, typer.Option("--preview", help="Show the door's screen in a browser on this machine.")
    ] = False,
    mock_directory: MockDirectoryOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Run the door until it is stopped."""
    if site_directory:
        from edgeface.site.collection import LOCAL_DOOR  # A paired door needs no site code.

        if state_directory or listen not in (None, NONE):
            raise EdgefaceError(
                "A door that runs from --site needs no sync, so it takes no --state or --listen."
            )
        site_directory = site_directory.absolute()
        state_directory, listen = site_directory / LOCAL_DOOR, NONE
    config = load_config(
        config_path,
        state=state_directory,
        camera=camera,
        pins=pin_driver,
        listen=listen,
        liveness=False if no_liveness else None,
    )
    if not config.camera.liveness:
        print_warning("warning: liveness checks are off, so a photograph of a member opens this door.")
    drop_privileges_to_owner(site_directory or config.state)
    save_pin_settings(config.pins)
    with open_pins(config.pins, mock_directory) as pins:
        # Imported after the lock pin is driven, because it takes a board seconds.
        from edgeface.terminal.service import Options, Service

        options = Options(site_directory, as_json, camera is not None, listen is not None, has_preview)
        Service(config, options, pins).run()
