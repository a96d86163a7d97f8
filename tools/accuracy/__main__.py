"""Measure error rates on subjects who were used neither for training nor for calibration."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np

from edgeface.biometrics.thresholds import compute_calibrated_threshold
from edgeface.models.registry import load_pipeline
from edgeface.vision.image_files import list_photos_by_person
from edgeface.vision.pipeline_config import PipelineConfig, TemplateKind
from tools.accuracy import conditions, fairness, lighting, photos
from tools.accuracy.attempts import AttemptScores, count_false_matches, simulate_sites
from tools.accuracy.photos import TemplateSet
from tools.inputs import add_inputs, prepare_models
from tools.peers import DLIB, LBPH, OPENCV_PAIR, run_peer_job
from tools.people import MUCT_TWINS, Part, list_lfw_people, list_muct_people, list_orl_people
from tools.tables import print_table

type Row = list[object]

_CONFIG_BY_LABEL = {
    **{f"`{kind}`": PipelineConfig.from_names(kind) for kind in TemplateKind},
    "`lbp`, YuNet": PipelineConfig.from_names("lbp", "yunet"),
}
_COMPARED_FPIRS = (0.01, 0.001)
_COMPARED_SETS = ("Georgia Tech", "ORL", "MUCT", "LFW")
_PEER_SETS = ("Georgia Tech", "ORL")
_SITE_SIZES = (5, 25, 137, 500)
_TYPICAL_SITE_SIZE = 25
_GROUP_FMR = 0.001


class AccuracyReport:
    def __init__(self, faces: Path, models: Path) -> None:
        self._faces, self._models = faces, models
        muct = list_photos_by_person(faces / "muct")
        self._people = {
            "Georgia Tech": list_photos_by_person(faces / "georgia-tech"),
            "ORL": list_orl_people(faces, Part.TEST),
            "MUCT": list_muct_people(faces, Part.TEST),
            "LFW": list_lfw_people(faces, Part.TEST),
            "London": list_photos_by_person(faces / "london"),
            "All of ORL": list_photos_by_person(faces / "orl"),
            "Twins": {name: muct[name] for name in MUCT_TWINS},
        }
        self._get_templates = cache(self._extract_templates)

    def _extract_templates(self, config: PipelineConfig, set_name: str) -> TemplateSet:
        return TemplateSet.from_people(config, self._models, self._people[set_name])

    def _get_attempts(self, config: PipelineConfig, set_name: str) -> AttemptScores:
        return AttemptScores.from_template_set(self._get_templates(config, set_name))

    def _format_fnirs(self, set_name: str, scorers: list[photos.Scorer]) -> str:
        subject_indices = photos.build_subject_indices(self._people[set_name])
        return " / ".join(
            f"{min(photos.compute_fnir_at(fpir, scorer, subject_indices) for scorer in scorers):.1%}"
            for fpir in _COMPARED_FPIRS
        )

    def print_photos(self) -> None:
        print_by_template(
            "FNIR of single photos at FPIR 1% / 0.1%",
            _COMPARED_SETS,
            lambda config: [
                self._format_fnirs(name, [self._get_templates(config, name).compute_scores])
                for name in _COMPARED_SETS
            ],
        )
        cases = [(name, photos.ENROLLED) for name in _COMPARED_SETS] + [("Georgia Tech", 1)]
        print_by_template(
            "FNIR of single photos at default thresholds",
            [f"{name}, {count} enrolled" for name, count in cases],
            lambda config: [
                f"{photos.compute_default_fnir(config, self._get_templates(config, name), count):.1%}"
                for name, count in cases
            ],
        )

    def _build_peer_scorers(self, peer: str, set_name: str) -> list[photos.Scorer]:
        """By the best enrolled photo, as the peers do, and by the mean over them, which can be better."""
        paths = photos.list_paths(self._people[set_name])
        scores = np.ma.masked_invalid(run_peer_job(peer, "similarities", models=self._models, paths=paths))
        return [
            lambda enrolled: scores[:, enrolled].max(axis=2).filled(photos.NO_FACE_SCORE),
            lambda enrolled: scores[:, enrolled].mean(axis=2).filled(photos.NO_FACE_SCORE),
        ]

    def print_peers(self) -> None:
        rows = (
            [peer, *(self._format_fnirs(name, self._build_peer_scorers(peer, name)) for name in _PEER_SETS)]
            for peer in (LBPH, OPENCV_PAIR, DLIB)
        )
        print_table("FNIR of single photos at FPIR 1% / 0.1%", ["Peer", *_PEER_SETS], rows)

    def _list_site_cases(self, config: PipelineConfig) -> dict[str, AttemptScores]:
        muct, groups = self._get_attempts(config, "MUCT"), fairness.build_muct_groups(self._people["MUCT"])
        return {
            "MUCT": muct,
            "MUCT women": muct.select_subjects(groups["Women"]),
            "MUCT men": muct.select_subjects(groups["Men"]),
            **{name: self._get_attempts(config, name) for name in ("Georgia Tech", "London", "LFW")},
        }

    def print_attempts(self) -> None:
        def generate_rows() -> Iterator[Row]:
            for label, config in _CONFIG_BY_LABEL.items():
                for name, attempts in self._list_site_cases(config).items():
                    sizes = [size for size in _SITE_SIZES if size < len(attempts.references)]
                    rates = {size: simulate_sites(config, attempts, size) for size in sizes}
                    counts = [str(count_false_matches(config, attempts, size)) for size in _SITE_SIZES]
                    yield [
                        label,
                        name,
                        *(f"{rates[size][0]:.3%}" if size in rates else "" for size in _SITE_SIZES),
                        f"{' / '.join(counts)} of {len(attempts.non_mated_scores):,}",
                        f"{rates[_TYPICAL_SITE_SIZE][1]:.1%}" if not attempts.is_enrolled.all() else "",
                    ]

        header = ["Template", "Subjects", *(f"FPIR, {size}" for size in _SITE_SIZES), "False matches", "FNIR"]
        print_table("Attempts at default thresholds, by gallery size", header, generate_rows())
        print_by_template(
            "MUCT's twins",
            ["Highest score", "Threshold"],
            lambda config: [
                f"{self._get_attempts(config, 'Twins').non_mated_scores.max():.2f}",
                f"{compute_calibrated_threshold(config, _TYPICAL_SITE_SIZE):.2f}",
            ],
        )

    def _generate_group_rows(self, config: PipelineConfig) -> Iterator[Row]:
        threshold = compute_calibrated_threshold(config, _TYPICAL_SITE_SIZE)
        for name, photo_count, groups in (
            ("MUCT", photos.ENROLLED, fairness.build_muct_groups(self._people["MUCT"])),
            ("London", 1, fairness.build_london_groups(self._people["London"], self._faces / "london")),
        ):
            template_set = self._get_templates(config, name)
            pooled = fairness.compute_group_scores(
                template_set, photo_count, np.ones(len(self._people[name]), bool)
            )
            loose_threshold = np.quantile(pooled.non_mated, 1 - _GROUP_FMR)
            for group, mask in groups.items():
                scores = fairness.compute_group_scores(template_set, photo_count, mask)
                yield [
                    f"{name}: {group}",
                    mask.sum(),
                    f"{scores.non_mated.mean():.3f}",
                    f"{np.sum(scores.non_mated >= threshold)} of {len(scores.non_mated):,}",
                    f"{np.mean(scores.non_mated >= loose_threshold):.2%}",
                    f"{np.sum(scores.mated < threshold)} of {len(scores.mated):,}",
                ]

    def print_fairness(self) -> None:
        header = [
            "Group",
            "Subjects",
            "Non-mated mean",
            "False matches",
            "FMR at 0.1% overall",
            "False non-matches",
        ]
        for kind in TemplateKind:
            print_table(
                f"`{kind}` by group", header, self._generate_group_rows(PipelineConfig.from_names(kind))
            )

    def print_conditions(self) -> None:
        people = self._people["Georgia Tech"]

        def build_cells(config: PipelineConfig) -> Row:
            pipeline = load_pipeline(config, self._models)
            thumbnail_count = len(list(conditions.generate_thumbnail_templates(pipeline, people)))
            results = Counter(conditions.classify_dark_frames(pipeline, people))
            return [
                thumbnail_count,
                ", ".join(f"{count} {result}" for result, count in results.most_common()),
            ]

        print_by_template(f"Of {len(people)} subjects", ["Thumbnails enrolled", "Dark frames"], build_cells)

    def print_lighting(self) -> None:
        def build_cells(config: PipelineConfig) -> Row:
            accuracies = lighting.compute_band_accuracies(
                load_pipeline(config, self._models), self._faces / "yale-b"
            )
            return [f"{accuracy:.1%}" for accuracy in accuracies]

        header = ["Template", *(f"{low} to {high} degrees" for low, high in lighting.ANGLE_BANDS)]
        rows = ([f"`{kind}`", *build_cells(PipelineConfig.from_names(kind))] for kind in TemplateKind)
        print_table("Rank-1 accuracy on Yale B", header, rows)

    def print_closed_set(self) -> None:
        print_by_template(
            "Rank-1 hits among ORL's 40 subjects",
            ["By held-out photo"],
            lambda config: [photos.count_rank_one_hits(self._get_templates(config, "All of ORL"))],
        )


def print_by_template(
    title: str, header: Iterable[str], build_cells: Callable[[PipelineConfig], Row]
) -> None:
    rows = ([label, *build_cells(config)] for label, config in _CONFIG_BY_LABEL.items())
    print_table(title, ["Template", *header], rows)


def main() -> None:
    sections = ("attempts", "photos", "fairness", "conditions", "lighting", "closed_set", "peers")
    parser = argparse.ArgumentParser(prog="python -m tools.accuracy", description=__doc__)
    add_inputs(parser)
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    options = parser.parse_args()
    report = AccuracyReport(options.faces, prepare_models(options.models))
    for section in options.only:
        getattr(report, f"print_{section}")()


if __name__ == "__main__":
    main()
