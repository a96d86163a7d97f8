"""What the speed comparisons share: the inputs, the clock and the form of a result."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from edgeface.vision.arrays import Image
from tools.peers import run_peer_job
from tools.people import People

Row = list[str]
ROUND_COUNT = 3


@dataclass(frozen=True)
class Timing:
    seconds: float
    accuracy: str = ""

    def __str__(self) -> str:
        return f"{float(f'{1000 * self.seconds:.3g}'):,g} ms" + (
            f", {self.accuracy}" if self.accuracy else ""
        )


def format_comparison(work: str, our_timing: Timing, peer: str, peer_timing: Timing) -> Row:
    return [
        work,
        str(our_timing),
        f"{peer}: {peer_timing}",
        f"{peer_timing.seconds / our_timing.seconds:.1f}x",
    ]


def measure_cpu_seconds[Item](function: Callable[[Item], object], items: Sequence[Item]) -> float:
    """Return the CPU seconds for each item, as the median of ROUND_COUNT rounds."""

    def time_round() -> float:
        started_at = time.process_time()
        for item in items:
            function(item)
        return (time.process_time() - started_at) / len(items)

    return median(time_round() for _ in range(ROUND_COUNT))


def format_accuracy(results: Iterable[object], expected_names: Sequence[str]) -> str:
    correct_count = sum(result == expected for result, expected in zip(results, expected_names, strict=True))
    return f"{correct_count} of {len(expected_names)} named"


@dataclass(frozen=True)
class Inputs:
    faces: Path
    models: Path
    videos: Path
    temporary_directory: Path

    def run_peer(
        self, peer: str, job: str, images: Sequence[Image] = (), **arguments: Any
    ) -> tuple[float, list[Any]]:
        """Return a peer's seconds for each item, and its results."""
        if images:
            arguments["array"] = self.temporary_directory / "images.npy"
            np.save(self.temporary_directory / "images.npy", np.array(images))
        result = run_peer_job(peer, job, **arguments)
        return result["seconds"], result["results"]

    def link_photos(self, name: str, people: People) -> Path:
        for person, photos in people.items():
            (self.temporary_directory / name / person).mkdir(parents=True, exist_ok=True)
            for photo in photos:
                link = self.temporary_directory / name / person / photo.name
                if not link.exists():
                    link.symlink_to(photo.resolve())
        return self.temporary_directory / name

    def create_site(self, name: str, template: str) -> Path:
        run_enroll(self.temporary_directory / name, "init", "--template", template, "--models", self.models)
        return self.temporary_directory / name


def run_enroll(site: Path, *arguments: str | Path) -> tuple[float, str]:
    """Run `edgeface-enroll`: return its wall-clock seconds and its output."""
    command = [Path(sys.executable).with_name("edgeface-enroll"), "--site", site, *arguments]
    started_at = time.perf_counter()
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if not result.stdout:
        raise RuntimeError(result.stderr)
    return time.perf_counter() - started_at, result.stdout
