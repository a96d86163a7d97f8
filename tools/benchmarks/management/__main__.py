"""Measure every `edgeface-enroll` command, console route and API route, on sites of three sizes.

The sites are built in --cache on first use. Each suite then runs on a fresh copy, and prints its slowest
cases first. The exit status is 1 if a command or a route has no case. Linux only.
"""

import argparse
import os
import re
import sys
from pathlib import Path

from tools.benchmarks.management import commands, routes
from tools.benchmarks.management.client import measure_routes
from tools.benchmarks.management.sites import SIZES, Size, ensure_inputs
from tools.benchmarks.management.workspace import Measurement, open_workspace
from tools.tables import print_table

_SUITES = {
    "commands": (commands.measure_commands, commands.CASES),
    "pages": (measure_routes, routes.PAGE_CASES),
    "forms": (measure_routes, routes.FORM_CASES),
}


def run_suite(name: str, pattern: str, input_directory: Path, size: Size) -> dict[str, Measurement]:
    measure_cases, cases = _SUITES[name]
    measurements = {}
    with open_workspace(input_directory, size) as workspace:
        if name == "commands":
            workspace.append_door_events(size.event_count // 100)
        for case, measurement in measure_cases(
            workspace, [each for each in cases if re.search(pattern, each)]
        ):
            measurements[case] = measurement
            print(f"{size.name}: {measurement.seconds:.3f} s, {case}", file=sys.stderr)
    return measurements


def print_results(title: str, results: dict[str, dict[str, Measurement]]) -> None:
    """`results` holds each size's measurements by case, from the smallest size to the largest."""
    *_, (largest_name, largest) = results.items()
    previous = [*results.values()][-2:][0]
    header = [title, *(f"{name}, s" for name in results), "Growth", f"{largest_name}, CPU s", "MB", "Growth"]
    rows = (
        (
            f"`{case}`",
            *(f"{measurements[case].seconds:.3f}" for measurements in results.values()),
            f"{result.seconds / previous[case].seconds:.1f}x",
            f"{result.cpu_seconds:.3f}",
            f"{result.peak_megabytes:.0f}",
            f"{result.peak_megabytes / previous[case].peak_megabytes:.1f}x",
        )
        for case, result in sorted(largest.items(), key=lambda item: item[1], reverse=True)
    )
    print_table(title, header, rows)


def main() -> None:
    size_names = [size.name for size in SIZES]
    parser = argparse.ArgumentParser(prog="python -m tools.benchmarks.management", description=__doc__)
    parser.add_argument("suites", nargs="*", choices=list(_SUITES), help="all if left out")
    parser.add_argument("--cache", type=Path, default=Path(".cache/sites"))
    parser.add_argument(
        "--models", default=os.environ.get("EDGEFACE_MODELS"), help="by default EDGEFACE_MODELS"
    )
    parser.add_argument("--sizes", nargs="+", choices=size_names, default=size_names)
    parser.add_argument(
        "--match", default="", metavar="REGEX", help="only these cases; some need earlier ones"
    )
    parser.add_argument("--build-only", action="store_true")
    options = parser.parse_args()
    if not options.models:
        parser.error("give --models or set EDGEFACE_MODELS, so that no download is timed")
    os.environ["EDGEFACE_MODELS"] = str(Path(options.models).resolve())

    inputs = {
        size: ensure_inputs(options.cache.resolve(), size) for size in SIZES if size.name in options.sizes
    }
    if options.build_only:
        return
    for name in options.suites or _SUITES:
        results = {size.name: run_suite(name, options.match, path, size) for size, path in inputs.items()}
        print_results(name.capitalize(), results)
    for endpoint, reason in routes.EXCLUDED_ENDPOINTS.items():
        print(f"\nExcluded: {endpoint}. {reason}")
    if unmeasured := commands.list_unmeasured_commands() + routes.list_unmeasured_routes():
        raise SystemExit(f"No case measures: {', '.join(unmeasured)}")


if __name__ == "__main__":
    main()
