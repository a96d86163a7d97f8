"""The ONNX models: downloaded or copied, verified against their hashes, and converted once."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from edgeface.errors import EdgefaceError
from edgeface.storage.files import write_private
from edgeface.vision.extractor_id import NETWORK_SHA256
from edgeface.vision.pipeline_config import PASSIVE_NETWORKS, Network, PipelineConfig

if TYPE_CHECKING:
    from edgeface.vision.network import Net
    from edgeface.vision.pipeline import Pipeline

_DOWNLOAD_TIMEOUT_SECONDS = 5
_CONVERSION_VERSION = 4
_HUB = "https://huggingface.co"
_MINIFASNET_URL = "https://raw.githubusercontent.com/yakhyo/face-anti-spoofing/c175efef505bc275f7835cc9aa2aecab305ac184/weights"


class ModelError(EdgefaceError):
    pass


@dataclass(frozen=True)
class ModelFile:
    base_url: str
    name: str
    size: int
    sha256: str

    @property
    def url(self) -> str:
        return f"{self.base_url}/{self.name}"

    @property
    def remedy(self) -> str:
        return f"Download {self.url} into a directory, and give that as the models directory."


MODEL_FILES = {
    Network.YUNET: ModelFile(
        f"{_HUB}/opencv/face_detection_yunet/resolve/main",
        "face_detection_yunet_2023mar_int8bq.onnx",
        122_489,
        NETWORK_SHA256[Network.YUNET],
    ),
    Network.SFACE: ModelFile(
        f"{_HUB}/opencv/face_recognition_sface/resolve/main",
        "face_recognition_sface_2021dec_int8bq.onnx",
        10_667_852,
        NETWORK_SHA256[Network.SFACE],
    ),
    Network.MINIFASNET_V2: ModelFile(
        _MINIFASNET_URL,
        "MiniFASNetV2.onnx",
        1_743_561,
        "4eed38f0bde33c9b805942a5f25e42ce1161e2bda545254be622be957727794e",
    ),
    Network.MINIFASNET_V1SE: ModelFile(
        _MINIFASNET_URL,
        "MiniFASNetV1SE.onnx",
        1_742_315,
        "d819a69bac6b9ade2a0f4d9b60b618e1260f7bf3ba1fddff6c5d82131cb1083f",
    ),
}


def get_published_path(network: Network, directory: Path) -> Path:
    return directory / MODEL_FILES[network].name


def find_missing_models(networks: Iterable[Network], directory: Path) -> list[Network]:
    """Return the networks whose file in `directory` is absent or fails its hash."""

    def is_valid(network: Network) -> bool:
        try:
            return bool(_read_published(network, directory))
        except ModelError:
            return False

    return [network for network in networks if not is_valid(network)]


def fetch_models(networks: Iterable[Network], directory: Path, source: Path | None = None) -> None:
    """Install all of `networks` in `directory` or none, from the directory `source` or else by download."""
    files = {
        network: _read_published(network, source) if source else _download_model(network)
        for network in find_missing_models(networks, directory)
    }
    for network, data in files.items():
        install_model(network, data, directory)


def fetch_passive_models(directory: Path, source: Path | None = None) -> None:
    """Install the passive classifier from `source` if its files are there, else by download.

    Raises ModelError if the download fails or a file is corrupt.
    """
    is_local = source and any(get_published_path(network, source).exists() for network in PASSIVE_NETWORKS)
    fetch_models(PASSIVE_NETWORKS, directory, source if is_local else None)


def install_model(network: Network, data: bytes, directory: Path) -> None:
    """Verify, store and convert a published file."""
    _verify_model(network, data, MODEL_FILES[network].name)
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not _find_converted(network, directory):
        _write_converted(network, data, directory)
    write_private(get_published_path(network, directory), data)  # Last: a running door loads it on sight.


def load_nets(networks: Iterable[Network], directory: Path) -> "dict[Network, Net]":
    from edgeface.vision.network import Net

    return {network: Net(_ensure_converted(network, directory)) for network in networks}


def load_passive_nets(directory: Path) -> "dict[Network, Net]":
    """Load the passive classifier, or return an empty dict if it is not installed.

    Raises ModelError if a file is corrupt: that must not silently disable the check.
    """
    is_installed = all(get_published_path(network, directory).exists() for network in PASSIVE_NETWORKS)
    return load_nets(PASSIVE_NETWORKS, directory) if is_installed else {}


def load_pipeline(
    pipeline_config: PipelineConfig, directory: Path, extractor_id: str | None = None
) -> "Pipeline":
    """`extractor_id` selects the extractor that made a stored gallery. The default is the current one."""
    from edgeface.vision.pipeline import Pipeline

    return Pipeline(pipeline_config, load_nets(pipeline_config.networks, directory), extractor_id)


def _verify_model(network: Network, data: bytes, origin: object) -> bytes:
    model = MODEL_FILES[network]
    if hashlib.sha256(data).hexdigest() == model.sha256:
        return data
    if len(data) < model.size:
        raise ModelError(f"{origin} is truncated: {len(data):,} of {model.size:,} bytes. {model.remedy}")
    raise ModelError(
        f"{origin} is not the expected model: its SHA-256 differs. {model.remedy} If the publisher has "
        f"replaced the file, take the revision with SHA-256 {model.sha256} from its history."
    )


def _read_published(network: Network, directory: Path) -> bytes:
    path, model = get_published_path(network, directory), MODEL_FILES[network]
    if not path.is_file():
        raise ModelError(f"{path} is missing. {model.remedy}")
    with path.open("rb") as file:
        return _verify_model(network, file.read(model.size + 1), path)


def _download_model(network: Network) -> bytes:
    from huggingface_hub import constants, get_session

    model, data = MODEL_FILES[network], bytearray()
    if constants.HF_HUB_OFFLINE:  # The session applies it only to the hub's own host.
        raise ModelError(f"Failed to download {model.name}: HF_HUB_OFFLINE is set. {model.remedy}")
    url = model.url.replace(_HUB, constants.ENDPOINT)
    # hf_hub_download() retries an unreachable hub for minutes, and keeps a second copy in its cache.
    try:
        with get_session().stream("GET", url, timeout=_DOWNLOAD_TIMEOUT_SECONDS) as response:
            response.raise_for_status()
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > model.size:
                    break
    except Exception as error:  # The HTTP library, and so the error type, is huggingface_hub's choice.
        cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise ModelError(f"Failed to download {model.name}: {cause}. {model.remedy}") from None
    return _verify_model(network, bytes(data), f"The download of {model.name}")


def _ensure_converted(network: Network, directory: Path) -> Path:
    return _find_converted(network, directory) or _write_converted(
        network, _read_published(network, directory), directory
    )


def _find_converted(network: Network, directory: Path) -> Path | None:
    """Return the path of an intact converted network, whose name holds its own hash."""
    for path in directory.glob(f"{network}-v{_CONVERSION_VERSION}-*.onnx"):
        with path.open("rb") as file:
            if path.stem.endswith(hashlib.file_digest(file, "sha256").hexdigest()[:32]):
                return path
    return None


def _write_converted(network: Network, published: bytes, directory: Path) -> Path:
    from edgeface.models.quantization import quantize_model  # Importing onnx takes 0.2 s and 30 MB.

    data = quantize_model(network, published)
    path = directory / f"{network}-v{_CONVERSION_VERSION}-{hashlib.sha256(data).hexdigest()[:32]}.onnx"
    write_private(path, data)
    for stale_path in set(directory.glob(f"{network}-v*.onnx")) - {path}:
        stale_path.unlink(missing_ok=True)
    return path
