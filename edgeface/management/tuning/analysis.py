"""Error rates at every threshold, in a form that is small enough to store and holds no names."""

from base64 import b64encode
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field, replace

from edgeface.biometrics.bounds import Estimate, Rate
from edgeface.biometrics.score_model import MatedModel, NonMatedModel


@dataclass(frozen=True)
class Curve:
    """One `Rate` for each threshold, stored by column."""

    trials: int
    people: int
    trials_squared: int
    errors: list[int]
    errors_squared: list[int]
    errors_by_trials: list[int]

    @classmethod
    def from_rates(cls, rates: list[Rate]) -> "Curve":
        columns = zip(*((r.errors, r.errors_squared, r.errors_by_trials) for r in rates), strict=True)
        return cls(rates[0].trials, rates[0].people, rates[0].trials_squared, *map(list, columns))

    def __getitem__(self, index: int) -> Rate:
        sums = self.errors_squared[index], self.errors_by_trials[index], self.trials_squared
        return Rate(self.errors[index], self.trials, self.people, *sums)


@dataclass(frozen=True)
class Scope:
    """The counted rates of the whole site, or of one door."""

    name: str
    threshold: float
    gallery_size: int
    attempt_count: int
    searches: Curve
    """Known people who match another member, given as many tries as a stranger has."""
    single_searches: Curve
    """The same for single attempts as they were logged, which have fewer tries."""
    growth: float
    """The ratio of the current gallery's size to the size that those searches covered."""
    strangers: Curve
    """Labelled strangers who match. They have no identity, so one door's day counts as one person."""
    refusals: Curve
    certain_refusals: Curve
    """Without the attempts that ended before their last try, which might have passed a higher threshold."""

    def compute_fpir(self, index: int) -> Estimate:
        """Scale the counted rate by `growth`: twice the references at most double the false matches."""
        counted = self.searches[index].to_estimate()
        lower = min(counted.lower, self.single_searches[index].compute_lower_bound())
        value = None if counted.value is None else min(1.0, counted.value * self.growth)
        return replace(counted, value=value, lower=lower, upper=min(1.0, counted.upper * self.growth))

    def compute_fnir(self, index: int) -> Estimate:
        return replace(
            self.refusals[index].to_estimate(), lower=self.certain_refusals[index].compute_lower_bound()
        )


@dataclass(frozen=True)
class Evidence:
    """The attempts whose person is known from one source."""

    source: str
    attempts: int
    members: int
    refused: int
    misnamed: int


@dataclass(frozen=True)
class LookAlike:
    subject_id: str
    other_id: str
    score: float


@dataclass(frozen=True)
class RefusedMember:
    subject_id: str
    refusal_count: int
    attempt_count: int
    door_name: str
    """The door that refused them last."""


@dataclass(frozen=True)
class Plot:
    title: str
    svg: str

    @property
    def data_uri(self) -> str:
        return "data:image/svg+xml;base64," + b64encode(self.svg.encode()).decode()


@dataclass(frozen=True)
class CountedRates:
    fpir: Estimate
    fnir: Estimate


@dataclass(frozen=True)
class Analysis:
    template: str
    target: float
    """The site's FPIR setting."""
    calibrated: float
    """The threshold that holds while none is applied."""
    thresholds: list[float]
    """Ascending. Every curve has one entry for each."""
    site: Scope
    doors: list[Scope]
    non_mated_model: NonMatedModel
    mated_model: MatedModel
    evidence: list[Evidence]
    look_alikes: list[LookAlike]
    refused_members: list[RefusedMember]
    plots: list[Plot] = field(default_factory=list)
    extractor_id: str = ""
    created_at: float = 0.0
    input_version: str = ""

    def get_index_below(self, threshold: float) -> int:
        return max(0, bisect_right(self.thresholds, threshold) - 1)

    def get_index_above(self, threshold: float) -> int:
        return min(bisect_left(self.thresholds, threshold), len(self.thresholds) - 1)

    def count_rates(self, threshold: float, scope: Scope | None = None) -> CountedRates:
        """Return the rates at `threshold`. Between two of `thresholds`, each rate takes the worse one."""
        scope = scope or self.site
        return CountedRates(
            scope.compute_fpir(self.get_index_below(threshold)),
            scope.compute_fnir(self.get_index_above(threshold)),
        )
