"""The command that identifies photos."""

from pathlib import Path
from typing import Annotated

import typer

from edgeface.commandline import (
    JsonFlag,
    create_app,
    print_json,
    print_message,
    print_warning,
    track_progress,
)
from edgeface.errors import EdgefaceError
from edgeface.management.cli.options import open_site
from edgeface.management.services.identification import identify_photos
from edgeface.vision.image_files import list_photos

app = create_app()


@app.command("identify")
def print_identities(
    context: typer.Context,
    photos: Annotated[list[str], typer.Argument(metavar="PHOTO...")],
    as_json: JsonFlag = False,
) -> None:
    """Identify the largest face in each photo. A directory stands for its files."""
    photos = [
        str(file)
        for photo in photos
        for file in (list_photos(Path(photo)) if Path(photo).is_dir() else [photo])
    ]
    results = identify_photos(open_site(context), [Path(photo) for photo in photos])
    error_count = 0
    for photo, result in zip(photos, track_progress(results, "Identifying", len(photos)), strict=True):
        error_count += result.error is not None
        if as_json:
            print_json({"file": photo, **vars(result)})
        else:
            print_message(f"{photo}: {result}")
        if result.error and as_json:
            print_warning(f"{photo}: {result.error}")
    if error_count == len(photos):
        raise EdgefaceError("No photo could be read.")
