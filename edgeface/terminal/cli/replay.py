"""The `edgeface replay` command."""

import time
from pathlib import Path
from typing import Annotated

import typer

from edgeface.access.events import Event, Kind
from edgeface.commandline import JsonFlag, print_json, print_message, print_warning
from edgeface.devices.cameras import read_recording
from edgeface.errors import EdgefaceError
from edgeface.models.registry import load_passive_nets, load_pipeline
from edgeface.terminal.replay import record_attempts, replay_frames
from edgeface.terminal.runtime.output import describe_event, to_json
from edgeface.terminal.storage.bundle_sources import BundleSource, SiteSource
from edgeface.terminal.storage.state import DoorState

app = typer.Typer()


@app.command("replay")
def replay_recording(
    source: Annotated[Path, typer.Argument(help="A video, or a directory of frames at 15 a second.")],
    site: Annotated[Path | None, typer.Option(metavar="DIR", help="Use a site on this machine.")] = None,
    state: Annotated[Path | None, typer.Option(metavar="DIR", help="Use a door's state directory.")] = None,
    record: Annotated[
        bool, typer.Option("--record", help="Store the face attempts in the site, for tune to read.")
    ] = False,
    no_liveness: Annotated[
        bool, typer.Option("--no-liveness", help="Run no liveness check. A photograph then opens the door.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Play a recording through the recognizer and the controller. Changes nothing without --record."""
    bundle_source: BundleSource
    if site and not state:
        bundle_source = SiteSource(site)
    elif state and not site:
        bundle_source = DoorState(state)
    else:
        raise EdgefaceError("Give either --site DIR or --state DIR.")
    if record and not site:
        raise EdgefaceError("--record stores the attempts in a site, so it needs --site DIR, not --state.")
    bundle = bundle_source.load_bundle()
    if bundle is None:
        raise EdgefaceError(f"{state} holds no gallery. Pair the door, and run `edgeface-enroll sync`.")

    models_directory = bundle_source.models_directory
    pipeline = load_pipeline(bundle.pipeline_config, models_directory, bundle.gallery.extractor_id)
    passive_nets = {} if no_liveness else load_passive_nets(models_directory)
    get_name = {subject.id: subject.name for subject in bundle.rules.subjects}.get
    started_at = time.time()
    attempts: list[Event] = []
    for item in replay_frames(
        bundle, pipeline, read_recording(source), not no_liveness, started_at, passive_nets=passive_nets
    ):
        if isinstance(item, Event) and item.face:
            attempts.append(item)
        if not as_json:
            print_message(f"{item.at - started_at:7.2f} s  {describe_event(item, get_name)}")
        elif isinstance(item, Event) and item.kind in (Kind.GRANTED, Kind.DENIED):
            print_json({**to_json(item, get_name), "seconds": round(item.at - started_at, 3)})
    if not attempts:
        print_warning("Nobody came close enough to the camera to be judged.")
    elif record and site:
        record_attempts(site, attempts)
        print_warning(f"Stored {len(attempts)} face attempt{'s' * (len(attempts) > 1)} in {site}.")
