"""Rerun the papers' experiments."""

import os
from pathlib import Path
from typing import Annotated

import typer

from edgeface.commandline import create_app, run_app
from edgeface.errors import EdgefaceError
from tools.papers import cooccurrence, directional, texture_analysis
from tools.papers.dataset import Dataset
from tools.papers.results import Report

app = create_app()


@app.command()
def run_all_experiments(
    directories: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Cropped faces, one subdirectory per person. [default: EDGEFACE_FACES's orl and yale-b]"
        ),
    ] = None,
    output_directory: Annotated[
        Path, typer.Option("--out", help="Directory for the tables and plots.")
    ] = Path("build/papers"),
    points: Annotated[int | None, typer.Option(min=2, max=24, help="Also try LBP with this P.")] = None,
    radius: Annotated[float, typer.Option(min=0.5, max=8, help="The R that goes with --points.")] = 1,
    levels: Annotated[
        list[int] | None,
        typer.Option(min=2, max=256, help="Grey levels to try; repeat it. [default: 4 to 256]"),
    ] = None,
) -> None:
    """Rerun three papers' experiments on each data directory, and write tables and plots."""
    if not directories:
        if not os.environ.get("EDGEFACE_FACES"):
            raise EdgefaceError("Name a data directory, or set EDGEFACE_FACES.")
        directories = [Path(os.environ["EDGEFACE_FACES"], name) for name in ("orl", "yale-b")]
    circles = (*texture_analysis.CIRCLES, *([(points, radius)] if points else []))
    for directory in directories:
        dataset, report = (
            Dataset.from_directory(directory),
            Report(output_directory / directory.resolve().name),
        )
        report.write_text(
            f"# {directory.resolve().name}: {len(dataset.labels)} photos of {dataset.labels.max() + 1} people"
        )
        texture_analysis.run_experiments(dataset, report, circles)
        directional.run_experiments(dataset, report)
        cooccurrence.run_experiments(dataset, report, tuple(levels or cooccurrence.LEVELS))


if __name__ == "__main__":
    run_app(app)
