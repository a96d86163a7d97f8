"""Time a real terminal on mock pins: startup, memory, grants by each method, `doctor` and each exit.

python -m tools.benchmarks.door [--models DIR] [--runs N] [--visits N] [--people N...]
"""

import argparse
import signal
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import cv2
import numpy as np

from edgeface import samples
from edgeface.access.credentials import hash_pin
from edgeface.access.rules import Rules, Subject
from edgeface.biometrics.gallery import Gallery, build_reference
from edgeface.biometrics.thresholds import compute_threshold
from edgeface.models.registry import fetch_models, fetch_passive_models, load_pipeline
from edgeface.protocol.bundle import Bundle, pack_bundle
from edgeface.samples import visits
from edgeface.terminal.storage.state import DoorState
from edgeface.vision.pipeline_config import PipelineConfig
from edgeface.vision.vectors import quantize_vectors
from tools.harness.terminal import (
    ALL_INPUTS,
    Terminal,
    build_startup_environment,
    get_script_path,
    measure_command_cpu,
)

SAMPLE_PERSON = 26
_CONFIG = f"[door]\nunlock_seconds = 0.5\n[pins]{ALL_INPUTS}"
_PIN, _PIN_SALT = "481937", "salt"
_VIDEO_NAME = "visit.avi"
# Makes the controller process print the capture time of each identifying frame.
_CAPTURE_TIME_HOOK = """
    import sys
    if "run" in sys.orig_argv:
        from edgeface.terminal.service import Service

        def handle_report(self, report, original=Service.handle_report):
            original(self, report)
            outcome = report.observation.outcome
            if outcome and outcome.verdict == "identified":
                print("captured_at", outcome.captured_at, file=sys.stderr, flush=True)

        Service.handle_report = handle_report
"""


def store_gallery(state: DoorState, models_directory: Path | None, people_count: int) -> None:
    """Store one real subject among random references: `lbp+sface` with the classifier, or plain `lbp`."""
    pipeline_config = PipelineConfig.from_names("lbp+sface" if models_directory else "lbp")
    state.create_directory()
    fetch_models(pipeline_config.networks, state.models_directory, models_directory)
    if models_directory:
        fetch_passive_models(state.models_directory, models_directory)
    pipeline = load_pipeline(pipeline_config, state.models_directory)
    frames = (samples.render_frame(SAMPLE_PERSON, index) for index in range(samples.PHOTOS_PER_PERSON))
    reference = build_reference([pipeline.sample(frame).template for frame in frames])
    random_vectors = np.random.default_rng(0).normal(size=(people_count - 1, len(reference)))
    references = np.vstack([reference, quantize_vectors(random_vectors)])
    ids = tuple(f"{index:016x}" for index in range(people_count))
    gallery = Gallery(ids, references, pipeline.extractor_id, compute_threshold(pipeline_config, references))
    pin_hashes = [hash_pin(_PIN, _PIN_SALT), *(f"1${index:032x}" for index in range(1, people_count))]
    subjects = (
        Subject(subject_id, f"Person {index}", cards=(str(index + 1),), pin_hash=pin_hashes[index])
        for index, subject_id in enumerate(ids)
    )
    rules = Rules(tuple(subjects), pin_salt=_PIN_SALT)
    state.store_bundle(pack_bundle(Bundle(pipeline_config, gallery, rules)))


def write_visit_video(path: Path) -> None:
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 15, samples.FRAME_SIZE)
    for image in visits.render_empty_scene(45) + visits.render_turn(SAMPLE_PERSON):
        writer.write(image)
    writer.release()


def measure_run(directory: Path, signal_number: signal.Signals) -> dict[str, float]:
    """Start a terminal, and end it with `signal_number` while the lock is released."""
    terminal = Terminal(directory, camera=directory / _VIDEO_NAME, config="[door]\nunlock_seconds = 60\n")
    figures, started_at = {}, time.monotonic()
    with terminal:
        figures["start to ready for cards and sync, s"] = time.monotonic() - started_at
        figures["CPU time until then, s"] = terminal.measure_cpu_seconds()
        terminal.wait_for(event="camera", state="ok")
        figures["start to the first processed frame, s"] = time.monotonic() - started_at
        terminal.wait_for(event="unlocked")
        figures["memory (PSS) after a grant, MB"] = terminal.measure_pss_megabytes()
        signalled_at = time.monotonic()
        terminal.stop(signal_number)
    if signal_number is signal.SIGKILL:
        terminal.run_lock_command()
    locked_at, level = terminal.read_history()[-1]
    assert level == 0
    figures[f"{signal_number.name} to locked, s"] = locked_at - signalled_at
    return figures


def measure_relay_latencies(directory: Path, visit_count: int) -> list[float]:
    """Return the seconds from the capture of each deciding frame to the release of the lock."""
    terminal = Terminal(
        directory / "latency",
        state=directory / "state",
        camera=directory / _VIDEO_NAME,
        config=_CONFIG,
        env=build_startup_environment(directory, _CAPTURE_TIME_HOOK),
    )
    run_started_at = time.monotonic()
    with terminal:
        for _ in range(visit_count):
            terminal.wait_for(event="locked")
    capture_times = [
        float(line.split()[1]) for line in terminal.errors.splitlines() if line.startswith("captured_at")
    ]
    release_times = [
        timestamp for timestamp, level in terminal.read_history() if level and timestamp > run_started_at
    ]
    return [
        released_at - max(captured_at for captured_at in capture_times if captured_at <= released_at)
        for released_at in release_times
    ]


def measure_input_latencies(directory: Path, command: str, count: int) -> list[float]:
    """Return the seconds from the end of each reader input to the release of the lock."""
    with Terminal(directory / "reader", state=directory / "state", config=_CONFIG) as terminal:
        latencies = []
        for _ in range(count):
            sent_at = time.monotonic()
            terminal.send(command)
            terminal.wait_for(event="locked")
            latencies.append(terminal.read_history()[-2][0] - sent_at)
    return latencies


def print_latencies(label: str, latencies: list[float]) -> None:
    median_ms, tail_ms = 1000 * np.percentile(latencies, [50, 99])
    print(
        f"  {label} to relay, ms: median {median_ms:.1f}, 99th percentile {tail_ms:.1f} of {len(latencies)}"
    )


def measure_door(directory: Path, arguments: argparse.Namespace) -> None:
    values_by_label = defaultdict(list)
    for signal_number in (signal.SIGTERM, signal.SIGKILL) * arguments.runs:
        for label, value in measure_run(directory, signal_number).items():
            values_by_label[label].append(value)
    for label, values in values_by_label.items():
        print(f"  {label}: median {median(values):.3f}, worst {max(values):.3f} of {len(values)}")
    print_latencies("deciding frame", measure_relay_latencies(directory, arguments.visits))
    print_latencies("card", measure_input_latencies(directory, "card 1", arguments.visits))
    print_latencies("PIN", measure_input_latencies(directory, f"keys {_PIN}#", arguments.visits))
    flags = ["--state", str(directory / "state"), "--pins", "mock", "--camera", "none"]
    started_at = time.monotonic()
    cpu_seconds = measure_command_cpu([get_script_path("edgeface"), "doctor", *flags], (0, 1))
    print(f"  `doctor` without a camera: {time.monotonic() - started_at:.2f} s, {cpu_seconds:.2f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, help="the ONNX files, to time lbp+sface and not lbp")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--visits", type=int, default=100)
    parser.add_argument(
        "--people", type=int, nargs="+", default=[1000], help="each with a face, card and PIN"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_visit_video(directory / _VIDEO_NAME)
        for people_count in arguments.people:
            print(f"{people_count:,} people", flush=True)
            store_gallery(DoorState(directory / "state"), arguments.models, people_count)
            measure_door(directory, arguments)


if __name__ == "__main__":
    main()
