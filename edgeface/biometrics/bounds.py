"""Error rates with their counts and confidence bounds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import mul
from typing import Self

CONFIDENCE = 0.95
"""The level of the two-sided interval."""
FPIR_RANGE = (1e-6, 0.05)
"""The targets that an operator may set."""


def compute_binomial_bounds(errors: int, trials: int) -> tuple[float, float]:
    """Return the exact (Clopper-Pearson) bounds on a rate, for independent trials."""
    if not 0 <= errors <= trials:
        raise ValueError(f"errors={errors} is not between 0 and trials={trials}")
    return 1 - _compute_beta_bound(trials - errors + 1, errors), _compute_beta_bound(
        errors + 1, trials - errors
    )


@dataclass(frozen=True)
class Rate:
    """Errors among trials that a number of people made.

    The last three fields are sums, over the people, of products of each person's error and trial counts.
    """

    errors: int = 0
    trials: int = 0
    people: int = 0
    errors_squared: int = 0
    errors_by_trials: int = 0
    trials_squared: int = 0

    @classmethod
    def from_counts(cls, errors: Sequence[int], trials: Sequence[int]) -> Self:
        """Build the rate from each person's error and trial counts."""
        products = (sum(map(mul, a, b)) for a, b in ((errors, errors), (errors, trials), (trials, trials)))
        return cls(sum(errors), sum(trials), sum(count > 0 for count in trials), *products)

    @property
    def value(self) -> float | None:
        return self.errors / self.trials if self.trials else None

    def compute_complement(self) -> Self:
        """Return the rate of the trials that were not errors."""
        return replace(
            self,
            errors=self.trials - self.errors,
            errors_squared=self.trials_squared - 2 * self.errors_by_trials + self.errors_squared,
            errors_by_trials=self.trials_squared - self.errors_by_trials,
        )

    def compute_lower_bound(self) -> float:
        return 1 - self.compute_complement().compute_upper_bound()

    def compute_upper_bound(self) -> float:
        """Return a bound that treats people, not trials, as independent.

        It is a quantile of the rate over random reweightings of the people (the Bayesian bootstrap), with one
        more person whose trials are all errors. A beta distribution of the same mean and variance replaces
        the resampling. With one trial a person, this is the exact binomial bound.
        """
        if self.errors == self.trials:
            return 1.0
        unseen = self.trials_squared / self.trials
        total = self.trials + unseen
        mean = (self.errors + unseen) / total
        scatter = self.errors_squared - 2 * mean * self.errors_by_trials + mean**2 * self.trials_squared
        variance = (scatter + (unseen * (1 - mean)) ** 2) / total**2 * (self.people + 1) / (self.people + 2)
        size = min(mean * (1 - mean) / variance - 1, self.trials + 1)
        return _compute_beta_bound(mean * size, (1 - mean) * size)

    def to_estimate(self) -> "Estimate":
        bounds = self.compute_lower_bound(), self.compute_upper_bound()
        return Estimate(self.value, *bounds, self.errors, self.trials, self.people)

    def __str__(self) -> str:
        return str(self.to_estimate())


@dataclass(frozen=True)
class Estimate:
    """A rate as it is reported."""

    value: float | None
    lower: float
    upper: float
    errors: int
    trials: int
    people: int

    def __str__(self) -> str:
        if self.value is None:
            return "no data"
        bounds = f"{format_percent(self.lower)} to {format_percent(self.upper)}"
        return f"{format_percent(self.value)} ({self.errors:,} of {self.trials:,}; {bounds})"


def format_percent(share: float) -> str:
    """Format `share` to two significant figures, or to one decimal where that shows more."""
    decimals = max(1, 1 - math.floor(math.log10(100 * share))) if share > 1e-9 else 0
    return f"{100 * share:.{decimals}f}%"


def _compute_beta_bound(a: float, b: float) -> float:
    from scipy.special import betaincinv  # 20 MB that a server needs only once the Tuning page is opened.

    return float(betaincinv(a, b, (1 + CONFIDENCE) / 2)) if a > 0 and b > 0 else float(a > 0)
