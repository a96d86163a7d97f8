"""The `edgeface` command. Each subcommand's module is imported only when it is invoked."""

from edgeface.commandline import VersionFlag, create_lazy_app, run_app

_SUMMARIES_BY_MODULE = {
    "demo": {"demo": "Show members, strangers, a print and a screen at a door."},
    "run": {"run": "Run the door until it is stopped."},
    "replay": {"replay": "Play a recording through the recognizer and the controller."},
    "lock": {"lock": "Lock a door whose terminal is not running."},
    "pairing": {
        "pair": "Print a one-time code for `edgeface-enroll door add`.",
        "unpair": "Erase this door's people and events, and forget its site.",
        "usb": "Exchange a bundle and events with a USB drive.",
    },
    "diagnostics": {
        "doctor": "Check the camera, pins, clock, storage, models and speed.",
        "wiring": "Test each wired part in turn.",
        "aim": "Show the camera's view, and how to move it.",
    },
}

app = create_lazy_app("A face-recognition door terminal.", __name__, _SUMMARIES_BY_MODULE)


@app.callback()
def parse_global_options(version: VersionFlag = False) -> None:
    pass


def main() -> None:
    run_app(app)
