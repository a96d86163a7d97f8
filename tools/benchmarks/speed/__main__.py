"""Time edgeface and its peers one after the other, on one core, on the same inputs. Linux only."""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from tools.benchmarks.speed import commands, frames
from tools.benchmarks.speed.timing import Inputs, Row
from tools.inputs import add_inputs, prepare_models
from tools.tables import print_table


def main() -> None:
    cores = os.sched_getaffinity(0)
    parts: dict[str, Callable[[Inputs], Iterator[Row]]] = {
        "visits": frames.time_visits,
        "identify": commands.time_identify,
        "descriptors": frames.time_descriptors,
        "empty": frames.time_empty_scene,
        "search": frames.time_search,
        "import": partial(commands.time_import, cores=cores),
    }
    parser = argparse.ArgumentParser(prog="python -m tools.benchmarks.speed", description=__doc__)
    add_inputs(parser)
    parser.add_argument("--visits", type=Path, required=True, help="the directory of rendered visits")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    os.sched_setaffinity(0, {min(cores)})
    with tempfile.TemporaryDirectory() as directory:
        inputs = Inputs(options.faces, prepare_models(options.models), options.visits, Path(directory))
        rows = (row for name in options.only for row in parts[name](inputs))
        print_table("Speed", ["Work", "edgeface", "Peer", "Ratio"], rows)


if __name__ == "__main__":
    main()
