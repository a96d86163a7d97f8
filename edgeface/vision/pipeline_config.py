"""Template and detector selection. Imports no NumPy, so that command lines start quickly."""

from dataclasses import dataclass
from enum import StrEnum


class TemplateKind(StrEnum):
    LBP = "lbp"
    GLCM = "glcm"
    LDP = "ldp"
    LBP_SFACE = "lbp+sface"


class DetectorKind(StrEnum):
    HAAR = "haar"
    YUNET = "yunet"


class Network(StrEnum):
    YUNET = "yunet"
    SFACE = "sface"
    MINIFASNET_V2 = "minifasnet-v2"
    MINIFASNET_V1SE = "minifasnet-v1se"


PASSIVE_NETWORKS = (Network.MINIFASNET_V2, Network.MINIFASNET_V1SE)
"""The passive liveness classifier. Optional with every template."""


@dataclass(frozen=True)
class PipelineConfig:
    template: TemplateKind
    detector: DetectorKind

    @classmethod
    def from_names(cls, template: str, detector: str | None = None) -> "PipelineConfig":
        """The configuration for `template`, with its default detector if `detector` is None."""
        kind = TemplateKind(template)
        default_detector = DetectorKind.YUNET if kind is TemplateKind.LBP_SFACE else DetectorKind.HAAR
        return cls(kind, DetectorKind(detector or default_detector))

    @property
    def texture_kind(self) -> TemplateKind:
        """The texture descriptor that the template uses."""
        return TemplateKind.LBP if self.template is TemplateKind.LBP_SFACE else self.template

    @property
    def networks(self) -> tuple[Network, ...]:
        is_required = {
            Network.YUNET: self.detector is DetectorKind.YUNET,
            Network.SFACE: self.template is TemplateKind.LBP_SFACE,
        }
        return tuple(network for network, required in is_required.items() if required)

    @property
    def default_fpir(self) -> float:
        """The default target false positive identification rate, per attempt."""
        return 1e-4 if self.template is TemplateKind.LBP_SFACE else 1e-3
