"""The history of the thresholds that the operator applied."""

from dataclasses import asdict, dataclass

from edgeface.biometrics.score_model import NonMatedModel
from edgeface.site.database import Site


@dataclass(frozen=True)
class AppliedThreshold:
    """An entry of the `tuned` setting. The field names are its JSON keys."""

    threshold: float
    extractor_id: str
    proven_for: int
    """The largest gallery at which it may be below the calibrated threshold."""
    fpir_setting: float | None = None
    """The site's `fpir` at the time. A later change of that setting overrides a lowered threshold."""
    target: float | None = None
    model: NonMatedModel | None = None
    calibrated: float | None = None
    """The last three are the basis of a threshold that came from an estimate."""


def list_applied_thresholds(site: Site) -> list[AppliedThreshold]:
    """List the thresholds applied with the current extractor, oldest first."""
    extractor_id = site.get_setting("extractor_id")
    return [
        AppliedThreshold(**fields | {"model": fields.get("model") and NonMatedModel(**fields["model"])})
        for fields in site.get_setting("tuned", [])
        if fields["extractor_id"] == extractor_id
    ]


def store_applied_thresholds(site: Site, history: list[AppliedThreshold]) -> None:
    site.configure(tuned=[asdict(applied) for applied in history])


def get_effective_threshold(site: Site, calibrated: float, gallery_size: int) -> float:
    history, fpir_setting = list_applied_thresholds(site), site.get_setting("fpir")
    return compute_effective_threshold(history, fpir_setting, calibrated, gallery_size)


def compute_effective_threshold(
    history: list[AppliedThreshold], fpir_setting: float | None, calibrated: float, gallery_size: int
) -> float:
    """Return the threshold for a gallery whose calibrated threshold is `calibrated`.

    An estimate is checked again: the threshold rises with the gallery's size, and a lowered one also by as
    much as the calibrated threshold has risen, which it does when the members are more alike.
    """
    if not history:
        return calibrated
    applied = history[-1]
    threshold = applied.threshold
    if not 0 < gallery_size <= applied.proven_for or applied.fpir_setting != fpir_setting:
        threshold = max(threshold, calibrated)
    elif applied.calibrated is not None:
        threshold = max(threshold, round(threshold + calibrated - applied.calibrated, 4))
    if applied.model and applied.target:
        threshold = max(threshold, applied.model.compute_threshold(applied.target, gallery_size))
    return threshold
