"""Extractor ids: which templates can be compared. Imports no OpenCV, so that the controller can use it."""

import hashlib
from functools import cache

from edgeface.vision.pipeline_config import Network, PipelineConfig
from edgeface.vision.weights import get_weights_path

NETWORK_SHA256 = {
    Network.YUNET: "49f000ec501fef24739071fc7e68267d32209045b6822c0c72dce1da25726f10",
    Network.SFACE: "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
}
"""Digests of the published ONNX files that templates depend on."""

_METHOD_VERSION = 3
"""Increment with any code change that alters templates: alignment, features, conversion or fusion."""

_RELEASE_BY_EXTRACTOR_ID = {
    "lbp/haar/22ade2927b15": "0.1.0",
    "lbp/yunet/ad59080223ce": "0.1.0",
    "glcm/haar/86c623755753": "0.1.0",
    "glcm/yunet/5e1665e1e920": "0.1.0",
    "ldp/haar/0605c97047c7": "0.1.0",
    "ldp/yunet/7890e3d18275": "0.1.0",
    "lbp+sface/haar/22ade2927b15": "0.1.0",
    "lbp+sface/yunet/ad59080223ce": "0.1.0",
}
"""Extractors of earlier releases. A door stores no chips, so its gallery needs probes in the same space."""


@cache
def compute_extractor_id(pipeline_config: PipelineConfig) -> str:
    """The id of the current extractor: template, detector and a hash of every model that they use."""
    names: list[str] = ["landmarks", pipeline_config.texture_kind]
    if Network.SFACE in pipeline_config.networks:
        names.append("sface")
    digests = [hashlib.sha256(get_weights_path(name).read_bytes()).hexdigest() for name in names]
    digests += [NETWORK_SHA256[network] for network in pipeline_config.networks]
    fingerprint = hashlib.sha256(f"{_METHOD_VERSION} {' '.join(digests)}".encode()).hexdigest()[:12]
    return f"{pipeline_config.template}/{pipeline_config.detector}/{fingerprint}"


def get_earlier_release(pipeline_config: PipelineConfig, extractor_id: str | None) -> str | None:
    """The earlier release whose extractor for `pipeline_config` has `extractor_id`, or None."""
    prefix = f"{pipeline_config.template}/{pipeline_config.detector}/"
    if extractor_id is None or not extractor_id.startswith(prefix):
        return None
    return _RELEASE_BY_EXTRACTOR_ID.get(extractor_id)


def is_extractor_supported(pipeline_config: PipelineConfig, extractor_id: str) -> bool:
    """Whether this installation can extract probes for a gallery with `extractor_id`."""
    is_current = extractor_id == compute_extractor_id(pipeline_config)
    return is_current or get_earlier_release(pipeline_config, extractor_id) is not None
