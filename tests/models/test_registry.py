import os
import socket
import subprocess
import sys
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from edgeface.models import registry
from edgeface.models.registry import (
    MODEL_FILES,
    ModelError,
    fetch_models,
    fetch_passive_models,
    find_missing_models,
    get_published_path,
    load_nets,
    load_passive_nets,
)
from edgeface.vision.pipeline_config import PASSIVE_NETWORKS, Network

YUNET = [Network.YUNET]


@pytest.fixture
def server_url(tmp_path, monkeypatch):
    """The address of a loopback server for the files in tmp_path."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("corrupt_data", "cause"),
    [
        (None, "is missing"),
        (lambda data: data[:1000], "truncated"),
        (lambda data: data[::-1], "SHA-256 differs"),
    ],
)
def test_fetch_invalid_file_names_cause_and_remedy(models, tmp_path, corrupt_data, cause):
    if corrupt_data:
        data = get_published_path(*YUNET, models).read_bytes()
        get_published_path(*YUNET, tmp_path).write_bytes(corrupt_data(data))
    with pytest.raises(ModelError, match=f"{cause}.*Download https.*face_detection"):
        fetch_models(YUNET, tmp_path / "site", tmp_path)
    assert not (tmp_path / "site").exists()


def test_load_converts_once_and_again_after_corruption(models, tmp_path):
    (tmp_path / "yunet-v1-0123.onnx").write_bytes(b"an earlier conversion")
    fetch_models(YUNET, tmp_path, models)
    (converted_path,) = tmp_path.glob("yunet-*")
    expected, modified_at = converted_path.read_bytes(), converted_path.stat().st_mtime_ns
    load_nets(YUNET, tmp_path)
    assert converted_path.stat().st_mtime_ns == modified_at
    converted_path.write_bytes(expected[:-9] + bytes(9))
    load_nets(YUNET, tmp_path)
    assert converted_path.read_bytes() == expected


def test_fetch_downloads_from_hub_endpoint(models, tmp_path, server_url, monkeypatch):
    directory = tmp_path / "opencv" / "face_detection_yunet" / "resolve"
    directory.mkdir(parents=True)
    (directory / "main").symlink_to(models)
    monkeypatch.setattr(constants, "ENDPOINT", server_url)
    fetch_models(YUNET, tmp_path / "site")
    assert find_missing_models(YUNET, tmp_path / "site") == []


@pytest.mark.usefixtures("passive_classifier")
def test_fetch_passive_downloads_files_absent_from_source(models, tmp_path, server_url, monkeypatch):
    (tmp_path / "weights").symlink_to(models)
    for network in PASSIVE_NETWORKS:
        local_file = replace(MODEL_FILES[network], base_url=f"{server_url}/weights")
        monkeypatch.setitem(MODEL_FILES, network, local_file)
    assert load_passive_nets(tmp_path / "site") == {}
    fetch_passive_models(tmp_path / "site", source=tmp_path)
    assert tuple(load_passive_nets(tmp_path / "site")) == PASSIVE_NETWORKS


def test_load_passive_corrupt_file_raises(tmp_path):
    for network in PASSIVE_NETWORKS:
        get_published_path(network, tmp_path).write_bytes(b"corrupt")
    with pytest.raises(ModelError, match="truncated"):
        load_passive_nets(tmp_path)


def test_fetch_offline_sends_no_request(tmp_path, server_url, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for network in PASSIVE_NETWORKS:
        monkeypatch.setitem(MODEL_FILES, network, replace(MODEL_FILES[network], base_url=server_url))
    with pytest.raises(ModelError, match="HF_HUB_OFFLINE"):
        fetch_passive_models(tmp_path)


def test_fetch_unresponsive_hub_times_out(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(registry, "_DOWNLOAD_TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(ModelError, match=r"Failed to download.*timed out"):
            fetch_models(YUNET, tmp_path)
    assert find_missing_models(YUNET, tmp_path) == YUNET


def test_load_disables_telemetry_before_importing_onnxruntime(prepared):
    script = """
import os, pathlib, sys
def audit_import(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(audit_import)
from edgeface.models.registry import load_nets
load_nets(["yunet"], pathlib.Path(sys.argv[1]))
"""
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    assert (
        subprocess.check_output([sys.executable, "-c", script, prepared], env=environment, text=True) == "1\n"
    )
