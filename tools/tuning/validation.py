"""Check `tune`'s recommendations and intervals on random sites of real people.

Each site's members are enrolled from one session. Their other sessions are the door's log, and each session
of everyone else is a stranger's attempt, with all its tries.
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np

from edgeface.biometrics.bounds import compute_binomial_bounds, format_percent
from edgeface.biometrics.gallery import build_reference
from edgeface.biometrics.thresholds import MAX_TRIES, compute_threshold
from edgeface.management.sampling import probe_photos
from edgeface.management.tuning.analysis import Analysis
from edgeface.management.tuning.attempts import ATTEMPT, Source
from edgeface.management.tuning.history import History
from edgeface.management.tuning.measurement import analyze_history
from edgeface.management.tuning.recommendation import estimate_operating_point, recommend_threshold
from edgeface.vision.arrays import Floats
from edgeface.vision.pipeline_config import PipelineConfig, TemplateKind
from edgeface.vision.vectors import normalize_vectors, quantize_vectors
from tools.inputs import add_inputs, prepare_models
from tools.people import Part, list_muct_people
from tools.tables import print_table

TARGETS = (0.01, 0.001)
_VISITS_PER_SESSION = 3


@dataclass(frozen=True)
class Population:
    """Unit-length templates, shaped (session, try, dimension), and the person of each session."""

    pipeline_config: PipelineConfig
    sessions: Floats
    people: Floats


@dataclass(frozen=True)
class SiteResult:
    """One site's rates at the threshold recommended for one target."""

    fpir: float
    fnir: float
    calibrated_fnir: float
    is_interval_rejected: bool
    """The strangers' errors are incompatible with the model's interval, by an exact binomial test."""


def load_population(
    people: Mapping[str, Sequence[Path]], pipeline_config: PipelineConfig, models_directory: Path
) -> Population:
    """Each MAX_TRIES consecutive photos of a person are a session. A photo without a face is skipped."""
    paths = [path for photos in people.values() for path in photos]
    templates = dict(zip(paths, probe_photos(pipeline_config, models_directory, paths), strict=True))
    sessions, person_indices = [], []
    for index, photos in enumerate(people.values()):
        for session in batched(photos, MAX_TRIES, strict=False):
            if usable := [each for path in session if isinstance(each := templates[path], np.ndarray)]:
                sessions.append(normalize_vectors(np.resize(usable, (MAX_TRIES, len(usable[0])))))
                person_indices.append(index)
    return Population(pipeline_config, np.array(sessions), np.array(person_indices))


def build_log(scores: Floats, people: Floats, threshold: float, random: np.random.Generator) -> Floats:
    """Return what a door logs for `scores`, shaped (attempt, try, member). Every attempt is labelled."""
    scores = scores[np.arange(len(scores))[:, None], random.random(scores.shape[:2]).argsort(axis=1)]
    best_scores = scores.max(axis=2)
    is_match = best_scores >= threshold
    logged_tries = np.where(is_match.any(axis=1), is_match.argmax(axis=1), best_scores.argmax(axis=1))
    logged = scores[np.arange(len(scores)), logged_tries]
    ranking = np.argsort(-logged, axis=1)[:, :2]
    attempts = np.zeros(len(scores), ATTEMPT)
    attempts["nearest"], attempts["runner_up"] = ranking.T
    attempts["score"], attempts["runner_up_score"] = np.take_along_axis(logged, ranking, 1).T
    attempts["identified"] = attempts["granted"] = is_match.any(axis=1)
    attempts["tries"] = np.where(attempts["identified"], logged_tries + 1, MAX_TRIES)
    attempts["threshold"], attempts["gallery_size"] = threshold, scores.shape[2]
    attempts["person"], attempts["enrolled"], attempts["source"] = people, True, Source.OPERATOR
    return attempts


def simulate_site(
    population: Population, member_count: int, random: np.random.Generator
) -> tuple[Analysis, Floats, Floats]:
    """Return a random site's analysis, and the best scores of its members' and its strangers' attempts.

    Half of the sites enroll five photos a member, and the others one.
    """
    people = population.people
    members = np.sort(random.choice(np.unique(people), member_count, replace=False))
    enrolled_rows, photo_count = np.searchsorted(people, members), random.choice([1, MAX_TRIES])
    enrolled = population.sessions[enrolled_rows, :photo_count]
    references = np.stack([build_reference(list(quantize_vectors(templates))) for templates in enrolled])
    scores = population.sessions @ normalize_vectors(references).T
    is_member = np.isin(people, members)
    rows = np.setdiff1d(np.flatnonzero(is_member), enrolled_rows).repeat(_VISITS_PER_SESSION)
    columns = np.searchsorted(members, people[rows])

    threshold = compute_threshold(population.pipeline_config, references)
    attempts = build_log(scores[rows], columns, threshold, random)
    analysis = analyze_history(
        History(attempts, list(map(str, members)), ["door"], np.zeros(member_count)),
        population.pipeline_config,
        gallery_size=member_count,
        threshold=threshold,
        calibrated=threshold,
        target=TARGETS[0],
    )
    return analysis, scores[rows, :, columns].max(axis=1), scores[~is_member].max(axis=(1, 2))


def validate_sites(
    population: Population, member_count: int, site_count: int
) -> dict[float, list[SiteResult]]:
    """Return the results of `site_count` random sites, by target."""
    random = np.random.default_rng(member_count)
    results: dict[float, list[SiteResult]] = {target: [] for target in TARGETS}
    for _ in range(site_count):
        analysis, mated, non_mated = simulate_site(population, member_count, random)
        for target in TARGETS:
            threshold = recommend_threshold(analysis, target).threshold or 1.0
            interval = estimate_operating_point(analysis, threshold).fpir
            error_count = int((non_mated >= threshold).sum())
            lower, upper = compute_binomial_bounds(error_count, len(non_mated))
            fnir, default_fnir = (float((mated < each).mean()) for each in (threshold, analysis.calibrated))
            is_rejected = lower > interval.upper or upper < interval.lower
            results[target].append(SiteResult(error_count / len(non_mated), fnir, default_fnir, is_rejected))
    return results


def iter_rows(population: Population, site_count: int) -> Iterator[list[str]]:
    for member_count in (5, 10, 25, 50):
        for target, results in validate_sites(population, member_count, site_count).items():
            fpirs = np.array([result.fpir for result in results])
            yield [
                f"`{population.pipeline_config.template}`",
                str(member_count),
                format_percent(target),
                format_percent(fpirs.mean()),
                f"{(fpirs <= 2 * target).mean():.0%}",
                f"{np.mean([result.is_interval_rejected for result in results]):.1%}",
                f"{np.mean([result.fnir for result in results]):.1%}",
                f"{np.mean([result.calibrated_fnir for result in results]):.1%}",
            ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.tuning.validation", description=__doc__)
    add_inputs(parser)
    parser.add_argument("--sites", type=int, default=300, help="for each template and size")
    parser.add_argument("--templates", nargs="+", type=TemplateKind, default=["lbp", "lbp+sface"])
    options = parser.parse_args()
    people, models_directory = list_muct_people(options.faces, Part.TEST), prepare_models(options.models)
    rows: list[list[str]] = []
    for template in options.templates:
        population = load_population(people, PipelineConfig.from_names(template), models_directory)
        rows += iter_rows(population, options.sites)
    header = ["Template", "Members", "Target", "Mean FPIR", "Sites within 2x", "Intervals rejected"]
    print_table("Tuning", [*header, "Members refused", "At the default threshold"], rows)


if __name__ == "__main__":
    main()
