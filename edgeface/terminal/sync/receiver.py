"""Validates and stores the bundles and models that a site sends."""

import importlib.metadata
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from edgeface.errors import EdgefaceError
from edgeface.models import registry
from edgeface.protocol.bundle import Bundle, BundleError, pack_bundle, unpack_bundle
from edgeface.protocol.identity import verify_signed_content
from edgeface.protocol.messages import MAX_BUNDLE_BYTES, DoorInventory
from edgeface.storage.files import get_file_signature
from edgeface.terminal.storage.pairing import Pairing, PairingError, load_pairing, save_pairing
from edgeface.terminal.storage.state import DoorState
from edgeface.vision.extractor_id import is_extractor_supported
from edgeface.vision.pipeline_config import PASSIVE_NETWORKS, Network

VERSION = importlib.metadata.version("edgeface")
_CONVERSION_TIMEOUT_SECONDS = 240


@dataclass(frozen=True)
class _BundleSummary:
    file_signatures: object = None
    serial: int = 0
    revision: int | None = None
    networks: tuple[Network, ...] = ()


class Receiver:
    def __init__(self, state: DoorState) -> None:
        self._state = state
        # Cached by file signature: hashing the files for every status request would take a board seconds.
        self._summary = _BundleSummary()
        self._model_cache: tuple[object, tuple[Network, ...]] = (None, ())

    def get_inventory(self) -> DoorInventory:
        return self._build_inventory(self._require_pairing(), self._get_summary())

    def list_missing_models(self) -> tuple[Network, ...]:
        """List the uninstalled networks of the stored bundle's pipeline and of the passive classifier."""
        required, installed = self._get_summary().networks, self._list_installed_networks()
        return tuple(network for network in (*required, *PASSIVE_NETWORKS) if network not in installed)

    def read_stored_bundle(self) -> bytes:
        """Return the packed bundle, or empty bytes if there is no valid one."""
        with suppress(BundleError):
            if bundle := self._state.load_bundle():
                return pack_bundle(bundle)
        return b""

    def accept_bundle(self, signed_bundle: bytes) -> Bundle:
        """Verify and store a bundle. On any EdgefaceError the stored bundle is unchanged."""
        if len(signed_bundle) > MAX_BUNDLE_BYTES:
            raise BundleError(f"The bundle is over the limit of {MAX_BUNDLE_BYTES >> 20} MiB.")
        with self._state.create_lock():
            pairing = self._require_pairing()
            packed = verify_signed_content(signed_bundle, pairing.certificate)
            bundle = unpack_bundle(packed)
            self._validate_bundle(bundle, pairing)
            try:
                self._state.store_bundle(packed)
            except OSError as error:
                raise BundleError(f"The door cannot store the bundle: {error.strerror}.") from None
            self._cache_summary(bundle)
            with suppress(OSError):  # On a full disk, the stored bundle's own serial number still counts.
                save_pairing(self._state, replace(pairing, serial=bundle.serial))
            return bundle

    def accept_model(self, network: Network, published_model: bytes) -> None:
        """Install a model in a child process, because conversion needs large libraries and much memory."""
        command = [sys.executable, "-P", "-m", __name__, network, str(self._state.models_directory)]
        try:
            result = subprocess.run(
                command, input=published_model, capture_output=True, timeout=_CONVERSION_TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise registry.ModelError(
                f"Converting {network} on the door timed out after {_CONVERSION_TIMEOUT_SECONDS} s."
            ) from None
        if result.returncode:
            cause = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise registry.ModelError(f"The door could not prepare {network}: {cause or 'out of memory?'}")

    def _require_pairing(self) -> Pairing:
        pairing = load_pairing(self._state)
        if pairing is None:
            raise PairingError("This door is not paired. Run `edgeface pair`.")
        return pairing

    def _build_inventory(self, pairing: Pairing, summary: _BundleSummary) -> DoorInventory:
        serial = max(summary.serial, pairing.serial)
        return DoorInventory(pairing.door_id, serial, summary.revision, self._list_installed_networks())

    def _get_bundle_signatures(self) -> object:
        return get_file_signature(self._state.bundle_path), get_file_signature(self._state.spare_path)

    def _get_summary(self) -> _BundleSummary:
        if (summary := self._summary).file_signatures == self._get_bundle_signatures():
            return summary
        with self._state.create_lock():
            return self._load_summary()

    def _load_summary(self) -> _BundleSummary:
        """The caller must hold the state's lock."""
        if self._summary.file_signatures != self._get_bundle_signatures():
            try:
                self._cache_summary(self._state.load_bundle())
            except BundleError:
                self._cache_summary(None)
        return self._summary

    def _cache_summary(self, bundle: Bundle | None) -> None:
        summary = _BundleSummary(self._get_bundle_signatures())
        if bundle:
            revision = bundle.revision if self._state.has_matching_copies() else None
            summary = _BundleSummary(
                summary.file_signatures, bundle.serial, revision, bundle.pipeline_config.networks
            )
        self._summary = summary

    def _list_installed_networks(self) -> tuple[Network, ...]:
        directory = self._state.models_directory
        signatures = [
            get_file_signature(registry.get_published_path(network, directory)) for network in Network
        ]
        if self._model_cache[0] != signatures:
            missing = registry.find_missing_models(Network, directory)
            self._model_cache = (signatures, tuple(network for network in Network if network not in missing))
        return self._model_cache[1]

    def _validate_bundle(self, bundle: Bundle, pairing: Pairing) -> None:
        inventory = self._build_inventory(pairing, self._load_summary())
        if bundle.site_id != pairing.site_id:
            raise BundleError("The bundle is another site's.")
        if bundle.door_id != pairing.door_id:
            raise BundleError("The bundle is another door's.")
        if bundle.serial <= inventory.serial:
            raise BundleError(
                f"The bundle is old: it is number {bundle.serial}, and the door has {inventory.serial}."
            )
        if not is_extractor_supported(bundle.pipeline_config, bundle.gallery.extractor_id):
            raise BundleError(
                "The bundle was made by another extractor. Install the same edgeface on site and door, "
                f"then run `edgeface-enroll template {bundle.pipeline_config.template}`."
            )
        if missing := [
            network for network in bundle.pipeline_config.networks if network not in inventory.networks
        ]:
            raise BundleError(f"The door lacks the model {' and '.join(missing)}, which the bundle needs.")


if __name__ == "__main__":
    try:
        registry.install_model(Network(sys.argv[1]), sys.stdin.buffer.read(), Path(sys.argv[2]))
    except (EdgefaceError, OSError) as install_error:
        sys.exit(str(install_error))
