"""A parametric model of one site's scores, for rates that are too low to count there.

Scores are on Fisher's scale (atanh). The fit starts from the shipped calibration and is shrunk toward it.
`python -m tools.tuning.validation` checks the constants.
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from edgeface.biometrics.thresholds import MAX_TRIES, Calibration
from edgeface.vision.arrays import Floats

_NORMAL = NormalDist()
_PRIOR_MEMBER_COUNT = 15
"""The shipped calibration weighs as much as this many members."""
_PRIOR_MEMBER_COUNT_IF_WORSE = 3
"""The same where the site's scores are higher than the shipped ones: that evidence is accepted sooner."""
_TRY_EXPONENT = 0.6
"""The tries of one attempt are correlated: t of them count as t ** _TRY_EXPONENT independent ones."""
_SAMPLING_ERROR = 1.5
"""The standard error of the tail's position from one member, in spreads."""
_MODEL_ERROR = 0.4
"""The error that more members do not reduce, such as rare look-alikes, as a share of the shipped margin."""
_ESTIMATE_DEVIATIONS = 0.8
"""The rate is convex in the tail's position, so its mean lies this many standard errors above its median."""
_INTERVAL_DEVIATIONS = _NORMAL.inv_cdf(0.975)
_PRIOR_ATTEMPT_COUNT = 10
_QUANTILE_LEVELS = [(index + 0.5) / 64 for index in range(64)]


@dataclass(frozen=True)
class ModelEstimate:
    """A rate and its 95% interval."""

    value: float
    lower: float
    upper: float


@dataclass(frozen=True)
class NonMatedModel:
    """A non-mated score is `mean + spread * d * (1 + tail * max(d, 0))`, for a standard normal d."""

    mean: float
    spread: float
    tail: float
    member_count: int
    """The number of people on whom it was fitted."""
    model_error: float

    @property
    def standard_error(self) -> float:
        sampling_error = _SAMPLING_ERROR * self.spread / math.sqrt(self.member_count + _PRIOR_MEMBER_COUNT)
        return math.hypot(sampling_error, self.model_error)

    def estimate_fpir(self, threshold: float, gallery_size: int) -> ModelEstimate:
        """Estimate the share of strangers' attempts, of MAX_TRIES tries each, that reach `threshold`."""
        level = float(_transform_scores(threshold))

        def compute_rate(error_count: float) -> float:
            spreads = (level - error_count * self.standard_error - self.mean) / self.spread
            deviations = 2 * spreads / (1 + math.sqrt(1 + 4 * max(self.tail * spreads, 0)))
            return 1 - float(_NORMAL.cdf(deviations) ** _count_draws(gallery_size, MAX_TRIES))

        return ModelEstimate(
            *map(compute_rate, (_ESTIMATE_DEVIATIONS, -_INTERVAL_DEVIATIONS, _INTERVAL_DEVIATIONS))
        )

    def compute_threshold(self, fpir: float, gallery_size: int) -> float:
        """Return the lowest threshold, to three decimals, whose FPIR interval is at most `fpir`."""
        level = self.compute_maximum_quantile(1 - fpir, _count_draws(gallery_size, MAX_TRIES))
        return math.ceil(1000 * math.tanh(level + _INTERVAL_DEVIATIONS * self.standard_error)) / 1000

    def compute_score_at(self, fpir: float, gallery_size: int) -> float:
        """Return the score that the share `fpir` of strangers' attempts reaches, with no safety margin."""
        return math.tanh(self.compute_maximum_quantile(1 - fpir, _count_draws(gallery_size, MAX_TRIES)))

    def compute_maximum_quantile(self, probability: float, draw_count: float) -> float:
        """Return a quantile, on Fisher's scale, of the highest of `draw_count` independent scores."""
        deviations = _NORMAL.inv_cdf(probability ** (1 / draw_count))
        return self.mean + self.spread * deviations * (1 + self.tail * max(deviations, 0))


@dataclass(frozen=True)
class MatedModel:
    """A normal distribution of mated scores."""

    mean: float
    spread: float

    def estimate_fnir(self, threshold: float, error_count: int, attempt_count: int) -> float:
        """Blend the counted refusals at `threshold` with the model, which matters while they are few."""
        modelled = NormalDist(self.mean, self.spread).cdf(float(_transform_scores(threshold)))
        return (error_count + _PRIOR_ATTEMPT_COUNT * modelled) / (attempt_count + _PRIOR_ATTEMPT_COUNT)


def get_prior_model(prior: Calibration) -> NonMatedModel:
    return NonMatedModel(prior.mean, prior.spread, prior.tail, 0, _MODEL_ERROR * prior.margin)


def fit_non_mated_model(
    prior: Calibration, scores: Floats, people: Floats, other_counts: Floats, try_counts: Floats
) -> NonMatedModel:
    """Fit the model to known people's attempts. The arrays have one entry for each attempt.

    `scores` is the highest score against the `other_counts` other members, over `try_counts` tries. Every
    person has the same weight.
    """
    model = get_prior_model(prior)
    if not len(scores):
        return model
    _, person_indices, attempt_counts = np.unique(people, return_inverse=True, return_counts=True)
    member_count, weights = len(attempt_counts), 1 / attempt_counts[person_indices]

    draw_counts = np.maximum(other_counts, 1) * np.maximum(try_counts, 1) ** _TRY_EXPONENT
    log_counts, indices = np.unique(np.log(draw_counts).round(1), return_inverse=True)
    quantiles = np.array(
        [
            [model.compute_maximum_quantile(level, count) for level in _QUANTILE_LEVELS]
            for count in np.exp(log_counts)
        ]
    )
    expected, expected_variances = quantiles.mean(axis=1)[indices], quantiles.var(axis=1)[indices]

    residuals = _transform_scores(scores) - expected
    shift = float(np.average(residuals, weights=weights))
    variance = np.average((residuals - shift) ** 2 / expected_variances, weights=weights)
    ratio = math.sqrt(variance * member_count / max(member_count - 1, 1))
    shift *= _compute_weight(member_count, _PRIOR_MEMBER_COUNT_IF_WORSE if shift > 0 else _PRIOR_MEMBER_COUNT)
    ratio = 1 + (ratio - 1) * _compute_weight(member_count, _PRIOR_MEMBER_COUNT)
    centre = float(np.average(expected, weights=weights))
    mean = centre + shift - ratio * (centre - prior.mean)
    return replace(model, mean=mean, spread=ratio * prior.spread, member_count=member_count)


def fit_mated_model(prior: Calibration, scores: Floats, people: Floats) -> MatedModel:
    """Fit the model to members' finite `scores` against their own references."""
    if not len(scores):
        return MatedModel(prior.mated_mean, prior.mated_spread)
    levels, weight = (
        _transform_scores(scores),
        _compute_weight(len(np.unique(people)), _PRIOR_MEMBER_COUNT_IF_WORSE),
    )
    return MatedModel(
        weight * float(levels.mean()) + (1 - weight) * prior.mated_mean,
        weight * float(levels.std()) + (1 - weight) * prior.mated_spread,
    )


def _transform_scores(scores: Floats | float) -> Floats:
    return np.asarray(np.arctanh(np.clip(scores, -0.9999, 0.9999)))


def _count_draws(gallery_size: int, try_count: int) -> float:
    return float(max(gallery_size, 1) * try_count**_TRY_EXPONENT)


def _compute_weight(member_count: int, prior_member_count: int) -> float:
    return member_count / (member_count + prior_member_count)
