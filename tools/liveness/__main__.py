"""Measure how often members pass and attacks pass, for each liveness check and for the whole door."""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from edgeface.biometrics.gallery import Gallery
from edgeface.biometrics.outcome import Check, Prompt, TurnPolicy, Verdict
from edgeface.devices.cameras import read_recording
from edgeface.models.registry import load_passive_nets, load_pipeline
from edgeface.vision.pipeline import Pipeline
from edgeface.vision.pipeline_config import PipelineConfig
from tools.inputs import add_inputs, prepare_models
from tools.liveness import scenarios
from tools.liveness.measurement import CachingDetector, DoorConfig, build_gallery, iter_track_checks
from tools.liveness.scenarios import Clip, Scenario
from tools.tables import print_table

_DEFAULT_DOOR, _NO_TURN_DOOR = "`lbp+sface`", "`lbp+sface`, no turn"


@dataclass
class Report:
    doors: Mapping[str, DoorConfig]
    is_verbose: bool
    passes: defaultdict[tuple[bool, str], defaultdict[str, list[bool]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list))
    )
    """By (is_attack, row), then by column."""
    latencies: defaultdict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    member_counts: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add_scenario(self, scenario: Scenario, label_filter: str) -> None:
        pipelines = {door.pipeline for door in self.doors.values()}
        galleries = {pipeline: build_gallery(pipeline, scenario.photos_by_person) for pipeline in pipelines}
        for clip in scenario.clips:
            if label_filter in clip.label:
                self._add_clip(clip, galleries)

    def _add_clip(self, clip: Clip, galleries: Mapping[Pipeline, Gallery]) -> None:
        frames, row = list(clip.render_frames()), self.passes[clip.is_attack, clip.label]
        default_door = self.doors[_DEFAULT_DOOR]
        for pipeline in galleries:
            if isinstance(pipeline.detector, CachingDetector):
                pipeline.detector.clear_cache()
        # An arriving face can break its track, so the checks are judged on the last one.
        tracks = list(iter_track_checks(default_door.pipeline.detector, default_door.passive_nets, frames))
        for check in {check for track in tracks for check in track}:
            row[check].append(any(track.get(check) for track in (tracks if clip.is_attack else tracks[-1:])))
        for name, door in self.doors.items():
            result = door.run_visit(galleries[door.pipeline], frames, clip.person)
            row[name].append(result.granted_at is not None)
            if self.is_verbose and row[name][-1] == clip.is_attack:
                denials = [(each.verdict.value, each.detail) for each in result.denials]
                print(clip.label, clip.person, name, result.granted_at, denials, file=sys.stderr)
            if clip.is_attack:
                continue
            is_granted = result.granted_at is not None
            self.member_counts["Denied, then granted", name] += is_granted and bool(result.denials)
            self.member_counts["Logged as an attack", name] += any(
                each.verdict is Verdict.ATTACK_SUSPECTED for each in result.denials
            )
            self.member_counts["Refused and told that it is too dark", name] += (
                not is_granted and Prompt.TOO_DARK in result.prompts
            )
            if result.granted_at is not None and clip.motion_start is not None:
                start = result.first_seen_at if name == _NO_TURN_DOOR else clip.motion_start
                self.latencies[clip.label, name].append(0.0 if start is None else result.granted_at - start)

    def print_tables(self) -> None:
        columns = [*Check, *self.doors]
        for is_attack, title in (
            (False, "Members who passed (1 - BPCER)"),
            (True, "Attacks that passed (APCER)"),
        ):
            rows = [
                [
                    label,
                    *(f"{sum(row[each])}/{len(row[each])}" if row[each] else "skipped" for each in columns),
                ]
                for (is_attack_row, label), row in self.passes.items()
                if is_attack_row == is_attack
            ]
            print_table(title, ["Input", *columns], rows)
        labels = dict.fromkeys(label for label, _ in self.latencies)
        print_table(
            "Median seconds to the grant, from the start of the turn (no turn: the first tracked frame)",
            ["Input", *self.doors],
            (
                [
                    label,
                    *(f"{median(self.latencies[label, name] or [float('nan')]):.2f}" for name in self.doors),
                ]
                for label in labels
            ),
        )
        labels = dict.fromkeys(label for label, _ in self.member_counts)
        rows = [[label, *(str(self.member_counts[label, name]) for name in self.doors)] for label in labels]
        print_table("Members' visits", ["Visits", *self.doors], rows)


def _load_doors(models_directory: Path) -> dict[str, DoorConfig]:
    nets = load_passive_nets(models_directory)
    joined, texture = (
        load_pipeline(PipelineConfig.from_names(name), models_directory) for name in ("lbp+sface", "lbp")
    )
    for pipeline in (joined, texture):
        pipeline.detector = CachingDetector(pipeline.detector)
    return {
        _DEFAULT_DOOR: DoorConfig(joined, nets),
        "`lbp+sface`, no classifier": DoorConfig(joined, {}),
        "`lbp`": DoorConfig(texture, nets),
        "`lbp`, no classifier": DoorConfig(texture, {}),
        _NO_TURN_DOOR: DoorConfig(joined, nets, TurnPolicy.FALLBACK),
    }


def _iter_scenarios(arguments: argparse.Namespace, door: DoorConfig) -> Iterator[Scenario]:
    for value in arguments.videos:
        directory, _, motion_start = value.partition("@")
        yield scenarios.load_video_scenario(
            Path(directory), float(motion_start) if motion_start else None, arguments.part
        )
    if "prints" in arguments.sets:
        yield from scenarios.iter_print_scenarios(arguments.faces, arguments.part)
    if "rendered" in arguments.sets:
        yield scenarios.build_rendered_scenario(arguments.faces, door.pipeline.detector, arguments.part)


def _print_crowd_table(
    faces_directory: Path, models_directory: Path, doors: Mapping[str, DoorConfig]
) -> None:
    rows = []
    for name in (_DEFAULT_DOOR, "`lbp`"):
        frames = read_recording(faces_directory / "video/doorway-crowd.mp4")
        detector = load_pipeline(doors[name].pipeline.pipeline_config, models_directory).detector
        tracks = list(iter_track_checks(detector, doors[name].passive_nets, frames))
        results = [(track[Check.SCENE], track[Check.PASSIVE]) for track in tracks]
        rows.append([name, len(results), *map(sum, zip(*results, strict=True)), sum(map(all, results))])
    print_table("A real crowd", ["Detector of", "Tracks", "Scene", "Passive", "Both"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_inputs(parser)
    parser.add_argument("--part", choices=("development", "test", "all"), default="test")
    sets = ["prints", "rendered", "crowd"]
    parser.add_argument("--sets", nargs="*", choices=sets, default=sets)
    parser.add_argument(
        "--videos",
        nargs="*",
        default=[],
        metavar="DIRECTORY[@SECONDS]",
        help=f"{scenarios.load_video_scenario.__doc__} SECONDS is when the turn starts.",
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="measure only the rows that contain TEXT")
    parser.add_argument("--verbose", action="store_true", help="print each wrong decision")
    arguments = parser.parse_args()

    models_directory = prepare_models(arguments.models)
    report = Report(_load_doors(models_directory), arguments.verbose)
    for scenario in _iter_scenarios(arguments, report.doors[_DEFAULT_DOOR]):
        report.add_scenario(scenario, arguments.only)
    report.print_tables()
    if "crowd" in arguments.sets:
        _print_crowd_table(arguments.faces, models_directory, report.doors)


if __name__ == "__main__":
    main()
