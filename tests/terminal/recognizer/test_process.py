"""The whole terminal with real faces: a site, a network camera, both processes and the relay."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from edgeface import samples
from edgeface.protocol.bundle import pack_bundle
from edgeface.samples import visits
from edgeface.terminal.recognizer.host import RecognizerHost
from edgeface.terminal.recognizer.messages import BACKGROUND_FILE_NAME, Setup
from tests.support.commands import run_command, run_enroll
from tests.support.controller import make_bundle
from tests.support.streams import PASSWORD, NetworkCamera
from tests.support.waiting import wait_until
from tools.harness.terminal import ALL_INPUTS, Terminal, build_startup_environment

MEMBER, STRANGER, NAME = 26, 10, "Zoë O'Neil"
EMPTY_SCENE = np.full((480, 640, 3), 120, np.uint8)
CONFIG = f"[door]\nunlock_seconds = 1\n[camera]\nliveness = false\n[pins]{ALL_INPUTS}"


@pytest.fixture(scope="module")
def enrolled_site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("faces")
    photo_paths = [directory / f"{index}.jpg" for index in range(10)]
    for index, path in enumerate(photo_paths):
        cv2.imwrite(str(path), samples.render_frame(MEMBER, index))
    run_enroll(directory / "site", "init", "--template", "lbp")
    run_enroll(directory / "site", "add", NAME, *photo_paths, ok=None)
    return directory / "site"


@pytest.fixture
def site(enrolled_site, tmp_path):
    return shutil.copytree(enrolled_site, tmp_path / "site")


@pytest.fixture
def camera():
    with NetworkCamera("http", lambda _: EMPTY_SCENE, rate=15) as server:
        yield server


@pytest.fixture
def create_terminal(site, camera, tmp_path):
    def create(recognizer_code="pass", config=CONFIG):
        """`recognizer_code` is one line, which the recognizer process runs at startup."""
        code = f"""
            import os, sys, time
            if "edgeface.terminal.recognizer" in sys.orig_argv:
                {recognizer_code}"""
        environment = build_startup_environment(tmp_path, code)
        return Terminal(tmp_path, site=site, camera=camera.get_url(), config=config, env=environment)

    return create


def show_person(camera, person):
    image = samples.render_frame(person, 0) if person else EMPTY_SCENE
    camera.render_image = lambda _: image


def is_process_running(pid):
    try:
        return "(zombie)" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def measure_usage(terminal):
    """Return the resident megabytes, descriptor count and thread count of both processes."""
    directories = [Path(f"/proc/{pid}") for pid in (terminal.process.pid, *terminal.list_child_pids())]
    page_count = sum(int((directory / "statm").read_text().split()[1]) for directory in directories)
    counts = (sum(len(list((path / name).iterdir())) for path in directories) for name in ("fd", "task"))
    return np.array([page_count * os.sysconf("SC_PAGE_SIZE") / 1e6, *counts])


def test_run_from_site_applies_removal_and_reports_events(site, camera, create_terminal):
    with create_terminal() as terminal:
        show_person(camera, MEMBER)
        terminal.wait_for(event="granted", name=NAME)
        terminal.wait_for(event="locked")
        show_person(camera, None)
        assert "granted" in run_enroll(site, "events", "--json").stdout
        run_enroll(site, "remove", NAME, "--yes")
        terminal.wait_for(reason="bundle_installed", detail="0 people")
        show_person(camera, MEMBER)
        assert terminal.wait_for(event="denied")["reason"] in ("unknown_face", "gallery_changed")
        command_line = Path(f"/proc/{terminal.list_child_pids()[0]}/cmdline").read_text()
        assert PASSWORD not in command_line + str(terminal.lines)
    assert terminal.read_lock_history() == [0, 1, 0]


@pytest.mark.usefixtures("passive_classifier")
def test_classifier_delivered_after_bundle_is_loaded(site, models, create_terminal):
    shutil.rmtree(site / "models", ignore_errors=True)
    with create_terminal(config="") as terminal:
        terminal.wait_for(event="camera", state="ok")
        maps_path = Path(f"/proc/{terminal.list_child_pids()[0]}/maps")
        assert "onnxruntime" not in maps_path.read_text()
        (site / "models").symlink_to(models)
        wait_until(lambda: "onnxruntime" in maps_path.read_text())


def test_camera_freeze_during_unlock_is_reported_and_recovers(camera, create_terminal):
    with create_terminal() as terminal:
        show_person(camera, MEMBER)
        terminal.wait_for(event="unlocked")
        camera.streaming.clear()
        terminal.wait_for(event="locked")
        wait_until(lambda: terminal.find_lines(event="fault", reason="camera_fault"))
        wait_until(lambda: terminal.read_history("red_led")[1:])
        terminal.send("exit_button on")
        terminal.wait_for(event="locked")
        terminal.send("card 1:1")
        terminal.wait_for(reason="unknown_card")
        assert terminal.read_lock_history() == [0, 1, 0, 1, 0]
        camera.streaming.set()
        terminal.wait_for(event="granted", name=NAME)
    assert [event.detail for event in terminal.read_audit_log() if event.reason == "cleared"] == [
        "camera_fault"
    ]


@pytest.mark.parametrize(("signal_number", "detail"), [(signal.SIGKILL, "ended"), (signal.SIGSTOP, "hung")])
def test_recognizer_exit_or_hang_during_unlock_restarts_it(camera, create_terminal, signal_number, detail):
    with create_terminal() as terminal:
        show_person(camera, MEMBER)
        terminal.wait_for(event="unlocked")
        [first_pid] = terminal.list_child_pids()
        os.kill(first_pid, signal_number)
        wait_until(lambda: terminal.find_lines(event="fault", detail=f"its process {detail}"))
        wait_until(lambda: len(terminal.find_lines(event="granted")) == 2, 60)
        [second_pid] = terminal.list_child_pids()
        wait_until(lambda: terminal.read_lock_history()[-1] == 0)
        terminal.kill()
    wait_until(lambda: not is_process_running(first_pid) and not is_process_running(second_pid))


def test_blocked_camera_driver_restarts_recognizer(camera, create_terminal, tmp_path):
    marker_path = tmp_path / "blocked"
    marker_path.touch()
    code = (
        "import cv2; from edgeface.devices.cameras import live; "
        f"os.path.exists({str(marker_path)!r}) and "
        "(setattr(cv2, 'VideoCapture', lambda *_: time.sleep(3600)), "
        "setattr(live, 'DRIVER_TIMEOUT_SECONDS', 1))"
    )
    with create_terminal(code) as terminal:
        assert "driver" in terminal.wait_for(reason="camera_fault")["detail"]
        terminal.send("exit_button on")
        terminal.wait_for(event="locked")
        assert not terminal.find_lines(reason="cleared")
        marker_path.unlink()
        show_person(camera, MEMBER)
        terminal.wait_for(event="granted", name=NAME)


def test_slow_extraction_is_denied_as_stale(camera, create_terminal):
    code = (
        "from edgeface.vision.pipeline import Pipeline; extract = Pipeline.extract_template; "
        "Pipeline.extract_template = lambda *arguments: time.sleep(2.1) or extract(*arguments)"
    )
    with create_terminal(code) as terminal:
        show_person(camera, MEMBER)
        terminal.wait_for(event="denied", reason="stale_frame")
    assert terminal.read_lock_history() == [0]


def test_unknown_extractor_is_fault_and_missing_video_is_error(camera, tmp_path):
    terminal = Terminal(tmp_path, camera=camera.get_url(), listen=None)
    terminal.door_state.store_bundle(pack_bundle(make_bundle()))
    with terminal:
        assert "same version" in terminal.wait_for(reason="recognizer_fault")["detail"]
        terminal.send("card 1:100")
        terminal.wait_for(event="granted")
    arguments = ["run", "--state", terminal.state, "--listen", "none", *terminal.pin_flags]
    assert "absent.mp4" in run_command("edgeface", *arguments, "--camera", "absent.mp4", ok=False).stderr


def test_background_is_saved_and_lamp_follows_motion_in_dark(camera, create_terminal):
    hallway = visits.render_hallway()
    camera.render_image = lambda _: hallway
    with create_terminal(config="[pins]\nlamp = 12") as terminal:
        wait_until((terminal.state / BACKGROUND_FILE_NAME).exists, 60)
        assert [level for _, level in terminal.read_history("lamp")] == [0]
        camera.render_image = lambda _: hallway // 10
        wait_until(lambda: terminal.read_history("lamp")[1:])
    assert [level for _, level in terminal.read_history("lamp")] == [0, 1, 0]


def test_capture_snapshot_concurrent_requests_get_their_own_size(camera, tmp_path):
    def capture_width(max_side):
        jpeg = wait_until(lambda: host.capture_snapshot(max_side), 60)
        return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).shape[1]

    with closing(RecognizerHost(Setup(camera.get_url(), 0, True, str(tmp_path)), lambda _: None)) as host:
        host.set_gallery(None)
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(capture_width, [0, 160, 800] * 5)) == [640, 160, 640] * 5


def test_memory_descriptors_and_threads_stay_flat_across_reconnects(camera, create_terminal):
    """EDGEFACE_FRAMES=100000 gives the full run."""
    total_frame_count = int(os.environ.get("EDGEFACE_FRAMES", "2400"))
    scenes = [EMPTY_SCENE, samples.render_frame(MEMBER, 0), EMPTY_SCENE, samples.render_frame(STRANGER, 0)]
    images = [cv2.resize(scene, (320, 240)) for scene in scenes]
    camera.render_image, camera.rate = lambda index: images[index // 150 % 4], 500
    with create_terminal() as terminal:
        usages = []
        for frame_count in range(600, total_frame_count + 1, 600):
            wait_until(lambda frame_count=frame_count: camera.frame_count >= frame_count, 120)
            usages.append(measure_usage(terminal))
            camera.disconnect_clients()
    early_usage, late_usage = np.min(usages[1 : len(usages) // 2 + 1], axis=0), np.min(usages[-2:], axis=0)
    assert all(late_usage - early_usage <= [8, 2, 1])
