"""`edgeface lock`. It imports little, because a released lock stays released until it has started."""

from edgeface.commandline import create_app
from edgeface.terminal.defaults import ConfigOption, MockDirectoryOption, PinsOption, StateOption
from edgeface.terminal.runtime.relock import load_pin_settings, relock_door

app = create_app()


@app.command("lock")
def lock_door(
    config_path: ConfigOption = None,
    state_directory: StateOption = None,
    pin_driver: PinsOption = None,
    mock_directory: MockDirectoryOption = None,
) -> None:
    """Lock a door whose terminal is not running. The service does this after any kind of exit."""
    pin_settings = load_pin_settings()
    if pin_settings is None:
        from edgeface.terminal.config import load_config  # Not needed under systemd.

        pin_settings = load_config(config_path, state=state_directory, pins=pin_driver).pins
    relock_door(pin_settings, mock_directory)
